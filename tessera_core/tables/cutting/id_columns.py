"""Reads each mapping's id column as validation does."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import polars as pl

from tessera_core.tables.cells import Parsed, null_where
from tessera_core.tables.columns import column_key
from tessera_core.tables.csv_file import layout_of, read_head
from tessera_core.tables.cutting.outcome import FAILURES
from tessera_core.tables.ids import read_entity_ids
from tessera_core.tables.layout import EDITION, Layout, Limits
from tessera_core.tables.reader import DataFile
from tessera_core.tables.signatures import check_signature
from tessera_core.tables.violations import UnusableFile
from tessera_core.tables.whole_columns import WholeColumns

IdRule = Callable[[pl.Series], pl.Series]

# Validation refuses such a file, yet it has read every id that can be read.
_REFUSALS_AFTER_READING = ("invalid_rows", "no_rows")


@dataclass(frozen=True)
class IdColumn:
    """One mapping's id column, all of its columns, and the layout that validation recorded."""

    name: str
    mapped: tuple[str, ...]
    layout: Layout | None

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((self.name, *self.mapped)))

    @property
    def keys(self) -> set[str]:
        return set(map(column_key, self.columns))


def valid_ids(cells: pl.Series) -> pl.Series:
    """The id in each cell, or null where validation finds none, for cells of no known column."""
    return _unless_faulty(read_entity_ids(cells, allow_empty=True, is_guarded=lambda: True))


def csv_id_rule(data: bytes, column: IdColumn, limits: Limits) -> IdRule:
    """`valid_ids` for some of a column's cells, as they are read among the rest."""
    key = column_key(column.name)

    @cache
    def whole() -> WholeColumns:
        return _laid_out(DataFile(data, "csv", limits), column).whole_columns([column.name])

    return lambda cells: _unless_faulty(
        read_entity_ids(
            cells,
            allow_empty=True,
            is_guarded=lambda: whole().is_guarded(key),
            most_digits=lambda: whole().id_digits(key),
        )
    )


def _laid_out(file: DataFile, column: IdColumn) -> DataFile:
    """The header is found by all of the mapping's columns, of which only one will be read."""
    if column.layout or file.format != "csv":
        return replace(file, layout=column.layout)
    found = layout_of(*read_head(file.data, column.columns, file.limits, None))
    return replace(file, layout=replace(found, edition=EDITION))


def _unless_faulty(reading: Parsed) -> pl.Series:
    ids = reading.values
    for faulty in reading.faults.values():
        ids = null_where(faulty.fill_null(False), ids)
    return ids


def read_ids(file: DataFile, column: IdColumn, consume: Callable[[pl.Series], None]) -> None:
    """Hands over the rows' ids a part at a time, or raises UnusableFile."""
    check_signature(file.data, file.format)
    try:
        _laid_out(file, column).read_in_parts(
            [column.name], lambda table: consume(table.entity_ids(column.name, allow_empty=True))
        )
    except UnusableFile as refusal:
        if refusal.reason not in _REFUSALS_AFTER_READING:
            raise


def distinct_ids(file: DataFile, column: IdColumn) -> pl.Series:
    """In the order in which they first appear. Empty if the mapping cannot read the file."""
    runs: list[pl.Series] = []

    def collect(ids: pl.Series) -> None:
        runs.append(_distinct([ids]))
        # Merging only once the later runs outgrow the first keeps both time and memory linear.
        if sum(map(len, runs[1:])) > len(runs[0]):
            runs[:] = [_distinct(runs)]

    try:
        read_ids(file, column, collect)
    except FAILURES:
        runs.clear()
    return runs[0] if len(runs) == 1 else _distinct([pl.Series(dtype=pl.String), *runs])


def _distinct(runs: list[pl.Series]) -> pl.Series:
    ids = pl.concat([run.alias("") for run in runs]).drop_nulls().unique(maintain_order=True)
    # Copied, since the strings would otherwise keep the whole of their blocks alive.
    return pl.Series(ids.to_arrow(compat_level=pl.CompatLevel.oldest()))
