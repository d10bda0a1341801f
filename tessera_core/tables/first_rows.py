"""The first rows of a file, as the reader sees them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import polars as pl

from tessera_core.tables.layout import Limits
from tessera_core.tables.reader import Table, read_in_parts
from tessera_core.tables.violations import UnusableFile, storable

_LONGEST_CELL = 60


@dataclass(frozen=True)
class FirstRow:
    cells: list[str]  # Blank where one is empty or cannot be read.
    possible_ids: list[str]  # Each cell, were its column the entity's id.


class _Enough(Exception):
    pass


def first_rows(
    data: bytes, *, file_format: str, columns: Sequence[str], limits: Limits, count: int
) -> list[FirstRow]:
    rows: list[FirstRow] = []

    def look(part: Table) -> None:
        def read(rule: Callable[[str], pl.Series]) -> list[tuple[str, ...]]:
            return list(zip(*(_text(rule, each, part.row_count) for each in columns), strict=True))

        for cells, ids in zip(read(part.text), read(part.entity_ids), strict=True):
            rows.append(FirstRow([storable(cell[:_LONGEST_CELL]) for cell in cells], list(ids)))
        raise _Enough

    with suppress(_Enough, UnusableFile):
        read_in_parts(
            data,
            file_format=file_format,
            columns=columns,
            limits=limits,
            consume=look,
            rows_per_part=count,
        )
    return rows


def _text(rule: Callable[[str], pl.Series], column: str, count: int) -> list[str]:
    try:
        return [cell or "" for cell in rule(column)]
    except UnusableFile:
        return [""] * count
