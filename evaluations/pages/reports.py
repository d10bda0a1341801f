from collections.abc import Sequence
from io import BytesIO
from typing import IO, Any

from django.db.models import QuerySet
from django.http import Http404
from rest_framework import serializers

from evaluations.models import Evaluation, Verification
from evaluations.pages.contents import EXPORTS, contents_of, summary_of
from evaluations.services import (
    relaunch_evaluation,
    request_evaluation,
    request_of,
    request_verification,
)
from tessera_core.pages.base import Action, Download, Page, RecordPage
from tessera_core.pages.routes import of_record
from tessera_core.web.serializers import Shape

MOST_CHOICES = 50
WHOLE = Evaluation.objects.select_related("job", "protocol", "model", "dataset")


class ReportPage(RecordPage):
    section = "evaluations"
    waiting = "Grading."
    queryset: QuerySet[Any] = WHOLE

    @property
    def template(self) -> str:  # type: ignore[override]
        return f"{self.section}/{'report' if self.record.report_json else 'unfinished'}.html"

    @property
    def title(self) -> str:
        return str(self.record.model.name if self.record.model else "Baseline")

    def context(self) -> dict[str, Any]:
        if not self.record.report_json:
            return {"evaluation": self.record}
        counterpart = counterparts_of(self.record).values_list("id", flat=True).first()
        more: dict[str, Any] = {"counterpart": counterpart}
        if self.record.allows_promotion:
            model = self.record.model
            more["is_its_promotion"] = model.promotion_id == self.record.id and model.promoted
            failed = self.record.model.evaluations.filter(gate=Evaluation.Gate.FAILED)
            more["failed_gate"] = failed.values_list("id", flat=True).first()
        return contents_of(self.record) | more


def counterparts_of(evaluation: Evaluation) -> QuerySet[Evaluation]:
    """Its protocol's reports that have a model if it has none, or the reverse. Newest first."""
    if not evaluation.protocol_id:
        return Evaluation.objects.none()
    others = Evaluation.objects.filter(
        protocol_id=evaluation.protocol_id,
        status=Evaluation.Status.SUCCEEDED,
        model__isnull=evaluation.model_id is not None,
    )
    return others.order_by("-created_at")


class SideBySide(Page):
    """The bar beside a model's report. `?with=` names the other; the latest is the default."""

    section = "evaluations"
    template = "evaluations/side_by_side.html"
    title = "Side by side"
    queryset = WHOLE.filter(status=Evaluation.Status.SUCCEEDED)

    def context(self) -> dict[str, Any]:
        others = counterparts_of(self.record)
        named = self.request.GET.get("with")
        alike = others.filter(id=named) if named else others.filter(dataset=self.record.dataset)
        other_id = (alike if named or alike.exists() else others).values("id")[:1]
        other = WHOLE.filter(id__in=other_id).first()
        if other is None:
            raise Http404
        pair: Sequence[Evaluation] = sorted([self.record, other], key=lambda each: each.basis)
        sides = [summary_of(each) for each in pair]
        targets = {side["report"].evaluation_basis.target_set_fingerprint for side in sides}
        return {
            "sides": sides,
            "same_targets": len(targets) == 1,
            "other": other,
            "choices": others.values("id", "model__name", "created_at")[:MOST_CHOICES],
        }


class FormatQuery(Shape):
    format = serializers.ChoiceField(list(EXPORTS))


class ExportReport(Download):
    section = "evaluations"
    queryset: QuerySet[Any] = WHOLE
    query = FormatQuery
    exports = EXPORTS

    def file(self, **query: Any) -> IO[bytes]:
        return BytesIO(self.exports[query["format"]].of(self.record))

    def ending(self, file_format: str) -> str:
        return self.exports[file_format].ending


class Relaunch(Action):
    section = "evaluations"
    queryset = Evaluation.objects.defer("report_json")

    def act(self) -> str:
        self.record = relaunch_evaluation(self.actor, self.record.id)
        return "It is running again."


class InFull(Action):
    section = "evaluations"
    queryset = Evaluation.objects.filter(protocol__isnull=False).defer("report_json")

    def act(self) -> str:
        self.record = request_evaluation(self.actor, **request_of(self.record) | {"in_full": True})
        return ""


class Verify(Action):
    section = "evaluations"
    queryset = Evaluation.objects.defer("report_json")

    def act(self) -> str:
        self.record = request_verification(self.actor, self.record.id)
        return ""


class VerificationPage(RecordPage):
    section = "evaluations"
    template = "evaluations/verification.html"
    title = "Verification"
    waiting = "Computing the report again from its stored inputs."
    queryset = Verification.objects.select_related("job", "evaluation").defer(
        "evaluation__report_json"
    )


pages = [
    *of_record(
        "reports",
        "rpt",
        ReportPage,
        {
            "beside": SideBySide,
            "export": ExportReport,
            "in-full": InFull,
            "relaunch": Relaunch,
            "verify": Verify,
        },
    ),
    *of_record("verifications", "vrf", VerificationPage),
]
