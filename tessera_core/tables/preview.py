"""A first look at a file whose columns nobody has mapped: their names, and what they hold."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import IO, Literal

import polars as pl
import pyarrow as pa

from tessera_core.tables.cells import as_text, decoded, null_where, spells_null, without_lone_points
from tessera_core.tables.columns import column_key, looks_like_data
from tessera_core.tables.csv_header import (
    SEARCHED_BYTES,
    Row,
    delimiters,
    first_rows,
    fitted_to_rows,
    no_header,
)
from tessera_core.tables.csv_records import with_doubled_quotes
from tessera_core.tables.csv_text import Utf8Text, detect_encoding
from tessera_core.tables.ids import read_entity_ids
from tessera_core.tables.layout import Limits
from tessera_core.tables.number_formats import PERCENT, is_number, parse_with_mark, undressed
from tessera_core.tables.parquet_file import ParquetFile, is_number_type
from tessera_core.tables.reader import DataFile
from tessera_core.tables.signatures import check_signature
from tessera_core.tables.table import Table
from tessera_core.tables.time_patterns import LOOKS_LIKE_A_TIME
from tessera_core.tables.times import spells_time
from tessera_core.tables.violations import UnusableFile, storable
from tessera_core.tables.whole_columns import WholeColumns

Kind = Literal["number", "time", "text", "empty"]

_SAMPLED_ROWS = 100
_MOST_SAMPLED_BYTES = 1 << 20
_MOST_SAMPLED_COLUMNS = 100
_FRACTION = re.compile(r"0[.,]0*[1-9]")

FIRST_ROWS = 10_000
_FIRST_CELLS = 500_000
_MOST_BYTES_PER_ROW = 2_000
_MOST_CLASSES = 10
_FAULTS_OF_A_COLUMN = ("duplicate_column", "unsupported_column_type", "too_large_decoded")


@dataclass(frozen=True)
class FileColumn:
    name: str
    kind: Kind  # of most of its first cells

    @property
    def key(self) -> str:
        return column_key(self.name)


def preview(file: DataFile) -> list[FileColumn]:
    """The columns that have a name. Raises UnusableFile, as reading the file would."""
    check_signature(file.data, file.format)
    found = (_parquet_columns if file.format == "parquet" else _csv_columns)(file.data, file.limits)
    return _named(found)


def _named(found: list[tuple[str, Kind]]) -> list[FileColumn]:
    return [FileColumn(storable(name.strip()), kind) for name, kind in found if name.strip()]


def _parquet_columns(data: bytes | IO[bytes], limits: Limits) -> list[tuple[str, Kind]]:
    found: list[tuple[str, Kind]] = []
    file = ParquetFile(data, replace(limits, max_decoded_bytes=_MOST_SAMPLED_BYTES))
    for column in file.schema:
        kind = _kind_of_type(column.type)
        # Times and numbers are often stored as text. A column that cannot be read stays text.
        if kind == "text" and len(found) < _MOST_SAMPLED_COLUMNS:
            with suppress(UnusableFile):
                for rows in islice(file.parts([column.name], _SAMPLED_ROWS), 1):
                    kind = _kind_of_cells(decoded(*rows.cells.values()))
        found.append((column.name, kind))
    return found


def table_rows(text: bytes) -> list[Row]:
    """The header and the first rows, under the delimiter and the quoting that suit them best."""
    quotings = [text, with_doubled_quotes(text)] if b'\\"' in text else [text]
    splits = (_table_rows(_rows(each, mark)) for each in quotings for mark in delimiters(each))
    rows = max(
        splits, key=lambda rows: (len(rows), len(rows[0].cells)) if _is_split(rows) else (0, 0)
    )
    if not rows:
        raise no_header(text)
    return rows


def _csv_columns(data: bytes, limits: Limits) -> list[tuple[str, Kind]]:
    text = Utf8Text(data, detect_encoding(data)).peek(SEARCHED_BYTES)
    header, *below = table_rows(text)
    limits.check_columns(len(header.cells))
    shape = list(map(looks_like_data, header.cells))
    is_like_a_row = any(list(map(looks_like_data, row.cells)) == shape for row in below)
    if any(shape) and is_like_a_row and not _names_classes(header, below):
        raise no_header(text)
    return [
        (name, _kind_of_cells(pl.Series([row.cells[place] for row in below], dtype=pl.String)))
        for place, name in enumerate(header.cells)
    ]


def _names_classes(header: Row, below: Sequence[Row]) -> bool:
    """Whether its numbers are 0, 1… above chances, as pandas names a model's predictions."""
    places = [place for place, name in enumerate(header.cells) if looks_like_data(name)]
    has_fractions = (any(_FRACTION.match(row.cells[at]) for row in below) for at in places)
    return all(header.cells[at] == str(n) for n, at in enumerate(places)) and all(has_fractions)


def _rows(text: bytes, delimiter: str) -> list[Row]:
    rows = list(first_rows(text, delimiter))
    # Above a row of names, a short row is a title.
    if len(rows) > 1 and any(map(looks_like_data, rows[1].cells)):
        rows[0] = fitted_to_rows(text, rows[0])
    return rows


