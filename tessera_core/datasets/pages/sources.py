import csv
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from django import forms
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect

from tessera_core.datasets import services
from tessera_core.datasets.declarations import COMPARISONS, OF_NUMBERS, NewSource
from tessera_core.datasets.models import Source
from tessera_core.datasets.pages.mapping import (
    SAMPLE_TEMPLATE,
    DropPage,
    MappingPage,
    Preview,
    entity_type_field,
    time_options,
)
from tessera_core.errors import InvalidArgument
from tessera_core.pages import fields
from tessera_core.pages.base import Action, RecordPage
from tessera_core.pages.forms import FormPage, Section, flattened, grid
from tessera_core.pages.lists import PAGE_SIZE, Filter, ListPage, sheet_of
from tessera_core.pages.routes import below, of_record, record_url, scoped
from tessera_core.uploads.models import Upload
from tessera_core.uploads.pages import FilesField, store_file
from tessera_core.uploads.unpacking import stem_of

KINDS = {"events": "Events, such as orders", "table": "A table of outcomes"}
SPARE_CONDITIONS = 3
MOST_FILES = 100

Given = Mapping[str, Any] | None


def amount_choices(sample: Preview, given: Given = None) -> list[str]:
    """The numeric columns, and whatever an earlier mapping has, such as a product."""
    numeric = [column.name for column in sample.columns if column.kind in ("number", "empty")]
    return list(dict.fromkeys([*numeric, *(given or {}).get("values", ())]))


def event_columns(
    sample: Preview, prefix: str = "", *, given: Given = None, **time: Any
) -> dict[str, forms.Field]:
    """`given` is an earlier mapping. Give what the form makes of a body to `finish_events`."""

    def column(role: str, label: str, about: str = "", **options: Any) -> dict[str, forms.Field]:
        field = _column(sample, label, (given or {}).get(role), about, **options)
        return {f"{prefix}column_mapping.{role}": field}

    numeric = amount_choices(sample)
    return {
        **column("occurred_at", "Happened at", **time),
        **column("event_type", "Type of event"),
        **column(
            "event_id",
            "Event id",
            "Rows that share one, such as an order's lines, are one event. A newer export "
            "corrects it.",
        ),
        f"{prefix}column_mapping.values": fields.some_of("Amounts", amount_choices(sample, given)),
        f"{prefix}product.0": fields.one_of("A further amount", numeric, "Such as a quantity…"),
        f"{prefix}product.1": fields.one_of("Multiplied by", numeric, "…times a unit price."),
    }


def conditions(sample: Preview, prefix: str = "", *, given: Given = None) -> Section:
    """`given` is earlier options. Each of their conditions gets a row, and some are spare."""
    columns = [each["column"] for each in (given or {}).get("where", ())]

    def row(path: str, column: str | None) -> dict[str, forms.Field]:
        return {
            f"{path}.column": _column(sample, "Column", column),
            f"{path}.comparison": fields.one_of("Comparison", COMPARISONS, blank="…"),
            f"{path}.value": fields.text("Value", example="value"),
        }

    section = grid(
        "Which rows are events",
        "All of them, unless you add conditions. Separate the values of `in` with commas.",
        ["", "Column", "Comparison", "Value"],
        [
            (f"Condition {n + 1}", "", row(f"{prefix}options.where.{n}", column))
            for n, column in enumerate([*columns, *[None] * SPARE_CONDITIONS])
        ],
        unfolds_by="Conditions",
    )
    every = fields.switch("Count failed, refunded and negative rows too")
    return replace(section, fields={f"{prefix}options.all_events": every})


def _column(
    sample: Preview, label: str, given: str | None, about: str = "", **options: Any
) -> forms.Field:
    """A browser drops a value that is not among the choices, if only by its case."""
    if given and given not in sample.names:
        return fields.one_of(label, [*sample.names, given], about, **options)
    return sample.column(label, about, **options)


def finish_events(events: dict[str, Any], *, given: Given = None) -> None:
    """Turns a form's `column_mapping` and `options` into the API's. `given` is earlier options."""
    if product := events.pop("product", None):
        if len(product) < 2:
            raise InvalidArgument("invalid_value", "Choose both columns to multiply, or neither.")
        values = events.setdefault("column_mapping", {}).setdefault("values", [])
        if "*".join(product) not in values:
            values.append("*".join(product))
    options = events.get("options", {})
    if not options.get("all_events"):
        options.pop("all_events", None)
    type_conditions(options, given=given)


def type_conditions(options: dict[str, Any], *, given: Given = None) -> None:
    """Turns the text of each condition's value into the list or number that it stands for."""
    earlier = [each for each in (given or {}).get("where", ()) if "value" in each]
    for condition in options.get("where", ()):
        comparison, text = condition.get("comparison", "="), condition.get("value")
        # The number 2.5 and the text 2.5 match different cells, and look the same in a form.
        same = [each for each in earlier if each | {"value": _spelled(each["value"])} == condition]
        if same:
            condition["value"] = same[0]["value"]
        elif text and comparison.endswith("in"):
            [cells] = csv.reader([" ".join(text.splitlines())], skipinitialspace=True)
            condition["value"] = [each.strip() for each in cells]
        elif text and comparison in OF_NUMBERS:
            with suppress(ValueError):  # The serializer says that it must be a number.
                condition["value"] = float(text)


def spell_conditions(values: dict[str, Any]) -> dict[str, Any]:
    """The reverse, for a form's first values."""
    named = (name for name in values if ".where." in f".{name}" and name.endswith(".value"))
    return values | {name: _spelled(values[name]) for name in named}


def _spelled(value: Any) -> str:
    if not isinstance(value, list):
        return str(value)
    return ", ".join(
        '"{}"'.format(each.replace('"', '""')) if {",", '"'} & set(each) else each
        for each in map(str, value)
    )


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
    declaration = NewSource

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
                event_columns(self.sample, given=self.earlier.get("column_mapping")),
                "Leave these empty for a table of outcomes: its labels name their own columns.",
            ),
            conditions(self.sample, given=self.earlier.get("options")),
        ]

    @cached_property
    def earlier(self) -> dict[str, Any]:
        if not (like := self.request.GET.get("like")):
            return {}
        source = self.actor.get(Source.objects.all(), like)
        kept = ("name", "kind", "entity_type", "column_mapping", "options")
        return {name: getattr(source, name) for name in kept}

    def initial(self) -> dict[str, Any]:
        if self.earlier:
            return spell_conditions(flattened(self.earlier))
        proposed = self.sample.proposals("entity_id", "occurred_at", "event_id")
        kind = Source.Kind.EVENTS if "occurred_at" in proposed else ""
        name = stem_of(self.record.file_name)
        return flattened({"name": name, "kind": kind, "column_mapping": proposed})

    def body(self, values: dict[str, Any]) -> dict[str, Any]:
        body = super().body(values)
        finish_events(body, given=self.earlier.get("options"))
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
        drop = FilesField(
            "CSV, Parquet or Excel files", for_source=True, most=MOST_FILES, required=True
        )
        about = "They need the same mapped columns. Their rows are added to those it has."
        asked: dict[str, forms.Field] = {"files": drop}
        if "event_id" in self.record.column_mapping:
            asked["exported_at"] = fields.moment(
                "Exported at",
                "A later export corrects an earlier one. Empty means as its rows end.",
            )
        return [Section(self.record.name, asked, about)]

    def submit(self, **values: Any) -> Any:
        for file in values["files"]:
            upload = store_file(self.actor, file, source_id=self.record.id)
            services.complete_upload(self.actor, upload.id, exported_at=values.get("exported_at"))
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
