"""Numbers under either decimal mark, and which of the two a column uses."""

from collections.abc import Callable, Iterable

import polars as pl

from tessera_core.tables.amounts import CURRENCY, undressed
from tessera_core.tables.cells import as_text, null_where

# Finding a column's mark can take a pass over the file, so a rule asks only if it matters.
MarkFinder = Callable[[], str | None]

# The only plain numbers that a decimal comma reads otherwise.
POINT_OR_THOUSANDS = r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$"

_OTHER_MARK = {".": ",", ",": "."}
_GROUPING_SPACES = " \u00a0\u202f'’"


def casts_doubt_on_point(cells: pl.Series) -> bool:
    """A column uses the point unless a cell has a comma or groups thousands, as money may."""
    return cells.str.contains(rf",|\.[0-9]{{3}}(?:\.|\s*{CURRENCY})|{CURRENCY}.*\.[0-9]{{3}}").any()


def weigh_decimal_marks(column: Iterable[pl.Series]) -> str | None:
    """The mark of a column in doubt, or None when its cells show both or could be either."""
    needs_point = needs_comma = False
    for cells in column:
        text, _ = undressed(as_text(cells.unique()))
        with_point, with_comma = (parse_with_mark(text, mark).is_not_null() for mark in ".,")
        needs_point |= (with_point & ~with_comma).any()
        needs_comma |= (with_comma & ~with_point).any()
    if needs_point == needs_comma:
        return None
    return "." if needs_point else ","


def is_number(text: pl.Series) -> pl.Series:
    text, _ = undressed(text)
    return parse_with_mark(text, ".").is_not_null() | parse_with_mark(text, ",").is_not_null()


def parse_with_mark(text: pl.Series, mark: str) -> pl.Series:
    """Numbers written with this decimal mark, their thousands grouped or not."""
    separators = _OTHER_MARK[mark] + _GROUPING_SPACES
    text = text.str.replace("−", "-", literal=True)
    is_separated = text.str.contains(f"[{separators}]")
    if is_separated.any():
        groups = "|".join(f"(?:[{separator}][0-9]{{3}})+" for separator in separators)
        is_grouped = text.str.contains(f"^[+-]?[1-9][0-9]{{0,2}}(?:{groups})(?:[{mark}][0-9]*)?$")
        text = null_where(is_separated & ~is_grouped, text).str.replace_all(f"[{separators}]", "")
    return text.str.replace(mark, ".", literal=True).cast(pl.Float64, strict=False).fill_nan(None)
