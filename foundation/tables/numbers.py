"""The number rule: finite values, with a decimal point or a decimal comma."""

from collections.abc import Mapping
from functools import partial

import polars as pl

from foundation.tables.cells import Fault, Reading, as_text, null_where, read_distinct, spells_null
from foundation.tables.outcomes import comparable, comparable_words
from foundation.tables.violations import UnusableFile

_EMPTY = Fault(
    "empty_number",
    "The number is empty. Fill it in or remove the row; in a score file, the option "
    'missing_scores: "uncovered" leaves such rows out.',
)
_INVALID = Fault(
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

_OTHER_MARK = {".": ",", ",": "."}
_GROUPING_SPACES = " \u00a0\u202f'’"


def find_decimal_mark(text: pl.Series) -> str | None:
    """The mark that a column uses, or None when its cells show both or could be either."""
    if not text.str.contains(r",|\.[0-9]{3}\.").any():
        return "."
    with_point, with_comma = (_parse(as_text(text), mark).is_not_null() for mark in ".,")
    needs_point, needs_comma = (with_point & ~with_comma).any(), (with_comma & ~with_point).any()
    if needs_point == needs_comma:
        return None
    return "." if needs_point else ","


def read_numbers(
    cells: pl.Series,
    *,
    decimal_mark: str | None,
    allow_empty: bool,
    words: Mapping[str, float] | None,
) -> Reading:
    if words:
        reading = read_distinct(cells, partial(_from_words, words=words, decimal_mark=decimal_mark))
    elif cells.dtype == pl.Float64 or cells.dtype.is_integer():
        reading = Reading(cells.cast(pl.Float64).fill_nan(None))
    else:
        # Narrow floats and decimals go by their digits too, so that 0.1 is 0.1 in every format.
        reading = _from_text(as_text(cells), decimal_mark)
    numbers = reading.values
    faults = reading.faults | {_INFINITE: ~numbers.is_finite()}
    if not allow_empty:
        faults[_EMPTY] = numbers.is_null()
    # Zero has one spelling, since fingerprints see the sign of -0.0.
    return Reading(numbers.set(numbers == 0, 0.0), faults)


def _from_text(text: pl.Series, decimal_mark: str | None) -> Reading:
    numbers = text.cast(pl.Float64, strict=False).fill_nan(None)
    if decimal_mark == "." and not numbers.has_nulls():
        return Reading(numbers)
    with_point, with_comma = _parse(text, "."), _parse(text, ",")
    preferred, other = (with_comma, with_point) if decimal_mark == "," else (with_point, with_comma)
    numbers = preferred.fill_null(other)
    # 1,234 and 1.234 are read only as decimals, and only with the column's own mark.
    ambiguous = with_point != with_comma
    if decimal_mark:
        ambiguous &= ~text.str.contains(decimal_mark, literal=True)
    return Reading(
        numbers, {_AMBIGUOUS: ambiguous, _INVALID: numbers.is_null() & ~spells_null(text)}
    )


def _parse(text: pl.Series, mark: str) -> pl.Series:
    """Numbers written with this decimal mark, their thousands grouped or not."""
    separators = _OTHER_MARK[mark] + _GROUPING_SPACES
    text = text.str.replace("−", "-", literal=True)
    is_separated = text.str.contains(f"[{separators}]")
    if is_separated.any():
        groups = "|".join(f"(?:[{separator}][0-9]{{3}})+" for separator in separators)
        is_grouped = text.str.contains(f"^[+-]?[1-9][0-9]{{0,2}}(?:{groups})(?:[{mark}][0-9]*)?$")
        text = null_where(is_separated & ~is_grouped, text).str.replace_all(f"[{separators}]", "")
    return text.str.replace(mark, ".", literal=True).cast(pl.Float64, strict=False).fill_nan(None)


def _from_words(
    text: pl.Series, *, words: Mapping[str, float], decimal_mark: str | None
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
