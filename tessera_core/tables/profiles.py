"""What is in the first rows of each column, for choosing among columns that nobody has mapped."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl

from tessera_core.tables.amounts import PERCENT, undressed
from tessera_core.tables.cells import null_where, spells_null, without_lone_points
from tessera_core.tables.decimal_marks import parse_with_mark
from tessera_core.tables.ids import read_entity_ids
from tessera_core.tables.layout import Limits
from tessera_core.tables.preview import Column
from tessera_core.tables.reader import Table, read_in_parts
from tessera_core.tables.violations import UnusableFile

_FIRST_ROWS = 10_000
_FIRST_CELLS = 500_000
_MOST_BYTES_PER_ROW = 2_000
_MOST_CLASSES = 10
_FAULTS_OF_A_COLUMN = ("duplicate_column", "unsupported_column_type", "too_large_decoded")


@dataclass(frozen=True)
class Profile(Column):
    """What the cells show holds for the file. What they lack, it lacks only if `is_whole`."""

    cells: pl.Series = field(compare=False, repr=False)  # as text; null where empty
    part: Table | None = field(default=None, compare=False, repr=False)  # that they are from
    is_whole: bool = False
    is_readable: bool = True  # not if it is nested, enormous, or one of two with its name

    @cached_property
    def filled(self) -> pl.Series:
        return self.cells.drop_nulls()

    @cached_property
    def distinct(self) -> pl.Series:
        return self.filled.unique()

    @cached_property
    def numbers(self) -> pl.Series:
        """Null where a cell is none. Too rough for values: `1,234` could be either reading."""
        numbers = self.cells.cast(pl.Float64, strict=False)
        if numbers.null_count() == self.cells.null_count() or self.kind in ("text", "time"):
            return numbers
        digits, units = undressed(self.cells)
        for mark in ".,":
            numbers = numbers.fill_null(parse_with_mark(digits, mark))
        return numbers / 100 if (units == PERCENT).any() else numbers

    @cached_property
    def ids(self) -> pl.Series:
        """Without case or leading zeros, so that files which differ by those are seen to match."""
        ids = read_entity_ids(self.cells, allow_empty=True, is_guarded=lambda: True).values
        return ids.str.to_lowercase().str.strip_chars_start("0")

    @cached_property
    def distinct_ids(self) -> pl.Series:
        return self.ids.drop_nulls().unique()

    @property
    def is_empty(self) -> bool:
        return self.is_whole and self.filled.is_empty()

    @property
    def is_constant(self) -> bool:
        return self.is_whole and len(self.distinct) <= 1 < len(self.cells)

    @cached_property
    def is_numeric(self) -> bool:
        return self.kind == "number" or 2 * self.numbers.count() > len(self.filled)

    @cached_property
    def has_fractions(self) -> bool:
        return self.is_numeric and bool((self.numbers != self.numbers.floor()).any())

    @cached_property
    def could_be_chances(self) -> bool:
        return self.has_fractions and bool(self.numbers.is_between(0, 1).all())

    @property
    def has_classes(self) -> bool:
        return 0 < len(self.distinct) <= _MOST_CLASSES and not self.has_fractions

    @cached_property
    def counts_rows(self) -> bool:
        """Whether it runs 0, 1, 2… or 1, 2, 3…, with or without `Row` before each."""
        if self.cells.is_empty() or self.cells[0] not in ("0", "1", "0.0", "1.0", "Row0", "Row1"):
            return False
        numbers = self.cells.str.strip_prefix("Row").cast(pl.Float64, strict=False)
        return len(numbers) > 2 and bool(numbers.diff().slice(1).eq_missing(1).all())


class _Enough(Exception):
    pass


def first_part(
    data: bytes, columns: Sequence[str], *, file_format: str, limits: Limits, rows: int
) -> Table:
    """Its cells read as they would among all the rows. Raises UnusableFile."""
    parts = []

    def keep(part: Table) -> None:
        parts.append(part)
        raise _Enough

    with suppress(_Enough):
        read_in_parts(
            data,
            file_format=file_format,
            columns=columns,
            limits=limits,
            consume=keep,
            rows_per_part=rows,
        )
    return parts[0]


def profile_columns(
    data: bytes, columns: Sequence[Column], *, file_format: str, limits: Limits, rows: int = 0
) -> list[Profile]:
    """From the first `rows` rows: by default, few enough for a page to wait for.

    The columns of a file that cannot be read have no cells. Reading it in earnest will say why.
    """
    rows = rows or min(_FIRST_ROWS, _FIRST_CELLS // max(len(columns), 1))
    most_bytes = min(limits.max_decoded_bytes, max(rows, _FIRST_ROWS) * _MOST_BYTES_PER_ROW)
    modest = replace(limits, max_decoded_bytes=most_bytes)

    def read(some: Sequence[Column]) -> list[Profile]:
        try:
            names = [each.name for each in some]
            part = first_part(data, names, file_format=file_format, limits=modest, rows=rows)
            return [_profile(each, part, is_whole=part.row_count < rows) for each in some]
        except UnusableFile as error:
            is_readable = error.reason not in _FAULTS_OF_A_COLUMN
            if is_readable or len(some) == 1:
                nothing = pl.Series(dtype=pl.String)
                return [Profile(e.name, e.kind, nothing, is_readable=is_readable) for e in some]
            return read(some[: len(some) // 2]) + read(some[len(some) // 2 :])

    return read(columns) if columns else []


def _profile(column: Column, part: Table, *, is_whole: bool) -> Profile:
    text = part.text(column.name)
    cells = null_where(spells_null(without_lone_points(text)), text)
    return Profile(column.name, column.kind, cells, part, is_whole)
