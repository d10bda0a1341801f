"""Rows that may be no purchases: the terms of a survey of event files, and its wording."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any

from tessera_core.tables.violations import quoted


class Kind(StrEnum):
    STATUS = "status"
    FLAG = "flag"  # such as `is_test`
    DATE = "date"  # such as `cancelled_at` or `decline_reason`, which should be empty
    NEGATIVE = "negative"


class RowStanding(StrEnum):
    """What one cell says of its row."""

    DOUBTFUL = "doubtful"
    DOUBTFUL_IN_OTHER_WORDS = "doubtful_in_other_words"  # Its `word` is only a part of the cell.
    SOUND = "sound"
    ZERO = "zero"
    EMPTY = "empty"
    OTHER = "other"


def in_words(doubt: Mapping[str, Any]) -> str:
    """A doubt's record as a clause: '12 rows whose "Status" is failed or void'."""
    state = {Kind.DATE: "filled in", Kind.NEGATIVE: "negative"}.get(doubt["kind"])
    rows = "1 row" if doubt["n_rows"] == 1 else f"{doubt['n_rows']:,} rows"
    return f"{rows} whose {quoted(doubt['column'])} is {state or ' or '.join(doubt['words'])}"
