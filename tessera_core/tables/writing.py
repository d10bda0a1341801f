"""Writes the tables that users download."""

from typing import IO, TypeVar

import polars as pl

# Text that looks guarded already is guarded again, so that no two texts are written alike.
_STARTS_A_FORMULA = r"^'*[=+\-@\t\r]"
_NUMBER = r"^'*[+-][0-9]+(\.[0-9]+)?$"

_Text = TypeVar("_Text", pl.Expr, pl.Series)


def write_table(table: pl.DataFrame, file: IO[bytes], *, file_format: str) -> None:
    """NaN becomes empty. In CSV, text that a spreadsheet would run gets a `'` before it."""
    # By position, since polars takes some names for patterns.
    names = table.columns
    table = pl.DataFrame([column.alias(str(place)) for place, column in enumerate(table)])
    table = table.fill_nan(None)
    if file_format == "csv":
        table = table.with_columns(_as_text(pl.col(pl.String)))
        header = pl.DataFrame([names], schema=table.columns, orient="row").select(
            _as_text(pl.all())
        )
        header.write_csv(file, include_header=False)
        table.write_csv(file, include_header=False, datetime_format="%Y-%m-%dT%H:%M:%S%.fZ")
    else:
        table.columns = names
        table.write_parquet(file)


def needs_guard(cells: _Text) -> _Text:
    """Where text needs the `'`, which the id rule takes off again."""
    return cells.str.contains(_STARTS_A_FORMULA) & ~cells.str.contains(_NUMBER)


def _as_text(cells: pl.Expr) -> pl.Expr:
    return pl.when(needs_guard(cells)).then("'" + cells).otherwise(cells).name.keep()
