"""Sources' and builds' part in a deletion."""

from functools import partial
from typing import Any

from django.db.models import Q, QuerySet
from django.dispatch import receiver

from tessera_core.datasets.models import Dataset, Label, Source
from tessera_core.entities.holders import (
    Holder,
    JobInputs,
    Order,
    Reader,
    find_holders,
    find_readers,
    inputs_of,
    upload_erased,
)
from tessera_core.entities.scope import IdKind
from tessera_core.entities.versions import removed_from
from tessera_core.jobs.runner import Attempt
from tessera_core.tables.columns import column_key
from tessera_core.uploads.models import Upload


@receiver(find_readers)
def sources_and_lists(uploads: QuerySet[Upload], **_: Any) -> list[Reader]:
    """Failed and withdrawn files too. An open one is cut when it is completed."""
    files = list(uploads.exclude(source_id="").select_related("synced"))
    sources = Source.objects.in_bulk({each.source_id for each in files})
    readers = []
    for file in files:
        source = sources[file.source_id]
        reading = None if file.is_open else source.reading_of(file)
        readers.append(Reader(file.id, source.entity_type, reading))
    lists = uploads.filter(status=Upload.Status.CLAIMED)
    return readers + [
        Reader(each.split["upload_id"], each.entity_type, reading, partial(_move_list, each))
        for each in Dataset.objects.filter(uploads__in=lists).defer("manifest")
        if (reading := each.listed_reading)
    ]


@receiver(find_holders)
def builds(environment_id: str, **_: Any) -> list[Holder]:
    from tessera_core.datasets.contents import BuildHolder  # Loads polars.

    stored = Dataset.objects.filter(environment=environment_id, target_files__storage_key__gt="")
    return [BuildHolder(each) for each in stored.distinct().order_by("id")]


@receiver(find_holders)
def conditions(environment_id: str, **_: Any) -> list[Holder]:
    sources = Source.objects.filter(environment=environment_id, options__has_key="where")
    return [holder for holder in map(_Conditions, sources.order_by("id")) if holder.named]


class _Conditions(Holder):
    """A source's conditions on its id column, such as one that leaves a colleague out."""

    naming_reason = "id_in_condition"

    def __init__(self, source: Source) -> None:
        from tessera_core.datasets.declarations import values_in

        super().__init__(source.id)
        column = source.column_mapping["entity_id"]
        self._kind = IdKind(source.entity_type, (column,))
        self.named = [
            str(value)
            for each in source.options["where"]
            if "value" in each and column_key(each["column"]) == column_key(column)
            for value in values_in(each["value"])
        ]

    @property
    def kinds(self) -> list[IdKind]:
        return [self._kind]

    def records_naming(self, ids: list[str]) -> list[str]:
        from tessera_core.entities.spelling import as_series, canonical  # Loads polars.

        return [] if set(canonical(as_series(self.named))).isdisjoint(ids) else [self.subject_id]

    def erase(self, order: Order) -> None:
        """A source's settings never change."""


@receiver(upload_erased)
def sync_again(upload: Upload, attempt: Attempt, **_: Any) -> None:
    from tessera_core.datasets.syncing import resync  # Loads polars.

    resync(upload, attempt)


@inputs_of.register
def _of_build(dataset: Dataset) -> JobInputs:
    return JobInputs(list(dataset.uploads.values_list("id", flat=True)))


def id_kind(dataset: Dataset) -> IdKind:
    """Its ids are those of all its sources, so what cuts one of those cuts it too."""
    used = Q(labels__in=dataset.label_ids) | Q(id__in=dataset.event_source_ids)
    columns = {each.column_mapping["entity_id"] for each in Source.objects.filter(used)}
    return IdKind(dataset.entity_type, tuple(sorted(columns)))


def deleted_before(dataset: Dataset, label: Label) -> dict[str, int]:
    """For a label's counts: what deletions have taken out of the files that it is built from."""
    removed = removed_from(dataset.uploads.filter(source_id=label.source_id))
    if not removed.entities:
        return {}
    # Events are not targets, and two tables may have had the same target.
    are_targets = not label.is_derived and removed.files == 1
    targets = {"n_deleted_targets": removed.rows} if are_targets else {}
    return {"n_deleted_entities": removed.entities, **targets}


def _move_list(dataset: Dataset, upload: Upload) -> None:
    dataset.uploads.remove(dataset.split["upload_id"])
    dataset.uploads.add(upload)
    Dataset.objects.filter(id=dataset.id).update(split=dataset.split | {"upload_id": upload.id})
