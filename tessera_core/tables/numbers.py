"""The number rule: finite values, with a decimal point or a decimal comma."""

from collections.abc import Callable, Mapping
from functools import partial

import polars as pl

from tessera_core.remedies import Remedy
from tessera_core.tables.cells import (
    NULL_MARKERS,
    Fault,
    Parsed,
    as_text,
    null_where,
    read_distinct,
    spells_null,
)
from tessera_core.tables.number_formats import (
    PERCENT,
    POINT_OR_THOUSANDS,
    MarkFinder,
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
    *,
    decimal_mark: MarkFinder,
    allow_empty: bool,
    words: Mapping[str, float] | None,
) -> Parsed:
    if words:
        reading = read_distinct(cells, partial(_from_words, words=words, decimal_mark=decimal_mark))
    elif cells.dtype == pl.Float64 or cells.dtype.is_integer():
        reading = Parsed(cells.cast(pl.Float64).fill_nan(None))
    else:
        # Narrow floats and decimals go by their digits too, so that 0.1 is 0.1 in every format.
        text = cells.cast(pl.String)
        reading = _from_plain_text(text, decimal_mark) or read_distinct(
            text, partial(_from_text, decimal_mark=decimal_mark)
        )
    numbers = reading.values
    faults = reading.faults | {_INFINITE: ~numbers.is_finite()}
    if not allow_empty:
        faults[EMPTY_NUMBER] = numbers.is_null()
    # Zero has one spelling, since fingerprints see the sign of -0.0.
    return Parsed(numbers.set(numbers == 0, 0.0), faults)


def respelled(
    cells: pl.Series,
    *,
    decimal_mark: MarkFinder,
    is_declared: bool,
    unit: Callable[[], str | None],
) -> Parsed:
    """The plain spelling of each amount, and of each number that a declared mark settles."""
    text = as_text(cells)
    digits, units = undressed(text)
    has_unit = units != ""
    if has_unit.any():
        is_foreign = has_unit & (units != (unit() or ""))
        digits = null_where(is_foreign, digits)
    with_point, with_comma = parse_with_mark(digits, "."), parse_with_mark(digits, ",")
    numbers = with_point.fill_null(with_comma)
    ambiguous = (with_point != with_comma).fill_null(False)
    if ambiguous.any():
        mark = decimal_mark()
        is_money = has_unit & (units != PERCENT)
        # No price has three decimals after a comma, unless others in its column show that comma.
        is_settled = is_money & (digits.str.contains(",") | bool(mark)) | is_declared
        if mark:
            is_settled |= digits.str.contains(mark, literal=True)
        if mark == ",":
            numbers = with_comma.fill_null(with_point)
        ambiguous &= ~is_settled
    # With its exponent a number has one reading, and a percentage is moved without rounding.
    parts = numbers.cast(pl.String).str.split_exact("e", 1).struct.unnest()
    exponent = parts[:, 1].cast(pl.Int32).fill_null(0) - 2 * (units == PERCENT).cast(pl.Int32)
    plain = null_where(~numbers.is_finite().fill_null(False), parts[:, 0])
    plain += "e" + exponent.cast(pl.String)
    return Parsed(null_where(ambiguous, plain).fill_null(text), {_AMBIGUOUS: ambiguous})


def _first_spellings(keys: pl.Series, words: Mapping[str, float]) -> list[str]:
    return [
        word for word, is_first in zip(words, keys.is_first_distinct(), strict=True) if is_first
    ]


def _from_plain_text(text: pl.Series, decimal_mark: MarkFinder) -> Parsed | None:
    """The quick reading of a column whose every cell is empty or a number as programs write it."""
    numbers = text.cast(pl.Float64, strict=False)
    if not text.filter(numbers.is_null()).is_in(NULL_MARKERS).all():
        return None
    if text.str.contains(POINT_OR_THOUSANDS).any() and decimal_mark() != ".":
        return None
    # Signed NaNs cast too, but are not spellings of a null.
    if not spells_null(text.filter(numbers.is_nan())).all():
        return None
    return Parsed(numbers.fill_nan(None))


def _from_text(text: pl.Series, decimal_mark: MarkFinder) -> Parsed:
    with_point, with_comma = parse_with_mark(text, "."), parse_with_mark(text, ",")
    ambiguous = with_point != with_comma
    mark = decimal_mark() if ambiguous.any() else None
    preferred, other = (with_comma, with_point) if mark == "," else (with_point, with_comma)
    numbers = preferred.fill_null(other)
    # 1,234 and 1.234 are read only as decimals, and only with the column's own mark.
    if mark:
        ambiguous &= ~text.str.contains(mark, literal=True)
    return Parsed(
        numbers, {_AMBIGUOUS: ambiguous, INVALID_NUMBER: numbers.is_null() & ~spells_null(text)}
    )


def _from_words(text: pl.Series, *, words: Mapping[str, float], decimal_mark: MarkFinder) -> Parsed:
    keys = comparable_words(words)
    scores = dict(zip(keys, map(float, words.values()), strict=True))
    if len(scores) < len(set(zip(keys, words.values(), strict=True))):
        raise UnusableFile(
            "ambiguous_score_map",
            "Two spellings of one word were given different numbers.",
            remedies=[
                Remedy(
                    "score_map",
                    "Keep the first number for each word",
                    {"score_map": {word: words[word] for word in _first_spellings(keys, words)}},
                )
            ],
        )
    mapped = comparable(text).replace_strict(scores, default=None, return_dtype=pl.Float64)
    # Where the map recodes numbers, one that it leaves out would be on another scale.
    if keys.cast(pl.Float64, strict=False).is_finite().any():
        numbers, faults = mapped, {}
    else:
        plain = _from_text(text, decimal_mark)
        numbers = mapped.fill_null(plain.values)
        faults = {fault: mask for fault, mask in plain.faults.items() if fault is _AMBIGUOUS}
    return Parsed(numbers, faults | {_UNMAPPED: numbers.is_null() & ~spells_null(text)})
