"""A first look at a file whose columns nobody has mapped: their names, and what they hold."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal

import polars as pl
import pyarrow as pa

from tessera_core.tables.cells import as_text, decoded, spells_null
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
from tessera_core.tables.csv_text import Utf8Text, detect_encoding, require_text
from tessera_core.tables.decimal_marks import is_number
from tessera_core.tables.layout import Limits
from tessera_core.tables.parquet_file import ParquetFile, is_number_type
from tessera_core.tables.signatures import check_signature
from tessera_core.tables.time_patterns import LOOKS_LIKE_A_TIME
from tessera_core.tables.times import spells_time
from tessera_core.tables.violations import UnusableFile, storable

Kind = Literal["number", "time", "text", "empty"]

_SAMPLED_ROWS = 100
_MOST_SAMPLED_BYTES = 1 << 20
_MOST_SAMPLED_COLUMNS = 100
_FRACTION = re.compile(r"0[.,]0*[1-9]")


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind  # of most of its first cells

    @property
    def key(self) -> str:
        return column_key(self.name)


def preview(data: bytes, *, file_format: str, limits: Limits) -> list[Column]:
    """The columns that have a name. Raises UnusableFile, as reading the file would."""
    check_signature(data, file_format)
    found = (_parquet_columns if file_format == "parquet" else _csv_columns)(data, limits)
    return [Column(storable(name.strip()), kind) for name, kind in found if name.strip()]


def _parquet_columns(data: bytes, limits: Limits) -> list[tuple[str, Kind]]:
    found: list[tuple[str, Kind]] = []
    modest = replace(limits, max_decoded_bytes=_MOST_SAMPLED_BYTES)
    for field in ParquetFile(data, [], limits).schema:
        kind = _kind_of_type(field.type)
        # Times and numbers are often stored as text. A column that cannot be read stays text.
        if kind == "text" and len(found) < _MOST_SAMPLED_COLUMNS:
            with suppress(UnusableFile):
                key = column_key(field.name)
                for rows in islice(ParquetFile(data, [key], modest).parts([key], _SAMPLED_ROWS), 1):
                    kind = _kind_of_cells(decoded(rows.cells[key]))
        found.append((field.name, kind))
    return found


def _csv_columns(data: bytes, limits: Limits) -> list[tuple[str, Kind]]:
    encoding = detect_encoding(data)
    require_text(data, encoding)
    text = Utf8Text(data, encoding).peek(SEARCHED_BYTES)
    quotings = [text, with_doubled_quotes(text)] if b'\\"' in text else [text]
    splits = (_table_rows(_rows(each, mark)) for each in quotings for mark in delimiters(each))
    rows = max(
        splits, key=lambda rows: (len(rows), len(rows[0].cells)) if _is_split(rows) else (0, 0)
    )
    if not rows:
        raise no_header(text)
    header, *below = rows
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
    if not is_time.all() and text.str.contains("[0-9].*[0-9]").any():
        is_time |= spells_time(text)
    return "time" if 2 * is_time.sum() > len(text) else "text"


def _kind_of_type(kind: pa.DataType) -> Kind:
    if pa.types.is_temporal(kind):
        return "time"
    return "number" if is_number_type(kind) else "text"
