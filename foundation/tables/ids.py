"""The entity id rule. It looks at one cell at a time, so no row affects how another is read."""

import polars as pl

from foundation.tables.cells import (
    NULL_MARKERS,
    Fault,
    Reading,
    as_text,
    null_where,
    without_zero_fraction,
)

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

_SCIENTIFIC_NOTATION = r"^[0-9](?:[.,][0-9]+)?[Ee]\+[0-9]+$"
# How exports keep a spreadsheet from dropping leading zeros.
_FORMULA_WRAPPER = r'^="\s*([^"]*?)\s*"$'
_SIGNIFICAND_BITS: dict[type, int] = {pl.Float16: 11, pl.Float32: 24, pl.Float64: 53}


def read_entity_ids(cells: pl.Series, *, allow_empty: bool = False) -> Reading:
    reading = _from_floats(cells) if cells.dtype.is_float() else _from_text(cells)
    empty = {} if allow_empty else {_EMPTY: reading.values.is_null()}
    return Reading(reading.values, reading.faults | empty)


def _from_text(cells: pl.Series) -> Reading:
    if cells.dtype.is_integer():
        return Reading(cells.cast(pl.String))
    text = as_text(cells)
    # Only these characters call for more than trimming, and most ids have none.
    if not text.str.contains("[.=+]").any():
        return Reading(_unless_null(text))
    if text.str.starts_with('="').any():
        text = text.str.replace(_FORMULA_WRAPPER, "$1")
    ids = _unless_null(without_zero_fraction(text))
    if cells.dtype.is_decimal():
        return Reading(ids, {_NOT_WHOLE: ids.str.contains(".", literal=True)})
    return Reading(ids, {_ROUNDED: ids.str.contains(_SCIENTIFIC_NOTATION)})


def _unless_null(text: pl.Series) -> pl.Series:
    return null_where(text.is_in(NULL_MARKERS), text)


def _from_floats(cells: pl.Series) -> Reading:
    numbers = cells.cast(pl.Float64).fill_nan(None)
    exact_below = 2.0 ** _SIGNIFICAND_BITS[cells.dtype.base_type()]
    return Reading(
        numbers.cast(pl.Int64, strict=False).cast(pl.String),
        {
            _NOT_WHOLE: ~numbers.is_finite() | (numbers != numbers.floor()),
            _ROUNDED: numbers.abs() >= exact_below,
        },
    )
