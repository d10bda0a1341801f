"""A file's mapped columns, read by the cell rules, and the violations found on the way."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import polars as pl

from foundation.tables.cells import RawTable, Reading, null_where
from foundation.tables.columns import column_key
from foundation.tables.ids import read_entity_ids
from foundation.tables.numbers import find_decimal_mark, read_numbers
from foundation.tables.outcomes import read_binary_outcomes, read_classes
from foundation.tables.times import read_times
from foundation.tables.violations import (
    MAX_LISTED_VIOLATIONS,
    UnusableFile,
    Violation,
    column_fault,
    quoted,
    storable,
)

Message = str | Callable[[int], str]


class Table:
    """Each reading method returns `row_count` values, null where a cell is faulty or empty.

    Read every column that is needed and then call `raise_violations`, so that one refusal tells
    all that is wrong. The value at index i belongs to row i + 1.
    """

    def __init__(self, raw: RawTable, decimal_marks: Mapping[str, str | None]) -> None:
        found_marks = {
            key: find_decimal_mark(cells)
            for key, cells in raw.cells.items()
            if cells.dtype == pl.String and key not in decimal_marks
        }
        self.layout = replace(raw.layout, decimal_marks={**decimal_marks, **found_marks})
        self.column_names = raw.column_names
        self.row_count = raw.row_count
        self._cells = raw.cells
        self._flagged: dict[tuple[str | None, str], pl.Series] = {}
        self._first_violations: list[tuple[int, str | None, str, Message]] = []
        self._unreadable_rows = pl.repeat(False, raw.row_count, eager=True)
        for fault, rows in raw.row_faults.items():
            self.flag(rows, column=None, reason=fault.reason, message=fault.message)
            self._unreadable_rows |= rows

    def entity_ids(self, column: str, *, allow_empty: bool = False) -> pl.Series:
        return self._accept(column, read_entity_ids(self._plain(column), allow_empty=allow_empty))

    def times(
        self, column: str, *, timezone: str | None = None, time_format: str | None = None
    ) -> pl.Series:
        cells = self._cells[column_key(column)]
        return self._accept(column, read_times(cells, timezone=timezone, time_format=time_format))

    def numbers(
        self, column: str, *, allow_empty: bool = False, words: Mapping[str, float] | None = None
    ) -> pl.Series:
        reading = read_numbers(
            self._plain(column),
            decimal_mark=self.layout.decimal_marks.get(column_key(column), "."),
            allow_empty=allow_empty,
            words=words,
        )
        return self._accept(column, reading)

    def binary_outcomes(self, column: str, *, positive_value: str | None = None) -> pl.Series:
        cells = self._plain(column)
        reading = read_binary_outcomes(cells, column=column, positive_value=positive_value)
        return self._accept(column, reading)

    def classes(self, column: str) -> pl.Series:
        return self._accept(column, read_classes(self._plain(column)))

    def flag(self, faulty: pl.Series, *, column: str | None, reason: str, message: Message) -> None:
        """Adds a violation for each readable row that is `faulty`, once per column and reason.

        A callable message gets the row number, and is called only for the rows that are listed.
        """
        already_flagged = self._flagged.get((column, reason), False)
        fresh = faulty.fill_null(False) & ~(self._unreadable_rows | already_flagged)
        if fresh.any():
            self._flagged[column, reason] = fresh | already_flagged
            indexes = fresh.arg_true().head(MAX_LISTED_VIOLATIONS)
            self._first_violations += [(index + 1, column, reason, message) for index in indexes]

    def raise_violations(self) -> None:
        if not self._first_violations:
            return
        listed = sorted(self._first_violations, key=lambda entry: entry[0])[:MAX_LISTED_VIOLATIONS]
        violations = [
            Violation(
                row,
                column and storable(column),
                reason,
                storable(message(row) if callable(message) else message),
            )
            for row, column, reason, message in listed
        ]
        count = sum(int(rows.sum()) for rows in self._flagged.values())
        raise UnusableFile("invalid_rows", _summary(violations[0], count), violations, count)

    def _plain(self, column: str) -> pl.Series:
        """The cells of a column that is not to be read as times."""
        cells = self._cells[column_key(column)]
        if cells.dtype.is_temporal():
            raise column_fault(
                column, "unsupported_column_type", "holds dates or times. Map another column."
            )
        return cells

    def _accept(self, column: str, reading: Reading) -> pl.Series:
        faulty = self._unreadable_rows
        for fault, cells in reading.faults.items():
            self.flag(cells & ~faulty, column=column, reason=fault.reason, message=fault.message)
            faulty = faulty | cells.fill_null(False)
        return null_where(faulty, reading.values).alias(storable(column))


def _summary(first: Violation, count: int) -> str:
    place = f"row {first.row:,}" + (f", column {quoted(first.column)}" if first.column else "")
    if count == 1:
        return f"The file has a fault in {place}. {first.message}"
    return f"The file has {count:,} faults, the first in {place}. {first.message}"
