"""The number rule: finite values, with a decimal point or a decimal comma."""

from collections.abc import Mapping
from functools import partial
from itertools import compress

import polars as pl

from tessera_core.remedies import Remedy
from tessera_core.tables.cells import (
    NULL_MARKERS,
    Fault,
    Parsed,
    null_where,
    read_distinct,
    spells_null,
    without_lone_points,
)
from tessera_core.tables.number_formats import (
    PERCENT,
    POINT_OR_THOUSANDS,
    NumberStyle,
    parse_with_mark,
    undressed,
)
from tessera_core.tables.outcomes import comparable, comparable_words
from tessera_core.tables.violations import UnusableFile

EMPTY_NUMBER = Fault("empty_number", "The number is empty. Fill it in or remove the row.")
INVALID_NUMBER = Fault(
    "invalid_number", "This is not a number, or its unit is not that of the whole column."
)
_UNMAPPED = Fault(
    "invalid_number", "The numbers that were given for words have none for this cell."
)
_INFINITE = Fault("non_finite_number", "The number is not finite. Correct it or remove the row.")
_AMBIGUOUS = Fault(
    "ambiguous_number",
    "The separator in this number could mark either decimals or thousands.",
    (
        Remedy("decimal_mark", "Read a point as its decimal mark: 1,234.5", {"decimal_mark": "."}),
        Remedy("decimal_mark", "Read a comma as its decimal mark: 1.234,5", {"decimal_mark": ","}),
    ),
)


def read_numbers(
    cells: pl.Series,
    style: NumberStyle,
    *,
    allow_empty: bool = True,
    words: Mapping[str, float] | None = None,
) -> Parsed:
    if words:
        reading = read_distinct(cells, partial(_from_words, style=style, words=words))
    elif cells.dtype == pl.Float64 or cells.dtype.is_integer():
        reading = Parsed(cells.cast(pl.Float64).fill_nan(None))
    else:
        # Narrow floats and decimals go by their digits too, so that 0.1 is 0.1 in every format.
        text = cells.cast(pl.String)
        rule = partial(_from_text, style=style)
        reading = _from_plain_text(text, style) or read_distinct(text, rule)
    numbers = reading.values
    faults = reading.faults | {_INFINITE: ~numbers.is_finite()}
    if not allow_empty:
        faults[EMPTY_NUMBER] = numbers.is_null()
    # Zero has one spelling, since fingerprints see the sign of -0.0.
    return Parsed(numbers.set(numbers == 0, 0.0), faults)


def _from_plain_text(text: pl.Series, style: NumberStyle) -> Parsed | None:
    """The quick reading of a column whose every cell is empty or a number as programs write it."""
    numbers = text.cast(pl.Float64, strict=False)
    if not text.filter(numbers.is_null()).is_in(NULL_MARKERS).all():
        return None
    if text.str.contains(POINT_OR_THOUSANDS).any() and style.mark() != ".":
        return None
    # Signed NaNs cast too, but are not spellings of a null.
    if not spells_null(text.filter(numbers.is_nan())).all():
        return None
    return Parsed(numbers.fill_nan(None))


def _from_text(text: pl.Series, style: NumberStyle) -> Parsed:
    digits, units = undressed(text)
    has_unit, is_percent = units != "", units == PERCENT
    if has_unit.any():
        digits = null_where(has_unit & (units != (style.unit() or "")), digits)
    with_point, with_comma = parse_with_mark(digits, "."), parse_with_mark(digits, ",")
    ambiguous = (with_point != with_comma).fill_null(False)
    mark = style.mark() if ambiguous.any() else None
    numbers = with_comma.fill_null(with_point) if mark == "," else with_point.fill_null(with_comma)
    # No price has three decimals after a comma, unless others in its column show that comma.
    is_money = has_unit & ~is_percent
    is_settled = is_money & (digits.str.contains(",") | bool(mark)) | style.is_declared
    # Otherwise 1,234 and 1.234 are read only as decimals, and only with the column's own mark.
    if mark:
        is_settled |= digits.str.contains(mark, literal=True)
    if is_percent.any():
        numbers = _hundredths(numbers).zip_with(is_percent, numbers)
    invalid = numbers.is_null() & ~spells_null(without_lone_points(text))
    return Parsed(numbers, {_AMBIGUOUS: ambiguous & ~is_settled, INVALID_NUMBER: invalid})


def _hundredths(numbers: pl.Series) -> pl.Series:
    """By the exponent, since dividing would round."""
    digits, exponent = numbers.cast(pl.String).str.split_exact("e", 1).struct.unnest()
    lowered = exponent.cast(pl.Int32).fill_null(0) - 2
    return (digits + "e" + lowered.cast(pl.String)).cast(pl.Float64, strict=False)


def _from_words(text: pl.Series, style: NumberStyle, words: Mapping[str, float]) -> Parsed:
    keys = comparable_words(words)
    scores = dict(zip(keys, map(float, words.values()), strict=True))
    if len(scores) < len(set(zip(keys, words.values(), strict=True))):
        firsts = {"score_map": dict(compress(words.items(), keys.is_first_distinct()))}
        raise UnusableFile(
            "ambiguous_score_map",
            "Two spellings of one word were given different numbers.",
            remedies=[Remedy("score_map", "Keep the first number for each word", firsts)],
        )
    numbers = comparable(text).replace_strict(scores, default=None, return_dtype=pl.Float64)
    rest = _from_text(null_where(numbers.is_not_null(), text), style)
    # Where the map recodes numbers, one that it leaves out would be on another scale.
    if not keys.cast(pl.Float64, strict=False).is_finite().any():
        numbers = numbers.fill_null(rest.values)
    unmapped = numbers.is_null() & ~spells_null(without_lone_points(text))
    return Parsed(numbers, {_AMBIGUOUS: rest.faults[_AMBIGUOUS], _UNMAPPED: unmapped})
