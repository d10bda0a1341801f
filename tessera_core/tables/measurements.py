"""The rule for a column of results whose type nobody declares: verdicts, or else numbers."""

from functools import partial

import polars as pl

from tessera_core.tables.cells import Fault, Reading, read_distinct
from tessera_core.tables.decimal_marks import MarkFinder
from tessera_core.tables.numbers import INVALID_NUMBER, read_numbers

_VERDICTS = {
    **dict.fromkeys(["true", "t", "yes", "y", "pass", "passed", "correct"], "1"),
    **dict.fromkeys(["false", "f", "no", "n", "fail", "failed", "incorrect"], "0"),
}
_LONGEST_BYTES = 400  # of a double written out in full
_FIRST_ROWS = 100
_NEITHER = Fault(
    "invalid_number",
    "This is neither a number nor true/false, yes/no or pass/fail. Remove any unit, "
    "and leave a missing result empty.",
)


def read_measurements(cells: pl.Series, *, decimal_mark: MarkFinder) -> Reading:
    """Numbers, with a pass as 1 and a fail as 0."""
    numbers = partial(read_numbers, decimal_mark=decimal_mark, allow_empty=True, words=None)
    if cells.dtype == pl.Boolean:
        return Reading(cells.cast(pl.Float64))
    if cells.dtype != pl.String:
        return numbers(cells)
    # Prompts and answers are costly to try as numbers, and their length gives them away.
    if (is_prose := cells.str.len_bytes() > _LONGEST_BYTES).any():
        return Reading(cells, {_NEITHER: is_prose})
    # So do their first rows, and only the first fault is ever shown.
    if len(cells) > _FIRST_ROWS:
        first = read_measurements(cells.head(_FIRST_ROWS), decimal_mark=decimal_mark).faults
        if _NEITHER in first and first[_NEITHER].any():
            rest = len(cells) - _FIRST_ROWS
            faults = {fault: rows.extend_constant(False, rest) for fault, rows in first.items()}
            return Reading(cells, faults)
    reading = read_distinct(cells, lambda text: numbers(text.str.to_lowercase().replace(_VERDICTS)))
    return Reading(
        reading.values,
        {
            _NEITHER if fault is INVALID_NUMBER else fault: mask
            for fault, mask in reading.faults.items()
        },
    )
