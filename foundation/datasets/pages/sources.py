from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import PurePath
from typing import Any

from django import forms
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect

from foundation.datasets import services
from foundation.datasets.models import Source
from foundation.datasets.pages.mapping import (
    SAMPLE_TEMPLATE,
    DropPage,
    MappingPage,
    Sample,
    entity_type_field,
    time_options,
)
from foundation.datasets.serializers.sources import Condition, NewSource
from foundation.pages import fields
from foundation.pages.base import Action, RecordPage
from foundation.pages.forms import FormPage, Section, flattened, grid
from foundation.pages.lists import PAGE_SIZE, Filter, ListPage, sheet_of
from foundation.pages.routes import below, of_record, record_url, scoped
from foundation.uploads.models import Upload
from foundation.uploads.pages import Files, store_file

KINDS = {"events": "Events, such as orders", "table": "A table of outcomes"}
CONDITIONS = 3
MOST_FILES = 100


def event_columns(sample: Sample, prefix: str = "", **time: Any) -> dict[str, forms.Field]:
    numeric = [column.name for column in sample.columns if column.kind in ("number", "empty")]
    return {
        f"{prefix}column_mapping.occurred_at": sample.column("Happened at", **time),
        f"{prefix}column_mapping.event_type": sample.column("Type of event"),
        f"{prefix}column_mapping.event_id": sample.column(
            "Event id", "Rows that share one, such as an order's lines, are one event."
        ),
        f"{prefix}column_mapping.values": fields.some_of("Amounts", numeric),
    }


def conditions(sample: Sample, prefix: str = "") -> Section:
    """Give the values of its form to `type_conditions`."""
    comparisons = list(Condition().fields["comparison"].choices)  # type: ignore[attr-defined]

    def row(path: str) -> dict[str, forms.Field]:
        return {
            f"{path}.column": sample.column("Column"),
            f"{path}.comparison": fields.one_of("Comparison", comparisons, blank="…"),
            f"{path}.value": fields.text("Value", example="value"),
        }

    return grid(
        "Which rows are events",
        "All of them, unless you add conditions. Separate the values of `in` with commas.",
        ["", "Column", "Comparison", "Value"],
        [(f"Condition {n + 1}", "", row(f"{prefix}options.where.{n}")) for n in range(CONDITIONS)],
        unfolds_by="Conditions",
    )


def type_conditions(options: dict[str, Any]) -> None:
    """Turns the text of each condition's value into the list or number that it stands for."""
    for condition in options.get("where", ()):
        comparison, text = condition.get("comparison", "="), condition.get("value")
        if text and comparison.endswith("in"):
            condition["value"] = [each.strip() for each in text.split(",")]
        elif text and comparison[0] in "<>":
            with suppress(ValueError):  # The serializer says that it must be a number.
                condition["value"] = float(text)


def spell_conditions(values: dict[str, Any]) -> dict[str, Any]:
    """The reverse, for a form's first values."""
    lists = {n: each for n, each in values.items() if ".where." in n and isinstance(each, list)}
    return values | {name: ", ".join(map(str, each)) for name, each in lists.items()}


class SourceList(ListPage):
    section = "sources"
    template = "datasets/sources.html"
    about = "Events and tables of outcomes. Each grows by the files that you add to it."
    add = "Add a source"
    queryset = Source.objects.all()
    searched = ("name", "id", "entity_type")
    filters = [Filter.by("kind", Source.Kind.values)]


class SourcePage(RecordPage):
    section = "sources"
    template = "datasets/source.html"
    waiting = "Reading the new file."
    queryset = Source.objects.all()

    def uploads(self) -> QuerySet[Upload]:
        own = Upload.objects.filter(source_id=self.record.id).exclude(status__in=Upload.OPEN)
        return own.select_related("job", "synced")

    @cached_property
    def progress(self) -> float | None:
        syncing = self.uploads().filter(status=Upload.Status.SYNCING).first()
        return syncing.progress if syncing else None

    def context(self) -> dict[str, Any]:
        return {
            "sheet": sheet_of(self.uploads(), self.request.GET.get("page")),
            "labels": self.record.labels.order_by("-created_at")[:PAGE_SIZE],
        }


class AddSource(DropPage):
    section = "sources"
    title = "Add a source"
    file_about = "Events with a time each, or a table with a row of outcomes for each entity."
    for_source = True
    leads_to = "src-describe"


class DescribeSource(MappingPage):
    """`?like=` names a source whose columns and options to start from."""

    section = "sources"
    title = "Add a source"
    button = "Add the source"
    shape = NewSource

    def get(self, request: HttpRequest) -> HttpResponseBase:
        if self.record.source_id:  # The way back from the source that it became.
            return redirect(record_url(self.record.source_id))
        return super().get(request)

    def sections(self) -> Sequence[Section]:
        basics = {
            "name": fields.text("Name", required=True),
            "kind": fields.one_of("It holds", KINDS, blank="Choose", required=True),
            "entity_type": entity_type_field(required=True),
            "column_mapping.entity_id": self.sample.column("Entity id", required=True),
        }
        return [
            Section("File", basics, "", time_options(), SAMPLE_TEMPLATE, self.sample),
            Section(
                "Columns of events",
                event_columns(self.sample),
                "Leave these empty for a table of outcomes: its labels name their own columns.",
            ),
            conditions(self.sample),
        ]

    def initial(self) -> dict[str, Any]:
        if like := self.request.GET.get("like"):
            earlier = self.actor.get(Source.objects.all(), like)
            kept = ("name", "kind", "entity_type", "column_mapping", "options")
            return spell_conditions(flattened({name: getattr(earlier, name) for name in kept}))
        proposed = self.sample.proposals("entity_id", "occurred_at")
        kind = Source.Kind.EVENTS if "occurred_at" in proposed else ""
        name = PurePath(self.record.file_name).stem
        return flattened({"name": name, "kind": kind, "column_mapping": proposed})

    def body(self, values: dict[str, Any]) -> dict[str, Any]:
        body = super().body(values)
        type_conditions(body.get("options", {}))
        return body

    @transaction.atomic
    def submit(self, **body: Any) -> Source:
        source = services.create_source(self.actor, **body)
        services.complete_upload(self.actor, self.record.id, source_id=source.id)
        return source


class AddFiles(FormPage):
    section = "sources"
    title = "Add files to a source"
    button = "Upload"
    queryset = Source.objects.all()

    def sections(self) -> Sequence[Section]:
        drop = Files("CSV or Parquet files", for_source=True, most=MOST_FILES, required=True)
        about = "They need the same mapped columns. Their rows are added to those it has."
        return [Section(self.record.name, {"files": drop}, about)]

    def submit(self, **values: Any) -> Any:
        for file in values["files"]:
            upload = store_file(self.actor, file, source_id=self.record.id)
            services.complete_upload(self.actor, upload.id)
        return self.record


class Withdraw(Action):
    section = "sources"
    queryset = Upload.objects.exclude(source_id="")

    def act(self) -> str:
        services.withdraw_upload(self.actor, self.record.id)
        return "The file is withdrawn. Later datasets leave it out."

    def then(self) -> str:
        return record_url(self.record.source_id)


pages = [
    scoped("sources", SourceList),
    scoped("sources/new", AddSource),
    *of_record("sources", "src", SourcePage, {"add": AddFiles}),
    below("uploads", "source", DescribeSource, name="src-describe"),
    below("uploads", "withdraw", Withdraw, name="upl-withdraw"),
]
