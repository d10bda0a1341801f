"""Finds deleted entities in a file that no mapping explains, when only their hashes are left.

A hash cannot be searched for. So everything in the file that could be an id is hashed instead.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from tessera_core.entities.tombstones import hashing_to
from tessera_core.tables.cutting.id_columns import valid_ids
from tessera_core.tables.cutting.mentions import Mentions
from tessera_core.tables.cutting.outcome import FAILURES
from tessera_core.tables.cutting.search import search_file
from tessera_core.tables.layout import Limits

# The search fits itself to its ids. This one makes it try every encoding, and overlap its runs of
# text by more than any id is long.
_ANY_ID = "é" * 256
_QUOTED = r'"(?:[^"]|"")*"'
_LINE = r"[^\r\n]+"
_WORDS = (r"\w(?:[\w.@+/:-]*\w)?", r"\w(?:[\w.@+-]*\w)?")


@dataclass(frozen=True)
class Sifted:
    ids: list[str]
    is_whole: bool  # Whether every part of the file could be looked into.


def sift(data: bytes, digests: set[str], environment_id: str, limits: Limits) -> Sifted:
    """Finds an id that is a cell by any delimiter, a line, an XML text or a word."""
    sieve = _Sieve(digests, environment_id)
    try:
        search_file(data, sieve, limits)
    except FAILURES:
        return Sifted(sorted(sieve.caught), is_whole=False)
    return Sifted(sorted(sieve.caught), is_whole=True)


class _Sieve(Mentions):
    """Is shown all of a file's text, since it never says that it has found something."""

    def __init__(self, digests: set[str], environment_id: str) -> None:
        super().__init__([_ANY_ID])
        self.numbers = self.distinctive = self
        self.caught: set[str] = set()
        self._digests = digests
        self._environment_id = environment_id

    def could_be_among(self, numbers: pl.Series) -> bool:
        return True

    def in_text(self, cells: pl.Series) -> pl.Series:
        pieces = pl.concat(list(_pieces(cells.alias("").drop_nulls()))).unique()
        self.caught.update(hashing_to(self._digests, valid_ids(pieces), self._environment_id))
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
