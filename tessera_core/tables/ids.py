"""The entity id rule."""

from collections.abc import Callable, Iterable

import polars as pl

from tessera_core.tables.cells import (
    NULL_MARKERS,
    Fault,
    Parsed,
    as_text,
    null_where,
    without_zero_fraction,
)
from tessera_core.tables.writing import needs_guard

_EMPTY = Fault(
    "empty_entity_id", "The entity id is empty or spells a null. Fill it in or remove the row."
)
_NOT_WHOLE = Fault(
    "invalid_entity_id", "A numeric entity id must be a whole number. Export the column as text."
)
_ROUNDED = Fault(
    "rounded_entity_id",
    "The entity id has lost digits to floating point, as long ids do in a spreadsheet. "
    "Export it again from its source, with the column as text.",
)

_SCIENTIFIC_NOTATION = r"^(?P<first>[0-9])(?:[.,](?P<rest>[0-9]+))?(?P<e>[Ee])\+(?P<power>[0-9]+)$"
# A double keeps this many digits, and R writes as many. C's %g keeps only the fewer.
_DIGITS_KEPT, _FEWEST_DIGITS_KEPT = 15, 6
# How exports keep a spreadsheet from dropping leading zeros.
_FORMULA_WRAPPER = r'^="\s*([^"]*?)\s*"$'
_SIGNIFICAND_BITS: dict[type, int] = {pl.Float16: 11, pl.Float32: 24, pl.Float64: 53}


def read_entity_ids(
    cells: pl.Series,
    *,
    allow_empty: bool = False,
    is_guarded: Callable[[], bool] = lambda: False,
    most_digits: Callable[[], int] = lambda: _DIGITS_KEPT,
) -> Parsed:
    """The callables tell `find_guards` and `find_most_digits` of the column, should that matter."""
    is_float = cells.dtype.is_float()
    reading = _from_floats(cells) if is_float else _from_text(cells, is_guarded, most_digits)
    empty = {} if allow_empty else {_EMPTY: reading.values.is_null()}
    return Parsed(reading.values, reading.faults | empty)


def find_guards(column: Iterable[pl.Series]) -> bool:
    """Whether its ids are guarded as exports guard them. Beside a bare -a, '-a is another id."""
    ids = map(as_text, column)
    return not any((needs_guard(each) & ~each.str.starts_with("'")).any() for each in ids)


def find_most_digits(column: Iterable[pl.Series]) -> int:
    """The length of the longest whole number that is written in full."""
    ids = (without_zero_fraction(as_text(cells)) for cells in column)
    lengths = (each.filter(each.str.contains("^[1-9][0-9]*$")).str.len_bytes() for each in ids)
    return max((each.max() or 0 for each in lengths), default=0)  # type: ignore[return-value]


def _from_text(
    cells: pl.Series, is_guarded: Callable[[], bool], most_digits: Callable[[], int]
) -> Parsed:
    if cells.dtype.is_integer():
        return Parsed(cells.cast(pl.String))
    text = as_text(cells)
    # Only these characters call for more than trimming, and most ids have none.
    if not text.str.contains("[.=+']").any():
        return Parsed(_unless_null(text))
    has_guard = text.str.starts_with("'")
    if has_guard.any() and (has_guard := has_guard & needs_guard(text)).any() and is_guarded():
        text = text.str.slice(1).str.strip_chars().zip_with(has_guard, text)
    if text.str.starts_with('="').any():
        text = text.str.replace(_FORMULA_WRAPPER, "$1")
    ids = _unless_null(without_zero_fraction(text))
    if cells.dtype.is_decimal():
        return Parsed(ids, {_NOT_WHOLE: ids.str.contains(".", literal=True)})
    is_rounded = ids.str.contains(_SCIENTIFIC_NOTATION)
    if is_rounded.any():
        places = is_rounded.arg_true()
        in_full = _in_full(ids.gather(places), most_digits)
        ids = ids.clone().scatter(places, in_full.fill_null(ids.gather(places)))
        is_rounded.scatter(places, in_full.is_null())
    return Parsed(ids, {_ROUNDED: is_rounded})


def _in_full(cells: pl.Series, most_digits: Callable[[], int]) -> pl.Series:
    """The digits of each id in scientific notation, or null where some may have been lost.

    None is lost if all are written, as in 1.23456E+05, or if R left out only zeros. It does that
    where the result is shorter, with a small e, which tells it from a spreadsheet. A program that
    rounds can write the same, but would then have no id about as long in full.
    """
    parts = cells.str.extract_groups(_SCIENTIFIC_NOTATION).struct.unnest()
    digits = parts["first"] + parts["rest"].fill_null("")
    length = parts["power"].cast(pl.Int32, strict=False).clip(upper_bound=99) + 1
    is_whole = (parts["first"] != "0") & (digits.str.strip_chars_end("0").str.len_bytes() <= length)
    may_be_exact = is_whole & (length <= _DIGITS_KEPT)
    is_as_r_writes = (
        (parts["e"] == "e")
        & (parts["power"].str.len_bytes() == 2)
        & ~digits.str.ends_with("0")
        & (cells.str.len_bytes() < length)
    )
    is_long = length > _FEWEST_DIGITS_KEPT
    if (may_be_exact & is_as_r_writes & is_long).any():
        is_as_r_writes &= ~is_long | (length <= most_digits() + 1)
    is_exact = may_be_exact & (is_as_r_writes | (digits.str.len_bytes() >= length))
    in_full = digits.str.pad_end(_DIGITS_KEPT, "0").str.head(length)
    return null_where(~is_exact.fill_null(False), in_full)


def _unless_null(text: pl.Series) -> pl.Series:
    return null_where(text.is_in(NULL_MARKERS), text)


def _from_floats(cells: pl.Series) -> Parsed:
    numbers = cells.cast(pl.Float64).fill_nan(None)
    exact_below = 2.0 ** _SIGNIFICAND_BITS[cells.dtype.base_type()]
    return Parsed(
        numbers.cast(pl.Int64, strict=False).cast(pl.String),
        {
            _NOT_WHOLE: ~numbers.is_finite() | (numbers != numbers.floor()),
            _ROUNDED: numbers.abs() >= exact_below,
        },
    )
