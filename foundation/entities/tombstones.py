"""Recognising deleted entities in files, by their keyed hashes."""

import polars as pl
from django.db.models import QuerySet

from foundation.entities.models import Tombstone
from foundation.entities.secrecy import tombstone_digests
from foundation.tables.reader import Table
from foundation.uploads.models import Upload

_IDS_AT_ONCE = 100_000


def tombstones(environment_id: str, entity_type: str | None) -> QuerySet[Tombstone]:
    """Of one entity type or, with none, of all."""
    found = Tombstone.objects.filter(environment=environment_id)
    return found.filter(entity_type=entity_type) if entity_type else found


def deleted_among(ids: pl.Series, environment_id: str, entity_type: str | None) -> list[str]:
    digests = set(tombstones(environment_id, entity_type).values_list("digest", flat=True))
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
    if not upload.erasures_kept:
        return ids
    erased = ids.is_in(deleted_among(ids, upload.environment_id, entity_type)).fill_null(False)
    table.ignore(erased)
    return ids.set(erased, None)
