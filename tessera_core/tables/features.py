"""The rules for columns whose type nobody declares: features, and the results of cases."""

from collections.abc import Callable, Iterable

import numpy as np
import polars as pl

from tessera_core.tables.cells import Fault, Parsed, as_text, read_distinct, spells_null
from tessera_core.tables.number_formats import NumberStyle, is_number, undressed
from tessera_core.tables.numbers import INVALID_NUMBER, read_numbers
from tessera_core.tables.time_patterns import LOOKS_LIKE_A_TIME

NUMBERS, CATEGORIES = "numbers", "categories"

_NOT_A_NUMBER = Fault(
    "invalid_number",
    "Most cells of this feature column are numbers, and this one is not. Correct it or empty it.",
)

_VERDICTS = {
    **dict.fromkeys(["true", "t", "yes", "y", "pass", "passed", "correct"], "1"),
    **dict.fromkeys(["false", "f", "no", "n", "fail", "failed", "incorrect"], "0"),
}
_LONGEST_BYTES = 400  # of a double written out in full
_FIRST_ROWS = 100
_NEITHER = Fault(
    "invalid_number",
    "This is neither a number nor true/false, yes/no or pass/fail. Remove any unit, "
    "and leave a missing result empty.",
)


def find_feature_kind(column: Iterable[pl.Series], has_amounts: Callable[[], bool]) -> str:
    """The kind of a text column, given in parts. `has_amounts` says whether $3 is a number."""
    numbers = others = 0
    for cells in column:
        if (plain := _as_plain_numbers(cells)) is not None:
            numbers += plain.count()
            continue
        distinct, counts = cells.alias("cell").value_counts().get_columns()
        text = _booleans_as_digits(as_text(distinct))
        is_numeric = is_number(text)
        is_amount = undressed(text)[0] != text
        if is_amount.any() and not has_amounts():
            is_numeric &= ~is_amount
        numbers += int(counts.filter(is_numeric).sum())
        others += int(counts.filter(~is_numeric & ~spells_null(text)).sum())
    return NUMBERS if numbers > others or not others else CATEGORIES


def read_numeric_feature(cells: pl.Series, style: NumberStyle) -> Parsed:
    if cells.dtype.is_numeric():
        return read_numbers(cells, style)
    plain = _as_plain_numbers(cells)
    if plain is not None and style.mark() == ".":
        return Parsed(plain)
    return _read_with_words(cells, style, _booleans_as_digits, _NOT_A_NUMBER)


def _as_plain_numbers(cells: pl.Series) -> pl.Series | None:
    """If each cell is empty, or a finite number as programs write it. Wide tables have hundreds."""
    if cells.dtype != pl.String:
        return None
    # Zero has one spelling, since fingerprints see the sign of -0.0.
    numbers = cells.cast(pl.Float64, strict=False).to_numpy() + 0.0
    count = np.isfinite(numbers).sum()
    is_plain = count == len(cells) or count == (cells != "").sum()
    return pl.Series(numbers, nan_to_null=True) if is_plain else None


def holds_times(cells: pl.Series) -> bool:
    if cells.dtype.is_temporal():
        return cells.count() > 0
    return as_text(cells.unique()).str.contains(LOOKS_LIKE_A_TIME).any()


def _booleans_as_digits(text: pl.Series) -> pl.Series:
    return text.str.replace("^(?i:true)$", "1").str.replace("^(?i:false)$", "0")


def _verdicts_as_digits(text: pl.Series) -> pl.Series:
    return text.str.to_lowercase().replace_strict(_VERDICTS, default=text, return_dtype=pl.String)


def read_measurements(cells: pl.Series, style: NumberStyle) -> Parsed:
    """Numbers, with a pass as 1 and a fail as 0."""
    if cells.dtype == pl.Boolean:
        return Parsed(cells.cast(pl.Float64))
    if cells.dtype != pl.String:
        return read_numbers(cells, style)
    # Prompts and answers are costly to try as numbers, and their length gives them away.
    if (is_prose := cells.str.len_bytes() > _LONGEST_BYTES).any():
        return Parsed(cells, {_NEITHER: is_prose})
    # So do their first rows, and only the first fault is ever shown.
    if len(cells) > _FIRST_ROWS:
        first = read_measurements(cells.head(_FIRST_ROWS), style).faults
        if _NEITHER in first and first[_NEITHER].any():
            rest = len(cells) - _FIRST_ROWS
            faults = {fault: rows.extend_constant(False, rest) for fault, rows in first.items()}
            return Parsed(cells, faults)
    return _read_with_words(cells, style, _verdicts_as_digits, _NEITHER)


def _read_with_words(
    cells: pl.Series, style: NumberStyle, as_digits: Callable[[pl.Series], pl.Series], other: Fault
) -> Parsed:
    """`other` is the fault of a cell that is neither a number nor one of the words."""
    reading = read_distinct(cells, lambda text: read_numbers(as_digits(text), style))
    faults = reading.faults.items()
    return Parsed(
        reading.values, {other if each is INVALID_NUMBER else each: mask for each, mask in faults}
    )
