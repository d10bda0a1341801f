"""Recognising deleted entities in files, by their keyed hashes."""

import polars as pl
from django.db.models import QuerySet

from foundation.entities.models import UNKNOWN_TYPE, Part, Progress, Tombstone
from foundation.entities.secrecy import tombstone_digests
from foundation.tables.reader import Table
from foundation.uploads.models import Upload

_IDS_AT_ONCE = 100_000


def tombstones(environment_id: str, entity_type: str | None) -> QuerySet[Tombstone]:
    """Of one entity type or, with none, of all."""
    found = Tombstone.objects.filter(environment=environment_id)
    return found if entity_type in (None, UNKNOWN_TYPE) else found.filter(entity_type=entity_type)


def deleted_among(ids: pl.Series, environment_id: str, entity_type: str | None) -> list[str]:
    return hashing_to(deleted_digests(environment_id, entity_type), ids, environment_id)


def deleted_digests(environment_id: str, entity_type: str | None) -> set[str]:
    return set(tombstones(environment_id, entity_type).values_list("digest", flat=True))


def has_failed_part(subject_id: str) -> bool:
    return Part.objects.filter(subject_id=subject_id, status=Progress.FAILED).exists()


def with_overdue(ids: list[str], part: Part, present: pl.Series, entity_type: str) -> list[str]:
    """The part's ids, and any that an earlier deletion failed to take out of the same record."""
    if not has_failed_part(part.subject_id):
        return ids
    return ids + deleted_among(present, part.environment_id, entity_type)


def hashing_to(digests: set[str], ids: pl.Series, environment_id: str) -> list[str]:
    deleted: list[str] = []
    for part in ids.drop_nulls().unique().to_frame().iter_slices(_IDS_AT_ONCE):
        names = part.to_series().to_list()
        hashed = zip(names, tombstone_digests(environment_id, names), strict=True)
        deleted += [name for name, digest in hashed if digest in digests]
    return deleted


def living_ids(
    table: Table, column: str, upload: Upload, entity_type: str | None, *, allow_empty: bool = False
) -> pl.Series:
    """The column's ids. In a file that was kept, an erased row's is null and its cells unread."""
    ids = table.entity_ids(column, allow_empty=allow_empty).alias("entity")
    gone = (
        hashing_to(set(upload.kept_digests), ids, upload.environment_id)
        if upload.kept_digests
        else []
    )
    if has_failed_part(upload.id):
        gone += deleted_among(ids, upload.environment_id, entity_type)
    if not gone:
        return ids
    erased = ids.is_in(gone).fill_null(False)
    table.ignore(erased)
    return ids.set(erased, None)
