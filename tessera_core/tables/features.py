"""The rule for feature columns, whose type nobody declares: numbers, or else categories."""

from collections.abc import Callable, Iterable
from functools import partial

import polars as pl

from tessera_core.tables.amounts import undressed
from tessera_core.tables.cells import Fault, Reading, as_text, read_distinct, spells_null
from tessera_core.tables.decimal_marks import MarkFinder, is_number
from tessera_core.tables.numbers import INVALID_NUMBER, read_numbers
from tessera_core.tables.time_patterns import LOOKS_LIKE_A_TIME

NUMBERS, CATEGORIES = "numbers", "categories"

_NOT_A_NUMBER = Fault(
    "invalid_number",
    "Most cells of this feature column are numbers, and this one is not. Correct it or empty it.",
)


def find_feature_kind(column: Iterable[pl.Series], has_amounts: Callable[[], bool]) -> str:
    """The kind of a text column, given in parts. `has_amounts` says whether $3 is a number."""
    numbers = others = 0
    for cells in column:
        distinct, counts = cells.alias("cell").value_counts().get_columns()
        text = _booleans_as_digits(as_text(distinct))
        is_numeric = is_number(text)
        is_amount = undressed(text)[0] != text
        if is_amount.any() and not has_amounts():
            is_numeric &= ~is_amount
        numbers += int(counts.filter(is_numeric).sum())
        others += int(counts.filter(~is_numeric & ~spells_null(text)).sum())
    return NUMBERS if numbers > others or not others else CATEGORIES


def read_numeric_feature(cells: pl.Series, *, decimal_mark: MarkFinder) -> Reading:
    rule = partial(read_numbers, decimal_mark=decimal_mark, allow_empty=True, words=None)
    if cells.dtype.is_numeric():
        return rule(cells)
    reading = read_distinct(cells, lambda text: rule(_booleans_as_digits(text)))
    faults = reading.faults.items()
    return Reading(
        reading.values,
        {_NOT_A_NUMBER if fault is INVALID_NUMBER else fault: mask for fault, mask in faults},
    )


def holds_times(cells: pl.Series) -> bool:
    if cells.dtype.is_temporal():
        return cells.count() > 0
    return as_text(cells.unique()).str.contains(LOOKS_LIKE_A_TIME).any()


def _booleans_as_digits(text: pl.Series) -> pl.Series:
    return text.str.replace("^(?i:true)$", "1").str.replace("^(?i:false)$", "0")
