"""A file's mapped columns, read by the cell rules, and the violations found on the way."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial

import polars as pl

from tessera_core.remedies import Remedy
from tessera_core.tables.cells import (
    Fault,
    Parsed,
    RawRows,
    as_text,
    decoded,
    null_where,
    spells_null,
    without_lone_points,
)
from tessera_core.tables.columns import column_key
from tessera_core.tables.features import (
    CATEGORIES,
    holds_times,
    read_measurements,
    read_numeric_feature,
)
from tessera_core.tables.ids import read_entity_ids
from tessera_core.tables.layout import Layout
from tessera_core.tables.number_formats import PLAIN_STYLE, NumberStyle
from tessera_core.tables.numbers import EMPTY_NUMBER, INVALID_NUMBER, read_numbers
from tessera_core.tables.outcomes import (
    INVALID_OUTCOME,
    comparable_words,
    read_binary_outcomes,
    read_classes,
)
from tessera_core.tables.times import TimeRule, read_times
from tessera_core.tables.violations import (
    MAX_LISTED_VIOLATIONS,
    Violation,
    column_fault,
    invalid_rows,
    storable,
    unsupported_type,
    worth_listing,
)
from tessera_core.tables.whole_columns import WholeColumns
from tessera_core.tables.word_remedies import LEAVING_UNCOVERED, positive_values, score_maps

Message = str | Callable[[int], str]

_TOTALS = (
    *("total", "totals", "grand total", "subtotal", "sum", "average", "mean"),
    *("summe", "gesamt", "ergebnis", "gesamtergebnis", "total général", "total general"),
    *("totale", "totaal"),
)


class Table:
    """Each reading method returns `row_count` values, null where a cell is faulty or empty.

    Read every column that is needed and then call `raise_violations`, so that one refusal tells
    all that is wrong. The value at index i belongs to row `first_row` + i of the file.
    """

    def __init__(
        self, rows: RawRows, column_names: list[str], whole: WholeColumns, first_row: int = 1
    ) -> None:
        self.column_names = [name.strip() for name in column_names]
        self.first_row = first_row
        self.row_count = rows.row_count
        self.remedies: list[Remedy] = []
        self.decimal_mark: str | None = None  # the user's, which settles numbers such as 1,234
        self._cells = rows.cells
        self._whole = whole
        self._flagged: dict[tuple[str | None, str], pl.Series] = {}
        self._first_violations: list[tuple[int, str | None, str, Message]] = []
        self._unreadable_rows = self._ignored_rows = pl.repeat(False, rows.row_count, eager=True)
        for fault, faulty in rows.row_faults.items():
            self.flag(faulty, column=None, reason=fault.reason, message=fault.message)
            self._unreadable_rows = self._unreadable_rows | faulty

    @property
    def layout(self) -> Layout:
        for key, cells in self._cells.items():
            if cells.dtype in (pl.String, pl.Binary):
                self._whole.decimal_mark(key)
        return self._whole.layout()

    @property
    def layout_so_far(self) -> Layout:
        """Unlike `layout`, it never reads the file again."""
        return self._whole.layout()

    def ignore(self, rows: pl.Series) -> None:
        """From now on, cells of the rows where this is true raise no violations."""
        self._ignored_rows = self._ignored_rows | rows.fill_null(False)

    def stored(self, column: str) -> pl.Series:
        """The cells in the file's own type, with no rule applied."""
        return decoded(self._cells[column_key(column)])

    def holds_numbers(self, column: str) -> bool:
        """By the file's own type."""
        return self._cells[column_key(column)].dtype.is_numeric()

    def put(self, column: str, cells: pl.Series) -> None:
        """Adds or replaces a column of a table read whole, such as a field of another's objects."""
        self._cells[column_key(column)] = cells

    def entity_ids(self, column: str, *, allow_empty: bool = False) -> pl.Series:
        reading = read_entity_ids(
            self._plain(column),
            allow_empty=allow_empty,
            is_guarded=partial(self._whole.is_guarded, column_key(column)),
            most_digits=partial(self._whole.id_digits, column_key(column)),
        )
        return self._accept(column, reading)

    def times(
        self,
        column: str,
        *,
        timezone: str | None = None,
        time_format: str | None = None,
        repeated_hour: str | None = None,
    ) -> pl.Series:
        date_formats = partial(self._whole.date_formats, column_key(column))
        rule = TimeRule(date_formats, timezone, time_format, repeated_hour)
        return self._accept(column, read_times(self._decoded(column), rule))

    def numbers(
        self, column: str, *, allow_empty: bool = False, words: Mapping[str, float] | None = None
    ) -> pl.Series:
        cells = self._plain(column)
        style = self._style(column, cells)
        return self._accept(
            column, read_numbers(cells, style, allow_empty=allow_empty, words=words)
        )

    def scores(
        self, column: str, *, allow_empty: bool = False, words: Mapping[str, float] | None = None
    ) -> pl.Series:
        """Numbers, whose faults come with the remedies that only a score file has."""
        cells = self._plain(column)
        style = self._style(column, cells)
        reading = read_numbers(cells, style, allow_empty=allow_empty, words=words)
        reading = self._offering(reading, EMPTY_NUMBER, cells, lambda _: [LEAVING_UNCOVERED])
        maps = partial(score_maps, given=words or {})
        return self._accept(column, self._offering(reading, INVALID_NUMBER, cells, maps))

    def binary_outcomes(self, column: str, *, positive_value: str | None = None) -> pl.Series:
        cells = self._plain(column)
        if self._whole.layout().edition > 1:
            cells = without_lone_points(cells)
        positive = None if positive_value is None else comparable_words([positive_value]).item()
        reading = read_binary_outcomes(cells, positive=positive)
        return self._accept(
            column, self._offering(reading, INVALID_OUTCOME, cells, positive_values)
        )

    def text(self, column: str) -> pl.Series:
        """The cells as they are written, for a person to look at."""
        return as_text(self._decoded(column))

    def classes(self, column: str) -> pl.Series:
        return self._accept(column, read_classes(self._plain(column)))

    def empty_cells(self, column: str) -> pl.Series:
        """Where a column of any type has nothing, or what programs write for nothing."""
        cells = self._decoded(column)
        return cells.is_null() if cells.dtype.is_temporal() else spells_null(as_text(cells))

    def cells_among(self, column: str, words: Collection[str]) -> pl.Series:
        """Where a cell is one of these lower-case words, in any case."""
        return self.text(column).str.to_lowercase().is_in(list(words))

    def feature(self, column: str) -> pl.Series:
        """Float64 where most of the file's non-empty cells are numbers, else String categories."""
        cells = self._decoded(column)
        are_categories = (
            cells.dtype == pl.String and self._whole.feature_kind(column_key(column)) == CATEGORIES
        )
        if (are_categories or cells.dtype.is_temporal()) and holds_times(self._heeded(cells)):
            raise column_fault(
                column,
                "unsupported_column_type",
                "holds dates or times, which cannot be features. Leave it out, or turn it into "
                "a number, such as the days before the row's time.",
            )
        if are_categories:
            return self._accept(column, read_classes(cells))
        if cells.dtype.is_temporal():
            cells = pl.repeat(None, self.row_count, dtype=pl.Float64, eager=True)
        return self._accept(column, read_numeric_feature(cells, self._style(column, cells)))

    def measurements(self, column: str) -> pl.Series | Violation:
        """Numbers, with a pass as 1 and a fail as 0, and null in the ignored rows.

        Anything else in the column is no fault of the file: the answer is the first such cell.
        """
        cells = null_where(self._ignored_rows, self.stored(column))
        if cells.dtype.is_temporal():
            return Violation(None, storable(column), "unsupported_column_type", "It holds times.")
        reading = read_measurements(cells, self._style(column, cells))
        faults = (
            Violation(self.first_row + index, storable(column), fault.reason, fault.message)
            for fault, faulty in reading.faults.items()
            for index in faulty.fill_null(False).arg_true().head(1)
        )
        return min(faults, key=lambda fault: fault.row or 0, default=reading.values)

    def flag(
        self,
        faulty: pl.Series,
        *,
        column: str | None,
        reason: str,
        message: Message,
        remedies: Iterable[Remedy] = (),
    ) -> None:
        """Adds a violation for each `faulty` row that is heeded, once per column and reason.

        A callable message gets the row number, and is called only for rows that may be listed.
        """
        already_flagged = self._flagged.get((column, reason), False)
        passed_over = self._unreadable_rows | self._ignored_rows | already_flagged
        fresh = faulty.fill_null(False) & ~passed_over
        if fresh.any():
            self._flagged[column, reason] = fresh | already_flagged
            self.remedies += remedies
            self._first_violations += [
                (self.first_row + index, column, reason, message)
                for index in fresh.arg_true().head(MAX_LISTED_VIOLATIONS)
            ]

    def flag_totals(self, column: str) -> None:
        """Of a whole CSV file. A spreadsheet's totals would count as one enormous entity."""
        layout, last = self._whole.layout(), as_text(self._plain(column).tail(1)).item()
        if layout.delimiter and layout.edition > 1 and last.casefold().rstrip(":") in _TOTALS:
            is_last = pl.int_range(self.row_count, eager=True) == self.row_count - 1
            message = "The last row looks like totals. Remove it or, if it is data, move it up."
            self.flag(is_last, column=column, reason="totals_row", message=message)
            self.ignore(is_last)

    def violation_count(self) -> int:
        return sum(int(rows.sum()) for rows in self._flagged.values())

    def first_violations(self) -> list[Violation]:
        in_order = sorted(self._first_violations, key=lambda entry: entry[0])
        listed = worth_listing(in_order, lambda entry: (entry[2], entry[1]))
        return [
            Violation(
                row,
                column and storable(column),
                reason,
                storable(message(row) if callable(message) else message),
            )
            for row, column, reason, message in listed
        ]

    def raise_violations(self) -> None:
        if self._first_violations:
            raise invalid_rows(self.first_violations(), self.violation_count(), self.remedies)

    def _decoded(self, column: str) -> pl.Series:
        stored = self._cells[column_key(column)]
        cells = decoded(stored)
        if cells.null_count() > stored.null_count() and (
            self._heeded(cells).null_count() > self._heeded(stored).null_count()
        ):
            raise unsupported_type(column)
        return cells

    def _plain(self, column: str) -> pl.Series:
        """The cells of a column that is not to be read as times."""
        cells = self._decoded(column)
        if cells.dtype.is_temporal():
            raise column_fault(
                column, "unsupported_column_type", "holds dates or times. Map another column."
            )
        return cells

    def _heeded(self, cells: pl.Series) -> pl.Series:
        return cells.filter(~self._ignored_rows)

    def _style(self, column: str, cells: pl.Series) -> NumberStyle:
        if cells.dtype != pl.String:
            return PLAIN_STYLE
        key, declared, whole = column_key(column), self.decimal_mark, self._whole
        whole.note_numbers(key, cells, self.first_row - 1)
        return NumberStyle(
            lambda: declared or whole.decimal_mark(key), partial(whole.unit, key), bool(declared)
        )

    def _offering(
        self,
        reading: Parsed,
        cured: Fault,
        cells: pl.Series,
        remedies: Callable[[pl.Series], Iterable[Remedy]],
    ) -> Parsed:
        """Gives the faults of one reason the remedies that suit their cells."""
        faults = {}
        for fault, mask in reading.faults.items():
            if fault.reason == cured.reason and mask.any():
                faulty = as_text(cells.filter(mask & ~self._ignored_rows))
                fault = replace(fault, remedies=tuple(remedies(faulty)))
            faults[fault] = mask
        return Parsed(reading.values, faults)

    def _accept(self, column: str, reading: Parsed) -> pl.Series:
        faulty = self._unreadable_rows
        for fault, cells in reading.faults.items():
            self.flag(
                cells & ~faulty,
                column=column,
                reason=fault.reason,
                message=fault.message,
                remedies=fault.remedies,
            )
            faulty = faulty | cells.fill_null(False)
        return null_where(faulty, reading.values).alias(storable(column))
