"""Listing evaluations, and asking for one."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Q

from comparators.models import Comparator
from evaluations.models import Evaluation, Model
from evaluations.serializers import NewBaselineEvaluation
from evaluations.services import request_evaluation
from foundation.datasets.models import Dataset
from foundation.datasets.pages.builds import dataset_choices
from foundation.pages import fields
from foundation.pages.forms import FirstStep, FormPage, Section
from foundation.pages.lists import Filter, ListPage
from foundation.pages.routes import below, scoped
from foundation.web.fields import Text
from protocols.models import Protocol

ROWS = Evaluation.objects.select_related("protocol", "model").defer("report_json")


class EvaluationList(ListPage):
    section = "evaluations"
    template = "evaluations/list.html"
    about = "Every grading, with its verdict."
    add = "Start an evaluation"
    queryset = ROWS
    searched = ("id", "model__name", "protocol__name")
    filters = [
        Filter(
            "verdict",
            {
                "passed": Q(overall="pass"),
                "not_passed": Q(overall="fail"),
                "not_proven": Q(overall="inconclusive"),
                "baseline": Q(overall="bar_only"),
            },
        ),
        Filter.by("status", Evaluation.Status.values),
    ]


class ChooseProtocol(FirstStep):
    section = "evaluations"
    title = "Start an evaluation"
    leads_to = "prt-evaluate"

    def sections(self) -> Sequence[Section]:
        protocols = fields.newest(self.actor.visible(Protocol.objects.all()))
        choice = fields.one_of("Protocol", protocols, blank=None, required=True)
        about = "" if protocols else "There is no protocol yet. Declare one, or run a bake-off."
        return [Section("The test", {"id": choice}, about)]


class AnyEvaluation(NewBaselineEvaluation):
    model_id = Text(required=False)


class Evaluate(FormPage):
    """`?model_id=` and `?dataset_id=` choose those to begin with."""

    section = "evaluations"
    title = "Start an evaluation"
    button = "Evaluate"
    shape = AnyEvaluation
    queryset = Protocol.objects.all()

    def sections(self) -> Sequence[Section]:
        def ready(kind: Any) -> Any:
            return self.actor.visible(kind.objects.filter(status="ready"))

        asked, protocol = self.initial(), self.record
        later = ready(Dataset).filter(created_at__gt=protocol.created_at)
        datasets = dataset_choices(
            later.filter(target_files__label=protocol.label_ids[0]), including=asked["dataset_id"]
        )
        models = fields.newest(ready(Model), including=asked["model_id"])
        chosen = {
            "dataset_id": fields.one_of("Dataset", datasets, blank=None, required=True),
            "model_id": fields.one_of("Model", models, blank="None: only measure the bar"),
        }
        comparators = fields.newest(ready(Comparator)) if protocol.comparator_slots else {}
        for place, slot in enumerate(protocol.comparator_slots):
            chosen[f"slots.{place}"] = fields.one_of(
                f"Comparator for “{slot}”", comparators, blank="Choose", required=True
            )
        about = (
            ""
            if datasets
            else (
                "No dataset with its labels has been built since it was declared. Build one first, "
                "under Datasets."
            )
        )
        seed = fields.whole("Seed", "Another seed counts as another attempt.", min_value=0)
        return [Section(protocol.name, chosen, about, {"seed": seed})]

    def initial(self) -> dict[str, Any]:
        return {name: self.request.GET.get(name, "") for name in ("model_id", "dataset_id")}

    def body(self, values: dict[str, Any]) -> dict[str, Any]:
        body = super().body(values)
        slots = dict(zip(self.record.comparator_slots, body.get("slots", ()), strict=True))
        return body | {"protocol_id": self.record.id, "slots": slots}

    def submit(self, **body: Any) -> Evaluation:
        return request_evaluation(self.actor, **body)


pages = [
    scoped("evaluations", EvaluationList),
    scoped("evaluations/new", ChooseProtocol),
    below("protocols", "evaluate", Evaluate, name="prt-evaluate"),
]
