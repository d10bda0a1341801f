"""Writes the tables that users download."""

from collections.abc import Iterable
from itertools import chain
from typing import IO, TypeVar

import polars as pl

# Text that looks guarded already is guarded again, so that no two texts are written alike.
_STARTS_A_FORMULA = r"^'*[=+\-@\t\r]"
_NUMBER = r"^'*[+-][0-9]+(\.[0-9]+)?$"

_Text = TypeVar("_Text", pl.Expr, pl.Series)


def write_table(parts: Iterable[pl.DataFrame], file: IO[bytes], *, file_format: str) -> None:
    """A table in one or more runs of its rows.

    NaN becomes empty. In CSV, text that a spreadsheet would run gets a `'` before it.
    """
    (_write_csv if file_format == "csv" else _write_parquet)(parts, file)


def _write_csv(parts: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    for number, part in enumerate(parts):
        table = _by_position(part).with_columns(_as_text(pl.col(pl.String)))
        if not number:
            header = pl.DataFrame([part.columns], schema=table.columns, orient="row")
            header.select(_as_text(pl.all())).write_csv(file, include_header=False)
        table.write_csv(file, include_header=False, datetime_format="%Y-%m-%dT%H:%M:%S%.fZ")


def _write_parquet(parts: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    import pyarrow.parquet as pq  # Slow to load, and a CSV has no use for it.

    tables = (_by_position(part).to_arrow().rename_columns(part.columns) for part in parts)
    first = next(tables)
    with pq.ParquetWriter(file, first.schema, compression="zstd", data_page_version="1.0") as out:
        for table in filter(len, chain([first], tables)):
            out.write_table(table)


def _by_position(table: pl.DataFrame) -> pl.DataFrame:
    """With numbers for names, since polars takes some names for patterns."""
    numbered = pl.DataFrame([column.alias(str(place)) for place, column in enumerate(table)])
    return numbered.fill_nan(None)


def needs_guard(cells: _Text) -> _Text:
    """Where text needs the `'`, which the id rule takes off again."""
    return cells.str.contains(_STARTS_A_FORMULA) & ~cells.str.contains(_NUMBER)


def _as_text(cells: pl.Expr) -> pl.Expr:
    return pl.when(needs_guard(cells)).then("'" + cells).otherwise(cells).name.keep()
