from collections.abc import Sequence
from typing import Any

from comparators.models import Comparator
from metrics_core.registry import TASKS, primary_metric
from protocols.models import Protocol
from protocols.pages import terms
from protocols.services import declare_protocol
from protocols.terms import NewProtocol
from tessera_core.datasets.models import Label
from tessera_core.learners import CHECKS
from tessera_core.pages import fields
from tessera_core.pages.forms import FormPage, Section
from tessera_core.pages.lists import Filter, ListPage
from tessera_core.pages.routes import scoped

PROVENANCES = {"production": "To decide on a real change", "exploratory": "To explore"}


class ProtocolList(ListPage):
    section = "protocols"
    template = "protocols/list.html"
    about = "Tests declared in advance, so that nobody can move the goal after seeing the data."
    add = "Declare a protocol"
    queryset = Protocol.objects.all()
    filters = [Filter.by("provenance", list(PROVENANCES))]


class DeclareProtocol(FormPage):
    """`?label=` chooses labels to begin with."""

    section = "protocols"
    title = "Declare a protocol"
    about = "It can never be changed. Declare it before you build the dataset that it will judge."
    button = "Declare"
    declaration = NewProtocol

    def sections(self) -> Sequence[Section]:
        asked = self.ids_asked("label", Label.objects.all())
        found = fields.latest(self.actor.visible(Label.objects.all()), including=asked)
        labels = fields.as_choices(found)
        usable = Comparator.objects.exclude(status=Comparator.Status.FAILED)
        comparators = fields.newest(self.actor.visible(usable))
        checks: dict[str, str] = {name: f"The {name} check" for name in CHECKS}
        slices = sorted({column for label in found for column in label.slice_columns})
        return [
            Section(
                "The question",
                {
                    "name": fields.text("Name", required=True),
                    "provenance": fields.one_of("Purpose", PROVENANCES, blank=None),
                    "labels": fields.some_of("Labels", labels, required=True),
                },
                "" if labels else "There is no label yet. Define one first, under Labels.",
                {
                    "gating_labels": fields.some_of(
                        "Labels that gate promotion", labels, "With none chosen, all of them."
                    ),
                    "slices": fields.some_of("Slices", slices, "From the labels' slice columns."),
                },
            ),
            Section(
                "References",
                {
                    "comparator_ids": fields.some_of("Comparators", comparators),
                    "reference_checks": fields.some_of(
                        "Reference checks", checks, "Simple models, fitted on the train split."
                    ),
                    "comparator_slots": fields.lines(
                        "Slots",
                        "Names for scores that come as a new file each time, such as `vendor`. "
                        "Each evaluation binds a comparator to each.",
                    ),
                },
                "What the model is held against.",
            ),
            terms.criteria_section({label.task for label in found} or TASKS),
            terms.list_section(),
            terms.narrower_rules(labels, comparators | checks),
        ]

    def initial(self) -> dict[str, Any]:
        ids = self.request.GET.getlist("label")
        tasks: Any = self.actor.visible(Label.objects.filter(id__in=ids)).values_list(
            "task", flat=True
        )
        return {"labels": ids} | {f"kind_{primary_metric(task)}": "superiority" for task in tasks}

    def body(self, values: dict[str, Any]) -> dict[str, Any]:
        return terms.terms_body(values)

    def submit(self, **body: Any) -> Protocol:
        return declare_protocol(self.actor, **body)


pages = [scoped("protocols", ProtocolList), scoped("protocols/new", DeclareProtocol)]
