"""Writes the tables that users download."""

from typing import IO

import polars as pl

_STARTS_A_FORMULA = r"^[=+\-@\t\r]"
_NUMBER = r"^[+-][0-9]+(\.[0-9]+)?$"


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


def _as_text(cells: pl.Expr) -> pl.Expr:
    runs = cells.str.contains(_STARTS_A_FORMULA) & ~cells.str.contains(_NUMBER)
    return pl.when(runs).then("'" + cells).otherwise(cells).name.keep()
