"""Listing evaluations, and asking for one."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Q

from comparators.models import Comparator
from evaluations.declarations import AnyEvaluation
from evaluations.models import Evaluation, Model
from evaluations.services import request_evaluation, require_applicable
from protocols.models import Protocol
from tessera_core.datasets.models import Dataset
from tessera_core.datasets.pages.builds import dataset_choices
from tessera_core.errors import Refusal
from tessera_core.pages import fields
from tessera_core.pages.forms import FirstStep, FormPage, Section
from tessera_core.pages.lists import Filter, ListPage
from tessera_core.pages.routes import below, scoped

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


def _asked_dataset(page: FormPage) -> Dataset | None:
    asked = page.request.GET.get("dataset_id")
    return page.actor.get(Dataset.objects.all(), asked) if asked else None


def _why_not(protocol: Protocol, dataset: Dataset) -> str:
    try:
        require_applicable(protocol, dataset)
    except Refusal as refusal:
        return refusal.message
    return ""


class ChooseProtocol(FirstStep):
    """With `?dataset_id=`, among those that can judge that dataset."""

    section = "evaluations"
    title = "Start an evaluation"
    leads_to = "prt-evaluate"

    def sections(self) -> Sequence[Section]:
        protocols = self.actor.visible(Protocol.objects.all())
        if dataset := _asked_dataset(self):
            earlier = fields.latest(protocols.filter(created_at__lt=dataset.created_at))
            found = [each for each in earlier if not _why_not(each, dataset)]
            which = "These were." if found else "None was: declare one, then build again."
            about = (
                "A protocol can judge this dataset only if it was declared before the build, on "
                f"labels that the dataset has. {which}"
            )
        else:
            found = fields.latest(protocols)
            about = "" if found else "There is no protocol yet. Declare one, or run a bake-off."
        choice = fields.one_of("Protocol", fields.as_choices(found), blank=None, required=True)
        return [Section("The test", {"id": choice}, about)]


class Evaluate(FormPage):
    """`?model_id=`, `?dataset_id=`, `?seed=` and `?slot.NAME=` give those to begin with."""

    section = "evaluations"
    title = "Start an evaluation"
    button = "Evaluate"
    declaration = AnyEvaluation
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
        for place, slot in enumerate(protocol.terms["comparator_slots"]):
            comparators = fields.newest(ready(Comparator), including=asked[f"slots.{place}"])
            chosen[f"slots.{place}"] = fields.one_of(
                f"Comparator for “{slot}”", comparators, blank="Choose", required=True
            )
        about = ""
        if (dataset := _asked_dataset(self)) and (fault := _why_not(protocol, dataset)):
            about = f"The dataset that you came from cannot be used. {fault}"
        elif not datasets:
            about = (
                "No dataset with its labels has been built since it was declared. Build one first, "
                "under Datasets."
            )
        seed = fields.whole("Seed", "Another seed counts as another attempt.", min_value=0)
        return [Section(protocol.name, chosen, about, {"seed": seed})]

    def initial(self) -> dict[str, Any]:
        query, slots = self.request.GET, enumerate(self.record.terms["comparator_slots"])
        return {name: query.get(name, "") for name in ("model_id", "dataset_id", "seed")} | {
            f"slots.{place}": query.get(f"slot.{slot}", "") for place, slot in slots
        }

    def body(self, values: dict[str, Any]) -> dict[str, Any]:
        body = super().body(values)
        slots = dict(zip(self.record.terms["comparator_slots"], body.get("slots", ()), strict=True))
        return body | {"protocol_id": self.record.id, "slots": slots}

    def submit(self, **body: Any) -> Evaluation:
        return request_evaluation(self.actor, **body)


pages = [
    scoped("evaluations", EvaluationList),
    scoped("evaluations/new", ChooseProtocol),
    below("protocols", "evaluate", Evaluate, name="prt-evaluate"),
]
