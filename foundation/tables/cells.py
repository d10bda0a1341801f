"""What the file formats hand to the cell rules, and what the rules hand back."""

from collections.abc import Callable
from dataclasses import dataclass, field

import polars as pl

from foundation.tables.layout import Layout

# What programs write for a null. Nobody names a class so, unlike "none" or "NA".
NULL_MARKERS = ("", "\\N", "NULL", "null", "(null)", "NaN", "nan", "<NA>", "#N/A")
_NULL_SPELLINGS = [*map(str.lower, NULL_MARKERS), "na", "n/a", "none", "nat", "-"]

# How exports write the whole numbers of a column that has passed through floating point.
_WHOLE_NUMBER_AS_FLOAT = r"^(?:-?(0)|(-?[1-9][0-9]*))\.0+$"


@dataclass(frozen=True)
class Fault:
    reason: str
    message: str


@dataclass(frozen=True)
class RawTable:
    """The mapped columns by their keys, as the file holds them, and its unreadable rows."""

    layout: Layout
    column_names: list[str]
    row_count: int
    cells: dict[str, pl.Series]
    row_faults: dict[Fault, pl.Series] = field(default_factory=dict)


@dataclass(frozen=True)
class Reading:
    """A column's values, and a mask for each fault. A cell has the first fault that marks it."""

    values: pl.Series
    faults: dict[Fault, pl.Series] = field(default_factory=dict)


def as_text(cells: pl.Series) -> pl.Series:
    """Cells as a CSV file would spell them, trimmed, so that one rule serves both formats."""
    return cells.cast(pl.String).fill_null("").str.strip_chars()


def spells_null(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().is_in(_NULL_SPELLINGS)


def without_zero_fraction(text: pl.Series) -> pl.Series:
    """12.0 becomes 12; all other text stays as it is."""
    if not text.str.contains(".0", literal=True).any():
        return text
    return text.str.replace(_WHOLE_NUMBER_AS_FLOAT, "${1}${2}")


def null_where(mask: pl.Series, values: pl.Series) -> pl.Series:
    return values.set(mask, None) if mask.any() else values


def read_distinct(cells: pl.Series, rule: Callable[[pl.Series], Reading]) -> Reading:
    """Applies a costly rule to the text of each distinct cell once, where cells repeat."""
    text = cells.cast(pl.String).fill_null("")
    if (text.approx_n_unique() or 0) * 2 > len(text):  # type: ignore[operator]
        return rule(as_text(text))
    distinct = text.unique()
    positions = text.cast(pl.Enum(distinct)).to_physical()
    reading = rule(as_text(distinct))
    return Reading(
        reading.values.gather(positions),
        {fault: mask.gather(positions) for fault, mask in reading.faults.items() if mask.any()},
    )
