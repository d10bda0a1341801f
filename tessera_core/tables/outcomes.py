"""The rules for outcomes that are not quantities: yes or no, and classes."""

from collections.abc import Iterable
from functools import partial

import polars as pl

from tessera_core.tables.cells import (
    NULL_MARKERS,
    Fault,
    Parsed,
    as_text,
    null_where,
    read_distinct,
    spells_null,
    without_zero_fraction,
)
from tessera_core.tables.violations import storable

INVALID_OUTCOME = Fault(
    "invalid_outcome",
    "This is not 1/0, true/false, t/f, yes/no or y/n, and no positive outcome was named.",
)
_AMBIGUOUS = Fault(
    "ambiguous_outcome",
    "This cell could mean an unknown outcome or a negative one. "
    "Leave unknown outcomes empty, and give negative ones another name.",
)

_SPREADSHEET_ERROR = r"^#[A-Z/0]+[!?]$"
_OUTCOMES = {
    **dict.fromkeys(["1", "t", "yes", "y"], 1.0),
    **dict.fromkeys(["0", "f", "no", "n"], 0.0),
}
# In German, French, Spanish, Portuguese, Italian and Dutch.
_SPREADSHEET_BOOLEANS = {
    **dict.fromkeys(["wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"], 1.0),
    **dict.fromkeys(["falsch", "faux", "falso", "onwaar"], 0.0),
}


def comparable(text: pl.Series) -> pl.Series:
    """One spelling for cells that differ only in case, or as 1, 1.0 and true do."""
    folded = text.str.to_lowercase().str.replace(r"^([01]),00?$", "$1")
    return without_zero_fraction(folded).replace({"true": "1", "false": "0"})


def comparable_words(words: Iterable[str]) -> pl.Series:
    return comparable(as_text(pl.Series([storable(word) for word in words])))


def read_binary_outcomes(cells: pl.Series, *, positive: str | None) -> Parsed:
    """`positive` is spelled as `comparable` does."""
    if positive is None:
        return read_distinct(cells, _from_yes_or_no)
    return read_distinct(cells, partial(_from_positive_value, positive=positive))


def read_classes(cells: pl.Series) -> Parsed:
    return read_distinct(cells, _from_class_names)


def _from_yes_or_no(text: pl.Series) -> Parsed:
    words = _OUTCOMES | _SPREADSHEET_BOOLEANS
    outcomes = comparable(text).replace_strict(words, default=None, return_dtype=pl.Float64)
    return Parsed(outcomes, {INVALID_OUTCOME: outcomes.is_null() & ~spells_null(text)})


def _from_positive_value(text: pl.Series, *, positive: str) -> Parsed:
    names = null_where(text.is_in(NULL_MARKERS), comparable(text))
    is_positive = names == positive
    unknown = spells_null(text) | text.str.contains(_SPREADSHEET_ERROR)
    if positive not in _OUTCOMES:
        unknown &= names != "none"  # Among named outcomes, it is usually one of them.
    return Parsed(is_positive.cast(pl.Float64), {_AMBIGUOUS: unknown & ~is_positive})


def _from_class_names(text: pl.Series) -> Parsed:
    # Each tool has its own case for booleans, and Parquet has none.
    is_boolean = text.str.contains("^(?i:true|false)$")
    names = text.str.to_lowercase().zip_with(is_boolean, without_zero_fraction(text))
    return Parsed(null_where(text.is_in(NULL_MARKERS), names))