def _table_rows(rows: Sequence[Row]) -> list[Row]:
    """Those of the usual width, from the first that is not a title padded with empty cells."""
    widths = Counter(len(row.cells) for row in rows)
    width = max(widths, key=lambda each: (widths[each], each), default=0)
    rows = [row for row in rows if len(row.cells) == width]
    filled = [sum(bool(cell.strip()) for cell in row.cells) for row in rows]
    # A header may leave the name of an index column empty.
    enough = max(min(width, 2), min(width - 1, max(filled, default=0)))
    start = next((place for place, count in enumerate(filled) if count >= enough), 0)
    # Above the names there may be a row that groups them, with gaps, and a data row has numbers.
    for place, row in enumerate(rows[start + 1 : start + 2], start + 1):
        is_names = filled[place] == width and not any(map(looks_like_data, row.cells))
        if is_names and not all(cell.strip() for cell in rows[start].cells[1:]):
            return rows[place:]
    return rows[start:]


def _is_split(rows: Sequence[Row]) -> bool:
    return bool(rows) and len(rows[0].cells) > 1


def _kind_of_cells(cells: pl.Series) -> Kind:
    text = as_text(cells)
    text = text.filter(~spells_null(text))
    if text.is_empty():
        return "empty"
    # A date in digits alone may as well be an id.
    if 2 * is_number(text).sum() > len(text):
        return "number"
    is_time = text.str.contains(LOOKS_LIKE_A_TIME)
    # Trying every spelling is slow, and each has two numbers or eight digits, which most ids lack.
    if not is_time.all() and text.str.contains("[0-9][^0-9]+[0-9]|[0-9]{8}").any():
        is_time |= spells_time(text)
    return "time" if 2 * is_time.sum() > len(text) else "text"


def _kind_of_type(kind: pa.DataType) -> Kind:
    if pa.types.is_temporal(kind):
        return "time"
    return "number" if is_number_type(kind) else "text"


@dataclass(frozen=True)
class Profile(FileColumn):
    """What the cells show holds for the file. What they lack, it lacks only if `is_whole`."""

    part: Table | None = field(default=None, compare=False, repr=False)  # that they are from
    is_whole: bool = False
    is_readable: bool = True  # not if it is nested, enormous, or one of two with its name

    @cached_property
    def cells(self) -> pl.Series:
        """As text, and null where empty."""
        if self.part is None:
            return pl.Series(dtype=pl.String)
        text = self.part.text(self.name)
        return null_where(spells_null(without_lone_points(text)), text)

    @cached_property
    def is_varied(self) -> bool:
        """Whether its first cells alone show that it holds no few classes, however spelled."""
        first = self.part.stored(self.name).head(_SAMPLED_ROWS) if self.part else self.cells
        return 2 * first.n_unique() > _SAMPLED_ROWS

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

    def first_ids(self, count: int) -> pl.Series:
        """Its first cells, were it the column of ids."""
        cells = self.part.stored(self.name) if self.part else self.cells
        cells = (self.cells if cells.dtype.is_temporal() else cells).head(count)
        return read_entity_ids(cells, allow_empty=True, is_guarded=lambda: True).values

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


def profile_columns(file: DataFile, columns: Sequence[FileColumn], rows: int = 0) -> list[Profile]:
    """From the first `rows` rows: by default, few enough for a page to wait for.

    The columns of a file that cannot be read have no cells. Reading it in earnest will say why.
    """
    rows = rows or _first_rows(columns)
    modest = replace(file, limits=_modest(file.limits, rows))

    def read(some: Sequence[FileColumn]) -> list[Profile]:
        try:
            part = modest.first_part([each.name for each in some], rows)
            return [_profile(each, part, is_whole=part.row_count < rows) for each in some]
        except UnusableFile as error:
            is_readable = _is_readable(error)
            if is_readable or len(some) == 1:
                return [Profile(e.name, e.kind, is_readable=is_readable) for e in some]
            return read(some[: len(some) // 2]) + read(some[len(some) // 2 :])

    return read(columns) if columns else []


def profile_parquet(source: IO[bytes], limits: Limits) -> list[Profile]:
    """Reads one column at a time, since each holds some of its pages in memory meanwhile."""
    columns = _named(_parquet_columns(source, limits))
    rows = _first_rows(columns)
    file = ParquetFile(source, _modest(limits, rows))

    def read(column: FileColumn) -> Profile:
        try:
            if first := next(file.parts([column.name], rows), None):
                whole = WholeColumns(file.layout, None, lambda key: [first.cells[key]])
                part = Table(first, file.names, whole)
                return _profile(column, part, is_whole=part.row_count < rows)
        except UnusableFile as error:
            return Profile(column.name, column.kind, is_readable=_is_readable(error))
        return Profile(column.name, column.kind)

    return list(map(read, columns))


def _first_rows(columns: Sequence[FileColumn]) -> int:
    return min(FIRST_ROWS, _FIRST_CELLS // max(len(columns), 1))


def _modest(limits: Limits, rows: int) -> Limits:
    most_bytes = min(limits.max_decoded_bytes, max(rows, FIRST_ROWS) * _MOST_BYTES_PER_ROW)
    return replace(limits, max_decoded_bytes=most_bytes)


def _is_readable(error: UnusableFile) -> bool:
    return error.reason not in _FAULTS_OF_A_COLUMN


def _profile(column: FileColumn, part: Table, *, is_whole: bool) -> Profile:
    profile = Profile(column.name, column.kind, part, is_whole)
    if not part.holds_numbers(column.name):  # Those cannot fail, and are slow to spell.
        _ = profile.cells
    return profile
