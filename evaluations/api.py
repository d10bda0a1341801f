from collections.abc import Sequence
from typing import Any, Unpack

import msgspec
from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_safe
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.decorators import action

from comparators.api import ValidatedScores
from evaluations.attempts import count_attempts
from evaluations.backtests.schema import BacktestReport
from evaluations.declarations import (
    NewAutomaticEvaluation,
    NewBaselineEvaluation,
    NewEvaluation,
    NewModel,
)
from evaluations.exporting import export_route
from evaluations.models import Evaluation, Model, Verification
from evaluations.pages.contents import EXPORTS
from evaluations.report.schema import REPORT_TYPES, decode_report, json_schema
from evaluations.report.tries import pass_survives
from evaluations.services import register_model, request_evaluation, request_verification
from tessera_core.web.archiving import ArchivableCollection
from tessera_core.web.fields import Text, json_field
from tessera_core.web.paging import PageQuery
from tessera_core.web.serializers import BackgroundResource, Shape
from tessera_core.web.viewsets import writes
from tessera_core.wording import OVERALL

_REPORT_COMPONENT = "#/components/schemas/report.{name}"
(*_REPORTS, _), _REPORT_PARTS = msgspec.json.schema_components(
    [*REPORT_TYPES.values(), BacktestReport], ref_template=_REPORT_COMPONENT
)


def report_part(name: str) -> dict[str, str]:
    return {"$ref": _REPORT_COMPONENT.format(name=name)}


def add_report_components(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    """A drf-spectacular hook that puts the report's JSON Schema into the OpenAPI schema."""
    result["components"]["schemas"] |= {f"report.{n}": part for n, part in _REPORT_PARTS.items()}
    return result


class ModelSerializer(ValidatedScores):
    declaration = NewModel
    model_id = Text(source="id")
    promoted = serializers.BooleanField()
    promotion_status = serializers.ChoiceField(
        ["pending", "promoted", "retired", "refused"], required=False
    )
    report_id = Text(source="promotion_id", required=False, help_text="The one it is promoted on.")


class AttemptsSerializer(Shape):
    model_evaluations = serializers.IntegerField(
        help_text="How many, seeds included, have graded these labels at these target times."
    )
    before_protocol = serializers.BooleanField(
        help_text="Whether one did so before this protocol was declared."
    )


class ProofEvaluation(BackgroundResource):
    declaration = NewBaselineEvaluation
    report_id = Text(source="id")
    basis = serializers.ChoiceField(Evaluation.Basis.values)
    protocol_id = Text(required=False)
    model_id = Text(required=False)
    candidate_ids = serializers.ListField(child=Text())
    status = serializers.ChoiceField(Evaluation.Status.values)
    estimated_seconds = serializers.FloatField()
    gate = serializers.ChoiceField(Evaluation.Gate.values, required=False, help_text="G1.")
    overall = serializers.ChoiceField(list(OVERALL), required=False)
    title = Text(required=False, help_text="The verdict in a few words, true to its rules.")
    fingerprint = Text(required=False, help_text="Of the report, as RFC 8785 canonical JSON.")
    attempts = AttemptsSerializer()


@extend_schema_field({"oneOf": list(_REPORTS)})
class ReportField(serializers.CharField):
    def to_representation(self, value: str) -> Any:
        return msgspec.json.decode(value) if value else None


class ProofEvaluationDetail(ProofEvaluation):
    report = ReportField(source="report_json", required=False)
    pass_survives_attempts = serializers.BooleanField(
        required=False, help_text="For a pass that was not the only try: allowing for them all."
    )
    winner = Text(
        required=False, allow_null=True, help_text="Of several candidates, the first if it passed."
    )
    leaderboard = json_field({"type": "array", "items": report_part("Standing")}, required=False)

    def to_representation(self, instance: Any) -> dict[str, Any]:
        shown = super().to_representation(instance)
        n_tries = shown["attempts"]["model_evaluations"]
        if instance.overall == "pass" and instance.report_json and n_tries > 1:
            report = decode_report(instance.basis, instance.report_json)
            shown["pass_survives_attempts"] = pass_survives(report, n_tries)
        if standings := shown.get("report", {}).get("leaderboard", {}).get("standings"):
            winner = standings[0]["model"] if standings[0]["overall"] == "pass" else None
            shown |= {"winner": winner, "leaderboard": standings}
        return shown


class EvaluationQuery(PageQuery):
    protocol_id = Text(required=False)
    model_id = Text(required=False)
    dataset_id = Text(required=False)
    status = serializers.ChoiceField(Evaluation.Status.values, required=False)


class VerificationSerializer(BackgroundResource):
    verification_id = Text(source="id")
    report_id = Text(source="evaluation_id")
    status = serializers.ChoiceField(Verification.Status.values)
    outcome = serializers.ChoiceField(Verification.Outcome.values, required=False)
    explanation = serializers.CharField(required=False)
    fingerprint = Text(source="evaluation.fingerprint")
    recomputed_fingerprint = Text(required=False)


class Verifications(ArchivableCollection):
    """Reports computed again, and whether they came out the same."""

    queryset = Verification.objects.select_related("job", "evaluation").defer(
        "evaluation__report_json"
    )
    shape = VerificationSerializer


class Evaluations(ArchivableCollection):
    """Gradings. One that has succeeded has its `report`."""

    queryset = Evaluation.objects.select_related("job").defer("report_json", "pins")
    shape = ProofEvaluation
    detail_shape = ProofEvaluationDetail
    list_query = EvaluationQuery
    export = export_route(EXPORTS)

    def annotate(self, records: Sequence[Any]) -> None:
        attempts = count_attempts(records)
        for evaluation in records:
            evaluation.attempts = attempts[evaluation.id]

    @writes(202)
    def create(self, **body: Unpack[NewEvaluation]) -> Evaluation:
        """Grade a model. A repeat returns the same evaluation, and relaunches it if it failed."""
        return request_evaluation(self.actor, **body)

    @action(["POST"], detail=False, url_path=":baseline")
    @writes(202)
    def baseline(self, **body: Unpack[NewBaselineEvaluation]) -> Evaluation:
        """Measure the bar: the protocol's checks and comparators, before there is a model."""
        return request_evaluation(self.actor, **body)

    @action(["POST"], detail=True, url_path=":verify")
    @writes(202, answers_as=Verifications)
    def verify(self, id: str) -> Verification:
        """Compute the report again from its stored inputs, and compare fingerprints."""
        return request_verification(self.actor, id)


class Models(ArchivableCollection):
    """Candidates, each registered as the scores that it gave."""

    queryset = (
        Model.objects.select_related("job", "promotion")
        .defer("promotion__report_json")
        .prefetch_related("promotions")
    )
    shape = ModelSerializer

    @writes(202)
    def create(self, **body: Unpack[NewModel]) -> Model:
        """Register an upload as a model. Poll it until its `status` is `ready` or `failed`."""
        return register_model(self.actor, **body)

    @action(["POST"], detail=True, url_path="/signals-evaluations")
    @writes(202, answers_as=Evaluations)
    def signals_evaluations(self, id: str, **body: Unpack[NewAutomaticEvaluation]) -> Evaluation:
        """Grade the model against the reference checks, with G1 and no protocol."""
        return request_evaluation(self.actor, model_id=id, **body)


@require_safe
def report_schema(request: HttpRequest, basis: str) -> JsonResponse:
    return JsonResponse(json_schema(basis), content_type="application/schema+json")
