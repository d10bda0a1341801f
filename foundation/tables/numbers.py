"""The number rule: finite values, with a decimal point or a decimal comma."""

from collections.abc import Mapping
from functools import partial

import polars as pl

from foundation.tables.cells import NULL_MARKERS, Fault, Reading, read_distinct, spells_null
from foundation.tables.decimal_marks import POINT_OR_THOUSANDS, MarkFinder, parse_with_mark
from foundation.tables.outcomes import comparable, comparable_words
from foundation.tables.violations import UnusableFile

_EMPTY = Fault(
    "empty_number",
    "The number is empty. Fill it in or remove the row; in a score file, the option "
    'missing_scores: "uncovered" leaves such rows out.',
)
INVALID_NUMBER = Fault(
    "invalid_number",
    "This is not a number. Remove any unit, currency or percent sign; in a score file, "
    "the option score_map turns words into numbers.",
)
_UNMAPPED = Fault("invalid_number", "The option score_map has no entry for this cell. Add one.")
_INFINITE = Fault("non_finite_number", "The number is not finite. Correct it or remove the row.")
_AMBIGUOUS = Fault(
    "ambiguous_number",
    "The separator in this number could mark either decimals or thousands. "
    "Export numbers with a decimal point and no thousands separators.",
)


def read_numbers(
    cells: pl.Series,
    *,
    decimal_mark: MarkFinder,
    allow_empty: bool,
    words: Mapping[str, float] | None,
) -> Reading:
    if words:
        reading = read_distinct(cells, partial(_from_words, words=words, decimal_mark=decimal_mark))
    elif cells.dtype == pl.Float64 or cells.dtype.is_integer():
        reading = Reading(cells.cast(pl.Float64).fill_nan(None))
    else:
        # Narrow floats and decimals go by their digits too, so that 0.1 is 0.1 in every format.
        text = cells.cast(pl.String)
        reading = _from_plain_text(text, decimal_mark) or read_distinct(
            text, partial(_from_text, decimal_mark=decimal_mark)
        )
    numbers = reading.values
    faults = reading.faults | {_INFINITE: ~numbers.is_finite()}
    if not allow_empty:
        faults[_EMPTY] = numbers.is_null()
    # Zero has one spelling, since fingerprints see the sign of -0.0.
    return Reading(numbers.set(numbers == 0, 0.0), faults)


def _from_plain_text(text: pl.Series, decimal_mark: MarkFinder) -> Reading | None:
    """The quick reading of a column whose every cell is empty or a number as programs write it."""
    numbers = text.cast(pl.Float64, strict=False)
    if not text.filter(numbers.is_null()).is_in(NULL_MARKERS).all():
        return None
    if text.str.contains(POINT_OR_THOUSANDS).any() and decimal_mark() != ".":
        return None
    # Signed NaNs cast too, but are not spellings of a null.
    if not spells_null(text.filter(numbers.is_nan())).all():
        return None
    return Reading(numbers.fill_nan(None))


def _from_text(text: pl.Series, decimal_mark: MarkFinder) -> Reading:
    with_point, with_comma = parse_with_mark(text, "."), parse_with_mark(text, ",")
    ambiguous = with_point != with_comma
    mark = decimal_mark() if ambiguous.any() else None
    preferred, other = (with_comma, with_point) if mark == "," else (with_point, with_comma)
    numbers = preferred.fill_null(other)
    # 1,234 and 1.234 are read only as decimals, and only with the column's own mark.
    if mark:
        ambiguous &= ~text.str.contains(mark, literal=True)
    return Reading(
        numbers, {_AMBIGUOUS: ambiguous, INVALID_NUMBER: numbers.is_null() & ~spells_null(text)}
    )


def _from_words(
    text: pl.Series, *, words: Mapping[str, float], decimal_mark: MarkFinder
) -> Reading:
    keys = comparable_words(words)
    scores = dict(zip(keys, map(float, words.values()), strict=True))
    if len(scores) < len(set(zip(keys, words.values(), strict=True))):
        raise UnusableFile(
            "ambiguous_score_map",
            "The option score_map gives different numbers to two spellings of one word. Keep one.",
        )
    mapped = comparable(text).replace_strict(scores, default=None, return_dtype=pl.Float64)
    # Where the map recodes numbers, one that it leaves out would be on another scale.
    if keys.cast(pl.Float64, strict=False).is_finite().any():
        numbers, faults = mapped, {}
    else:
        plain = _from_text(text, decimal_mark)
        numbers = mapped.fill_null(plain.values)
        faults = {fault: mask for fault, mask in plain.faults.items() if fault is _AMBIGUOUS}
    return Reading(numbers, faults | {_UNMAPPED: numbers.is_null() & ~spells_null(text)})
