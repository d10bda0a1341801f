"""Recognising deleted entities in files, by their keyed hashes."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import polars as pl
from django.db.models import QuerySet

from tessera_core.declarations import UNKNOWN_TYPE
from tessera_core.entities.crypto import tombstone_digests
from tessera_core.entities.matching import Found, tally
from tessera_core.entities.models import Deletion, Part, Tombstone
from tessera_core.entities.scope import IdKind, Reach, Scope
from tessera_core.entities.spelling import as_series, canonical, is_global, likeness
from tessera_core.tables.cutting.id_columns import valid_ids
from tessera_core.tables.cutting.mentions import Mentions
from tessera_core.tables.cutting.outcome import FAILURES
from tessera_core.tables.cutting.search import search_file
from tessera_core.tables.layout import Limits
from tessera_core.tables.table import Table
from tessera_core.uploads.models import Upload
from tessera_core.uploads.reading import read_upload

_IDS_AT_ONCE = 100_000
# The search fits itself to its ids. This one makes it try every encoding, and overlap its runs of
# text by more than any id is long.
_ANY_ID = "é" * 256
_QUOTED = r'"(?:[^"]|"")*"'
_LINE = r"[^\r\n]+"
_WORDS = (r"\w(?:[\w.@+/:-]*\w)?", r"\w(?:[\w.@+-]*\w)?")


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
    near = as_series(hashing_to(alike, ids, environment_id, or_alike=True))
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


def hashing_to(
    digests: Collection[str], ids: pl.Series, environment_id: str, *, or_alike: bool = False
) -> list[str]:
    if not digests:
        return []
    found: list[str] = []
    for part in ids.drop_nulls().unique().to_frame().iter_slices(_IDS_AT_ONCE):
        spelled = part.to_series()
        # As spelled too, since early tombstones kept the case of an email address.
        forms = [(spelled, spelled)]
        for form in [canonical(spelled), *([likeness(spelled)] if or_alike else [])]:
            differs = form != spelled
            forms.append((spelled.filter(differs), form.filter(differs)))
        found += {
            name
            for names, form in forms
            for name, digest in zip(
                names.to_list(), tombstone_digests(environment_id, form.to_list()), strict=True
            )
            if digest in digests
        }
    return found


def read_ids(upload: Upload, column: str, entity_type: str | None) -> pl.Series:
    """Those in a file that only lists ids, less the deleted. Raises UnusableFile."""
    table = read_upload(upload, [column])
    ids = living_ids(table, column, upload, entity_type)
    table.raise_violations()
    return ids.drop_nulls()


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


@dataclass(frozen=True)
class HashMatches:
    ids: list[str]
    is_whole: bool  # Whether every part of the file could be looked into.


def search_by_hash(
    data: bytes, digests: set[str], environment_id: str, limits: Limits
) -> HashMatches:
    """Finds deleted entities in a file that no mapping explains, when only their hashes are left.

    A hash cannot be searched for. So everything that could be an id is hashed instead: a cell by
    any delimiter, a line, an XML text or a word.
    """
    search = _HashSearch(digests, environment_id)
    try:
        search_file(data, search, limits)
    except FAILURES:
        return HashMatches(sorted(search.matched), is_whole=False)
    return HashMatches(sorted(search.matched), is_whole=True)


class _HashSearch(Mentions):
    """Is shown all of a file's text, since it never says that it has found something."""

    def __init__(self, digests: set[str], environment_id: str) -> None:
        super().__init__([_ANY_ID])
        self.numbers = self.distinctive = self
        self.matched: set[str] = set()
        self._digests = digests
        self._environment_id = environment_id

    def could_be_among(self, numbers: pl.Series) -> bool:
        return True

    def in_text(self, cells: pl.Series) -> pl.Series:
        pieces = pl.concat(list(_pieces(cells.alias("").drop_nulls()))).unique()
        self.matched.update(hashing_to(self._digests, valid_ids(pieces), self._environment_id))
        return pl.repeat(False, len(cells), eager=True)


def _pieces(texts: pl.Series) -> Iterator[pl.Series]:
    def matches(pattern: str) -> pl.Series:
        return texts.str.extract_all(pattern).explode().drop_nulls().unique()

    yield texts
    yield from map(matches, (_LINE, *_WORDS))
    yield matches(_QUOTED).str.slice(1).str.head(-1).str.replace_all('""', '"', literal=True)
    for delimiters in (",", ";", r"\t", "|", "<>"):
        if texts.str.contains(f"[{delimiters}]").any():
            yield matches(rf"[^{delimiters}\r\n]+").str.strip_chars('"\ufeff')
