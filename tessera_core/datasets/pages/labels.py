from collections.abc import Sequence
from typing import Any

from django import forms

from tessera_core.datasets.declarations import NewLabel
from tessera_core.datasets.definitions import window_task
from tessera_core.datasets.models import Label, Source
from tessera_core.datasets.pages.mapping import SAMPLE_TEMPLATE, sample_of
from tessera_core.datasets.services import define_label
from tessera_core.errors import FailedPrecondition
from tessera_core.pages import fields
from tessera_core.pages.base import RecordPage
from tessera_core.pages.forms import FirstStep, FormPage, Section
from tessera_core.pages.lists import Filter, ListPage
from tessera_core.pages.routes import below, of_record, scoped
from tessera_core.uploads.models import Upload

TASKS = {"binary": "Yes or no", "multiclass": "One of several classes", "regression": "An amount"}
AGGREGATES = {
    "none": "Does nothing (churns)",
    "any": "Does something",
    "count": "How many events",
    "sum": "The total of an amount",
}
ABOUT_WEIGHTS = "If the rows are a sample: how many entities each stands for."


def outcome_options(prefix: str = "") -> dict[str, forms.Field]:
    return {
        f"{prefix}positive_value": fields.text(
            "Positive value", "If it is not 1, true or yes. Any other value is then negative."
        ),
        f"{prefix}maturation_days": fields.whole(
            "Days until an outcome is known", "More recent targets are left out.", min_value=0
        ),
    }


def window_section(prefix: str, amounts: Sequence[str]) -> Section:
    """Give what it makes of a body to `finish_window`."""
    return Section(
        "The outcome",
        {
            f"{prefix}aggregate": fields.one_of("What the entity does", AGGREGATES, blank=None),
            f"{prefix}horizon_days": fields.whole(
                "Within how many days", required=True, min_value=1
            ),
            f"{prefix}anchors.at": fields.lines(
                "Counted from",
                "The moments that are predicted for, a line each, such as 2026-03-01. UTC unless "
                "they say otherwise.",
                read=fields.moments,
            ),
            f"{prefix}active_days": fields.text(
                "Only those active in the days before",
                "A number of days, or `all`. Whoever left long ago is easy to predict, and no use "
                "on a list. For churn, empty means as many days as above.",
            ),
        },
        folded={
            f"{prefix}value_column": fields.one_of("The amount to total", amounts),
            f"{prefix}event_types": fields.lines("Only these types of event", "A line each."),
            f"{prefix}classes": fields.lines(
                "Classes",
                "Bins a count or total. A line each with its least value, such as `many = 2`.",
                read=fields.named_numbers,
            ),
            f"{prefix}anchors.every_days": fields.whole("Or count every so many days", min_value=1),
            f"{prefix}anchors.from": fields.moment("Starting at"),
            f"{prefix}anchors.on_event": fields.switch("Or count from each event"),
        },
    )


def finish_window(window: dict[str, Any]) -> None:
    anchors = window.setdefault("anchors", {})
    if not anchors.get("on_event"):
        anchors.pop("on_event", None)
    if days := window.get("active_days"):
        window["active_days"] = int(days) if days.isdecimal() else days.lower()
    elif window.get("aggregate") == "none":
        window["active_days"] = window["horizon_days"]
    if "classes" in window:
        window["classes"] = [{"class": name, "min": n} for name, n in window["classes"].items()]


class LabelList(ListPage):
    section = "labels"
    template = "datasets/labels.html"
    about = "What is predicted: a column of a table, or what an entity does next."
    add = "Define a label"
    queryset = Label.objects.select_related("source")
    searched = ("name", "id", "source__name")
    filters = [Filter.by("task", Label.Task.values)]


class LabelPage(RecordPage):
    section = "labels"
    template = "datasets/label.html"
    queryset = Label.objects.select_related("source")

    def context(self) -> dict[str, Any]:
        rule = {k: v for k, v in self.record.definition.items() if k not in ("kind", "source_id")}
        return {"rule": rule}


class ChooseSource(FirstStep):
    section = "labels"
    title = "Define a label"
    leads_to = "src-label"

    def sections(self) -> Sequence[Section]:
        sources = fields.newest(self.actor.visible(Source.objects.all()))
        choice = fields.one_of("Source", sources, blank=None, required=True)
        about = "" if sources else "There is no source yet. Add one first, under Sources."
        return [Section("Where the outcomes are", {"id": choice}, about)]


class DefineLabel(FormPage):
    section = "labels"
    title = "Define a label"
    button = "Define the label"
    declaration = NewLabel
    queryset = Source.objects.all()

    @property
    def is_derived(self) -> bool:
        return bool(self.record.kind == Source.Kind.EVENTS)

    def sections(self) -> Sequence[Section]:
        name = fields.text("Name", "As reports will call it.", example="churned", required=True)
        named = Section(f"A label of {self.record.name}", {"name": name})
        if self.is_derived:
            return [named, window_section("source.", self.record.column_mapping.get("values", ()))]
        return [named, self._table_section()]

    def _table_section(self) -> Section:
        synced = Upload.objects.filter(source_id=self.record.id, status=Upload.Status.SYNCED)
        latest = synced.order_by("-created_at").first()
        if latest is None:
            raise FailedPrecondition(
                "source_has_no_data", "This source has no synced file to take columns from yet."
            )
        sample = sample_of(latest)
        return Section(
            "Columns",
            {
                "source.value_column": sample.column("Outcome", required=True),
                "task": fields.one_of("The outcome is", TASKS, blank=None),
                "source.observed_at_column": sample.column(
                    "Predicted for",
                    "The moment of the prediction, not of the outcome.",
                    initial=sample.proposals("observed_at").get("observed_at"),
                ),
            },
            folded=outcome_options()
            | {
                "source.observed_at_value": fields.moment("All predicted for", "With no column."),
                "source.feature_columns": fields.some_of(
                    "Features",
                    sample.names,
                    "Known at that moment. Reference checks learn on them.",
                ),
                "source.weight_column": sample.column("Sampling weight", ABOUT_WEIGHTS),
                "source.worth_column": sample.column(
                    "Value of a positive", "For a protocol that counts each at its own value."
                ),
                "source.slice_columns": fields.some_of(
                    "Slices", sample.names, "Groups, such as a region, to break results down by."
                ),
            },
            template=SAMPLE_TEMPLATE,
            facts=sample,
        )

    def body(self, values: dict[str, Any]) -> dict[str, Any]:
        body = super().body(values) | {"entity_type": self.record.entity_type}
        definition = body["source"]
        definition["source_id"] = self.record.id
        if self.is_derived:
            finish_window(definition)
            definition["kind"], body["task"] = "event_window", window_task(definition)
        else:
            definition["kind"] = "label_table"
            definition["entity_id_column"] = self.record.column_mapping["entity_id"]
        return body

    def submit(self, **body: Any) -> Label:
        return define_label(self.actor, **body)


pages = [
    scoped("labels", LabelList),
    scoped("labels/new", ChooseSource),
    *of_record("labels", "lbl", LabelPage),
    below("sources", "label", DefineLabel, name="src-label"),
]
