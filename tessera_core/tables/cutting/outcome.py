"""What a cut did to a file, and why someone may have to look at it."""

from dataclasses import dataclass, field
from typing import Literal

import polars as pl

NAMED_BY_OTHER_ROWS = "named_by_other_rows"
ID_IN_RAGGED_ROW = "id_in_ragged_row"
ID_IN_HEADER = "id_in_header"
ID_IN_METADATA = "id_in_metadata"
UNFAITHFUL_REWRITE = "unfaithful_rewrite"
UNREADABLE_FILE = "unreadable_file"
UNSEARCHABLE_FILE = "unsearchable_file"

# The readers of a dozen formats share no narrower base, and a Rust panic is not an Exception.
FAILURES = (Exception, pl.exceptions.PanicException)


@dataclass(frozen=True)
class CutResult:
    """`data` is the new file, if there is one. `rows_kept` are the entities' own rows that stay."""

    outcome: Literal["rewritten", "untouched", "kept"]
    data: bytes | None = field(default=None, repr=False)
    rows_removed: int = 0
    rows_kept: int = 0
    other_rows_naming_entity: int = 0
    reason: str | None = None  # Why it needs review, if it does.


def finished(
    data: bytes | None = None, rows: int = 0, other_rows: int = 0, reason: str | None = None
) -> CutResult:
    """No row of the entities is left: in the new `data`, or without it in the file as it is."""
    reason = reason or (NAMED_BY_OTHER_ROWS if other_rows else None)
    outcome: Literal["rewritten", "untouched"] = "untouched" if data is None else "rewritten"
    return CutResult(outcome, data, rows, 0, other_rows, reason)


def kept(reason: str, rows: int = 0, other_rows: int = 0) -> CutResult:
    return CutResult("kept", None, 0, rows, other_rows, reason)
