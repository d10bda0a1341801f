"""From a file's bytes to a Table, or to one for each part of its rows."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import polars as pl

from tessera_core.remedies import Remedy
from tessera_core.tables.cells import RawRows, TableFile
from tessera_core.tables.columns import column_key, locate_columns
from tessera_core.tables.csv_file import CsvFile, ParsedColumns
from tessera_core.tables.layout import Layout, Limits
from tessera_core.tables.signatures import check_signature
from tessera_core.tables.table import Table
from tessera_core.tables.violations import UnusableFile, Violation, invalid_rows, worth_listing
from tessera_core.tables.whole_columns import WholeColumns

ROWS_PER_PART = 1 << 21
_ROWS_LOOKED_AT = 1000


@dataclass(frozen=True)
class DataFile:
    """The bytes of a "csv", "parquet" or "jsonl" file. Any reading may raise UnusableFile.

    With the `layout` of an earlier reading, nothing that it records is detected again.
    """

    data: bytes = field(repr=False)
    format: str
    limits: Limits
    layout: Layout | None = None
    parsed: ParsedColumns | None = field(default=None, repr=False)

    def read(self, columns: Sequence[str]) -> Table:
        return self._all_rows(self._open(columns), columns)

    def read_every_column(self, required: Sequence[str]) -> tuple[Table, list[str]]:
        """The table, and the columns read: all that have a name, but for Parquet's nested ones."""
        file = self._open(required)
        names = _named(file)
        return self._all_rows(file, [*required, *names]), names

    def first_part(self, columns: Sequence[str], rows: int) -> Table:
        """Its cells read as they would among all the rows."""
        file = self._open(columns)
        if (first := next(file.parts(columns, rows), None)) is None:
            raise _no_rows()
        return Table(first, file.names, self._whole_columns(file, rows))

    def peek(self, columns: Sequence[str], rows: int) -> tuple[Table | None, list[str]]:
        """The first rows, if any, of each plain column whose name is its own, and those names."""
        file = self._open(columns)
        names = _named_once(file)
        first = next(file.parts(names, rows), None)
        return self._table(file, first) if first else None, names

    def read_in_parts(
        self,
        columns: Sequence[str],
        consume: Callable[[Table], None],
        rows_per_part: int = ROWS_PER_PART,
    ) -> Layout:
        """Hands `consume` each run of rows in order, with the values that `read` would give.

        The violations of all parts are raised together at the end, so whatever `consume` keeps is
        good only once this returns. The layout has the marks of the columns read as numbers.
        """
        if rows_per_part < 1:
            raise ValueError("A part has at least one row.")
        file = self._open(columns)
        whole = self._whole_columns(file, rows_per_part)
        remedies: list[Remedy] = []
        violations: list[Violation] = []
        row_count = violation_count = 0
        for rows in file.parts(columns, rows_per_part):
            table = Table(rows, file.names, whole, first_row=row_count + 1)
            consume(table)
            row_count += rows.row_count
            violation_count += table.violation_count()
            violations = worth_listing(violations + table.first_violations(), lambda v: v.kind)
            remedies += table.remedies
        if not row_count:
            raise _no_rows()
        if violations:
            raise invalid_rows(violations, violation_count, remedies)
        whole.settle_noted_marks(row_count)
        return whole.layout()

    def whole_columns(self, columns: Sequence[str]) -> WholeColumns:
        """What these columns tell as wholes. None is read until it is asked about."""
        return self._whole_columns(self._open(columns), ROWS_PER_PART)

    def settle_ahead(self) -> Layout:
        """Adds what other columns need to the layout: they may be mapped after rows have gone."""
        file = self._open([])
        whole = self._whole_columns(file, ROWS_PER_PART)
        # A column that cannot be read is refused when it is mapped, and not before.
        with suppress(UnusableFile):
            first = next(file.parts(_named_once(file), _ROWS_LOOKED_AT), None)
            for key, cells in first.cells.items() if first else ():
                if cells.dtype in (pl.String, pl.Binary):
                    whole.settle_ahead(key, cells)
        return whole.layout()

    def _open(self, columns: Sequence[str]) -> TableFile:
        """Refuses a file that lacks any of these columns."""
        check_signature(self.data, self.format)
        file: TableFile
        # Each format's library loads only for a file that needs it.
        if self.format == "parquet":
            from tessera_core.tables.parquet_file import ParquetFile

            file = ParquetFile(self.data, self.limits)
        elif self.format == "jsonl":
            from tessera_core.tables.jsonl_file import JsonLinesFile

            file = JsonLinesFile(self.data, self.limits)
        else:
            file = CsvFile(self.data, columns, self.limits, self.layout, self.parsed)
        locate_columns(file.names, columns)
        return file

    def _all_rows(self, file: TableFile, columns: Sequence[str]) -> Table:
        # Asking for a row too many reads to the end, where a file can still prove damaged.
        if (rows := next(file.parts(columns, self.limits.max_rows + 1), None)) is None:
            raise _no_rows()
        return self._table(file, rows)

    def _table(self, file: TableFile, rows: RawRows) -> Table:
        """Its cells read as if the file had no other rows."""
        whole = WholeColumns(file.layout, self.layout, lambda key: [rows.cells[key]])
        return Table(rows, file.names, whole)

    def _whole_columns(self, file: TableFile, rows_per_part: int) -> WholeColumns:
        def reread(key: str) -> Iterator[pl.Series]:
            return (rows.cells[key] for rows in file.parts([key], rows_per_part))

        return WholeColumns(file.layout, self.layout, reread)


def _named(file: TableFile) -> list[str]:
    return [name.strip() for name in file.plain_names if name.strip()]


def _named_once(file: TableFile) -> list[str]:
    uses = Counter(map(column_key, file.names))
    return [name for name in _named(file) if uses[column_key(name)] == 1]


def _no_rows() -> UnusableFile:
    return UnusableFile(
        "no_rows", "The file has column names but no rows. Check the export's filters."
    )
