"""From a file's bytes to a Table, or to one for each part of its rows."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import polars as pl

from tessera_core.remedies import Remedy
from tessera_core.tables.cells import RawRows, TableFile
from tessera_core.tables.columns import column_key
from tessera_core.tables.csv_file import CsvFile
from tessera_core.tables.layout import Layout, Limits
from tessera_core.tables.signatures import check_signature
from tessera_core.tables.table import Table
from tessera_core.tables.violations import (
    UnusableFile,
    Violation,
    invalid_rows,
    worth_listing,
)
from tessera_core.tables.whole_columns import WholeColumns

__all__ = [
    "Table",
    "first_part",
    "peek",
    "read_every_column",
    "read_in_parts",
    "read_table",
    "settle_ahead",
    "whole_columns",
]

ROWS_PER_PART = 1 << 21
_ROWS_LOOKED_AT = 1000


def read_table(
    data: bytes,
    *,
    file_format: str,
    columns: Sequence[str],
    limits: Limits,
    layout: Layout | None = None,
) -> Table:
    """Reads the mapped `columns` of a "csv", "parquet" or "jsonl" file, or raises UnusableFile.

    With the `layout` of an earlier reading, nothing that it records is detected again.
    """
    return _whole(_open(data, file_format, columns, limits, layout), columns, limits, layout)


def read_every_column(
    data: bytes, *, file_format: str, required: Sequence[str], limits: Limits
) -> tuple[Table, list[str]]:
    """The table, and the columns read: all that have a name, but for Parquet's nested ones."""
    file = _open(data, file_format, required, limits, None)
    names = [name for name in file.readable_names if name]
    file.map([*required, *names])
    return _whole(file, [*required, *names], limits, None), names


def first_part(
    data: bytes, columns: Sequence[str], *, file_format: str, limits: Limits, rows: int
) -> Table:
    """Its cells read as they would among all the rows. Raises UnusableFile."""
    file = _open(data, file_format, columns, limits, None)
    if (first := next(file.parts(_keys(columns), rows), None)) is None:
        raise _no_rows()
    whole = WholeColumns(file.layout, None, partial(_column, file, rows))
    return Table(first, file.column_names, whole)


def peek(
    data: bytes,
    *,
    file_format: str,
    columns: Sequence[str],
    limits: Limits,
    layout: Layout | None,
    rows: int,
) -> tuple[Table | None, list[str]]:
    """The first rows, if any, of each plain column whose name is its own, and those names."""
    file = _open(data, file_format, columns, limits, layout)
    first, names = _first_of_all(file, columns, rows)
    if first is None:
        return None, names
    whole = WholeColumns(file.layout, layout, lambda key: [first.cells[key]])
    return Table(first, file.column_names, whole), names


def _first_of_all(
    file: TableFile, columns: Sequence[str], rows: int
) -> tuple[RawRows | None, list[str]]:
    uses = Counter(map(column_key, file.column_names))
    names = [name for name in file.readable_names if name and uses[column_key(name)] == 1]
    file.map([*columns, *names])
    return next(file.parts(_keys(names), rows), None), names


def _whole(file: TableFile, columns: Sequence[str], limits: Limits, layout: Layout | None) -> Table:
    # Asking for a row too many reads to the end, where a file can still prove damaged.
    rows = next(file.parts(_keys(columns), limits.max_rows + 1), None)
    if rows is None:
        raise _no_rows()
    whole = WholeColumns(file.layout, layout, lambda key: [rows.cells[key]])
    return Table(rows, file.column_names, whole)


def read_in_parts(
    data: bytes,
    *,
    file_format: str,
    columns: Sequence[str],
    limits: Limits,
    consume: Callable[[Table], None],
    layout: Layout | None = None,
    rows_per_part: int = ROWS_PER_PART,
) -> Layout:
    """Hands `consume` each run of rows in order, with the values that `read_table` would give.

    The violations of all the parts are raised together at the end, so whatever `consume` keeps is
    good only once this returns. The layout has the marks of the columns that were read as numbers.
    """
    if rows_per_part < 1:
        raise ValueError("A part has at least one row.")
    file = _open(data, file_format, columns, limits, layout)
    whole = WholeColumns(file.layout, layout, partial(_column, file, rows_per_part))
    remedies: list[Remedy] = []
    violations: list[Violation] = []
    row_count = violation_count = 0
    for rows in file.parts(_keys(columns), rows_per_part):
        table = Table(rows, file.column_names, whole, first_row=row_count + 1)
        consume(table)
        row_count += rows.row_count
        violation_count += table.violation_count()
        violations = worth_listing(violations + table.first_violations(), lambda each: each.kind)
        remedies += table.remedies
    if not row_count:
        raise _no_rows()
    if violations:
        raise invalid_rows(violations, violation_count, remedies)
    whole.settle_noted_marks(row_count)
    return whole.layout()


def whole_columns(
    data: bytes, *, file_format: str, columns: Sequence[str], limits: Limits, layout: Layout | None
) -> WholeColumns:
    """What these columns tell as wholes. None is read until it is asked about."""
    file = _open(data, file_format, columns, limits, layout)
    return WholeColumns(file.layout, layout, partial(_column, file, ROWS_PER_PART))


def settle_ahead(data: bytes, *, file_format: str, limits: Limits, layout: Layout) -> Layout:
    """Adds what the other columns need to a layout, for they may be mapped after rows have gone."""
    file = _open(data, file_format, [], limits, layout)
    whole = WholeColumns(file.layout, layout, partial(_column, file, ROWS_PER_PART))
    # A column that cannot be read is refused when it is mapped, and not before.
    with suppress(UnusableFile):
        first, _ = _first_of_all(file, [], _ROWS_LOOKED_AT)
        for key, cells in first.cells.items() if first else ():
            if cells.dtype in (pl.String, pl.Binary):
                whole.settle_ahead(key, cells)
    return whole.layout()


def _column(file: TableFile, rows_per_part: int, key: str) -> Iterator[pl.Series]:
    return (rows.cells[key] for rows in file.parts([key], rows_per_part))


def _open(
    data: bytes, file_format: str, columns: Sequence[str], limits: Limits, layout: Layout | None
) -> TableFile:
    check_signature(data, file_format)
    # Each format's library loads only for a file that needs it.
    if file_format == "parquet":
        from tessera_core.tables.parquet_file import ParquetFile

        return ParquetFile(data, columns, limits)
    if file_format == "jsonl":
        from tessera_core.tables.jsonl_file import JsonLinesFile

        return JsonLinesFile(data, columns, limits)
    return CsvFile(data, columns, limits, layout)


def _keys(columns: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(map(column_key, columns)))


def _no_rows() -> UnusableFile:
    return UnusableFile(
        "no_rows", "The file has column names but no rows. Check the export's filters."
    )
