"""Recognising deleted entities in files, by their keyed hashes."""

from collections import defaultdict
from collections.abc import Collection, Iterator

import polars as pl
from django.db.models import QuerySet

from tessera_core.entities.matching import Found, tally
from tessera_core.entities.models import UNKNOWN_TYPE, Deletion, Part, Tombstone
from tessera_core.entities.scope import IdKind, Reach, Scope
from tessera_core.entities.secrecy import tombstone_digests
from tessera_core.entities.spelling import as_series, canonical, is_global, likeness
from tessera_core.tables.reader import Table
from tessera_core.uploads.models import Upload

_IDS_AT_ONCE = 100_000


def tombstones(environment_id: str, entity_type: str | None) -> QuerySet[Tombstone]:
    """Of one entity type or, with none, of all."""
    found = Tombstone.objects.filter(environment=environment_id)
    return found if entity_type in (None, UNKNOWN_TYPE) else found.filter(entity_type=entity_type)


def deleted_digests(environment_id: str, entity_type: str | None) -> set[str]:
    return set(tombstones(environment_id, entity_type).values_list("digest", flat=True))


def deletions_of(environment_id: str, entity_type: str | None) -> QuerySet[Deletion]:
    found = Deletion.objects.filter(environment=environment_id, validate_only=False)
    return found if entity_type in (None, UNKNOWN_TYPE) else found.filter(entity_type=entity_type)


def find_deleted(ids: pl.Series, environment_id: str, kind: IdKind) -> Found:
    """Sorts the rows as the deletions would have, had the rows been there."""
    digests: dict[Reach, set[str]] = defaultdict(set)
    by_scope: dict[tuple[str, bool], list[str]] = defaultdict(list)
    stones = tombstones(environment_id, kind.entity_type)
    for digest, *scope in stones.values_list("digest", "entity_type", "include_untyped"):
        by_scope[tuple(scope)].append(digest)  # type: ignore[index]
    for scope_fields, of_scope in by_scope.items():
        digests[Scope(*scope_fields).reach(kind)].update(of_scope)
    found = Found()
    if not digests:
        return found
    stored = deletions_of(environment_id, kind.entity_type).values_list("likenesses", flat=True)
    alike = {digest for each in stored for digest in each}.union(*digests.values())
    near = as_series(_hashing_to(alike, ids, environment_id, or_alike=True))
    same = as_series(hashing_to(digests[Reach.GLOBAL_IDS], near, environment_id))
    cut = {*hashing_to(digests[Reach.ALL], near, environment_id), *same.filter(is_global(same))}
    untyped = set(same) - cut
    for spelling, rows in tally(ids.filter(ids.is_in(near.implode()))).items():
        if spelling in cut:
            found.by_columns[kind.columns][spelling] = rows
        else:
            (found.untyped if spelling in untyped else found.similar)[spelling] = rows
    return found


def deleted_among(ids: pl.Series, environment_id: str, kind: IdKind) -> list[str]:
    return list(find_deleted(ids, environment_id, kind).to_cut)


def hashing_to(digests: Collection[str], ids: pl.Series, environment_id: str) -> list[str]:
    return list(_hashing_to(digests, ids, environment_id, or_alike=False)) if digests else []


def _hashing_to(
    digests: Collection[str], ids: pl.Series, environment_id: str, *, or_alike: bool
) -> Iterator[str]:
    for part in ids.drop_nulls().unique().to_frame().iter_slices(_IDS_AT_ONCE):
        spelled = part.to_series()
        # As spelled too, since early tombstones kept the case of an email address.
        forms = [(spelled, spelled)]
        for form in [canonical(spelled), *([likeness(spelled)] if or_alike else [])]:
            differs = form != spelled
            forms.append((spelled.filter(differs), form.filter(differs)))
        yield from {
            name
            for names, form in forms
            for name, digest in zip(
                names.to_list(), tombstone_digests(environment_id, form.to_list()), strict=True
            )
            if digest in digests
        }


def living_ids(
    table: Table, column: str, upload: Upload, entity_type: str | None, *, allow_empty: bool = False
) -> pl.Series:
    """The column's ids. In a file that was kept, an erased row's is null and its cells unread."""
    ids = table.entity_ids(column, allow_empty=allow_empty).alias("entity")
    gone = hashing_to(set(upload.kept_digests), ids, upload.environment_id)
    missed = Part.objects.filter(subject_id=upload.id, is_owed=True).exclude(failure=None)
    if missed.exists():
        gone += deleted_among(ids, upload.environment_id, IdKind(entity_type, (column,)))
    if not gone:
        return ids
    erased = ids.is_in(gone).fill_null(False)
    table.ignore(erased)
    return ids.set(erased, None)
