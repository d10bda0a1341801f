from collections.abc import Sequence
from typing import IO, Any

from django import forms
from django.db.models import Q

from tessera_core.datasets.api import TargetsQuery
from tessera_core.datasets.declarations import NewDataset
from tessera_core.datasets.doubts import in_words
from tessera_core.datasets.models import SPLITS, Dataset, Label, Source
from tessera_core.datasets.services import export_targets, start_build
from tessera_core.errors import InvalidArgument
from tessera_core.pages import fields
from tessera_core.pages.base import Download, RecordPage
from tessera_core.pages.forms import FormPage, Section
from tessera_core.pages.lists import Filter, ListPage
from tessera_core.pages.routes import of_record, scoped
from tessera_core.uploads.pages import FilesField, store_file


def overlap_fields(prefix: str = "") -> dict[str, forms.Field]:
    ways = {"once": "Count once", "each": "Count each time"}
    return {
        f"{prefix}repeated_events": fields.one_of(
            "Rows that are in several files", ways, blank="Are a fault"
        ),
        f"{prefix}exported_at": fields.lines(
            "When each file was exported",
            "A line each, such as `orders.csv = 2026-03-01`. With an event id, a later export "
            "corrects an earlier one.",
            read=_dates_by_name,
        ),
    }


def _dates_by_name(lines: list[str]) -> dict[str, str]:
    named = fields.named_words(lines)
    return dict(zip(named, fields.moments(list(named.values())), strict=True))


def name_datasets(datasets: Sequence[Dataset]) -> None:
    """A dataset has no name of its own, so pages call it by its labels."""
    labels = Label.objects.filter(id__in={each for one in datasets for each in one.label_ids})
    names = dict(labels.values_list("id", "name"))
    for dataset in datasets:
        vars(dataset)["name"] = ", ".join(names[each] for each in dataset.label_ids)


def dataset_choices(datasets: Any, *, including: str = "") -> dict[str, str]:
    found = fields.latest(datasets, including=including)
    name_datasets(found)
    return fields.as_choices(found)


class DatasetList(ListPage):
    section = "datasets"
    template = "datasets/datasets.html"
    about = "Snapshots of labels, split for training and testing."
    add = "Build a dataset"
    queryset = Dataset.objects.all()
    searched = ("id", "entity_type", "fingerprint")
    filters = [Filter.by("status", Dataset.Status.values)]

    def holding(self, word: str) -> Q:
        labelled = Dataset.objects.filter(target_files__label__name__icontains=word)
        return super().holding(word) | Q(id__in=self.actor.visible(labelled))

    def context(self) -> dict[str, Any]:
        context = super().context()
        name_datasets(context["sheet"])
        return context


class DatasetPage(RecordPage):
    section = "datasets"
    template = "datasets/dataset.html"
    waiting = "Building the targets and their features."
    queryset = Dataset.objects.select_related("job")

    def context(self) -> dict[str, Any]:
        name_datasets([self.record])
        counts = (self.record.manifest or {}).get("labels", ())
        return {
            "labels": Label.objects.in_bulk(self.record.label_ids),
            "sources": Source.objects.filter(id__in=self.record.event_source_ids),
            "findings": [
                each | {"doubts": list(map(in_words, each["rows_in_doubt"]))}
                for each in (self.record.manifest or {}).get("event_sources", ())
            ],
            "splits": [name for name in SPLITS if any(c["n_targets"].get(name) for c in counts)],
        }


class TargetsDownload(Download):
    section = "datasets"
    queryset = Dataset.objects.all()
    query = TargetsQuery

    def file(self, **query: Any) -> IO[bytes]:
        return export_targets(self.actor, self.record.id, **query)


class BuildDataset(FormPage):
    """`?label=` chooses labels to begin with."""

    section = "datasets"
    title = "Build a dataset"
    about = "Declare the protocol first. One that is declared later cannot be applied to it."
    button = "Build"
    declaration = NewDataset

    def sections(self) -> Sequence[Section]:
        asked = self.ids_asked("label", Label.objects.all())
        labels = fields.newest(self.actor.visible(Label.objects.all()), including=asked)
        events = fields.newest(self.actor.visible(Source.objects.filter(kind=Source.Kind.EVENTS)))
        return [
            Section(
                "Outcomes",
                {"labels": fields.some_of("Labels", labels, required=True)},
                "" if labels else "There is no label yet. Define one first, under Labels.",
                {
                    "event_source_ids": fields.some_of(
                        "Events for features", events, "With none chosen, all of the entity type's."
                    ),
                    **overlap_fields(),
                    "window.time_range.start": fields.moment("Targets from"),
                    "window.time_range.end": fields.moment("Targets until"),
                    "window.max_events_per_entity": fields.whole("Most events for an entity"),
                },
            ),
            Section(
                "What is tested",
                {
                    "share": fields.number(
                        "A share of the entities, in percent",
                        "100 tests everyone, and leaves reference checks nothing to learn from.",
                        min_value=0,
                        max_value=100,
                    ),
                    "split.test_from": fields.moment("Or targets from this time on"),
                    "listed": FilesField("Or the entities in a file"),
                },
                "Fill in one of these. Whatever is not tested is for training.",
                {
                    "split.entity_id_column": fields.text("That file's id column"),
                    "split.seed": fields.whole("The share's seed", "Another picks other entities."),
                },
            ),
        ]

    def initial(self) -> dict[str, Any]:
        return {"labels": self.request.GET.getlist("label")}

    def body(self, values: dict[str, Any]) -> dict[str, Any]:
        share, listed = values.pop("share"), values.pop("listed")
        if [share is not None, bool(values["split.test_from"]), bool(listed)].count(True) != 1:
            raise InvalidArgument(
                "invalid_value", "Fill in exactly one of these three.", field="share"
            )
        label = self.actor.get(Label.objects.select_related("source"), values["labels"][0])
        split: dict[str, Any] = {"method": "temporal"}
        if share is not None:
            split = {"method": "entity_hash", "train": (100 - share) / 100, "test": share / 100}
        elif listed:
            split = {
                "method": "listed",
                "upload_id": store_file(self.actor, listed[0]).id,
                "entity_id_column": label.source.column_mapping["entity_id"],
            }
        body = super().body(values)
        return body | {"entity_type": label.entity_type, "split": split | body.get("split", {})}

    def submit(self, **body: Any) -> Dataset:
        return start_build(self.actor, **body)


pages = [
    scoped("datasets", DatasetList),
    scoped("datasets/new", BuildDataset),
    *of_record("datasets", "ds", DatasetPage, {"targets": TargetsDownload}),
]
