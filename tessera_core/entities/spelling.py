"""When two spellings are one id, when they may be, and when an id says whose it is."""

import re
from collections.abc import Iterable

import polars as pl

from tessera_core.tables.cutting.mentions import EMAIL

_UUID = r"(?i)^\{?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\}?$"
_LEADING_ZEROS = r"(^|[^0-9])0+([0-9])"


def as_series(ids: Iterable[str]) -> pl.Series:
    return pl.Series(list(ids), dtype=pl.String)


def canonical(ids: pl.Series) -> pl.Series:
    """An email address in lower case, and any other id as it is."""
    if not ids.str.contains("@", literal=True).any():
        return ids
    return ids.str.to_lowercase().zip_with(ids.str.contains(EMAIL).fill_null(False), ids)


def likeness(ids: pl.Series) -> pl.Series:
    """What ids have in common that differ only by case, leading zeros or a leading `'`."""
    lower = ids.str.to_lowercase()
    if lower.str.starts_with("'").any():  # How exports keep a spreadsheet from reading a number.
        lower = lower.str.replace("^'(.)", "$1")
    has_zeros = lower.str.contains(_LEADING_ZEROS).any()  # Far quicker to ask than to replace.
    return lower.str.replace_all(_LEADING_ZEROS, "$1$2") if has_zeros else lower


def pieces_of(likeness: str) -> list[str]:
    """Every id that is like it has each of these, in some case."""
    return re.findall(r"[0-9]+[^0-9]*|[^0-9]+", likeness)


def is_global(ids: pl.Series) -> pl.Series:
    """An email address or a UUID is one entity's, whatever column it is in. 42 may be anyone's."""
    return ids.str.contains(f"{EMAIL}|{_UUID}")
