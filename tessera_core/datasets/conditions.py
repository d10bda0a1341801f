"""Which rows of a table satisfy a condition of `where`."""

import operator
from typing import Any

import polars as pl

from tessera_core.tables.outcomes import comparable, comparable_words
from tessera_core.tables.reader import Table

_ORDERINGS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "!<": operator.ge,
}


def values_in(value: Any) -> list[Any]:
    """A condition's `value` is one, or a list of them."""
    return value if isinstance(value, list) else [value]


def holds(table: Table, *, column: str, comparison: str, value: Any = None) -> pl.Series:
    """An empty cell equals nothing, and is neither above nor below anything."""
    if comparison in ("is_empty", "not_empty"):
        return table.empty_cells(column) == (comparison == "is_empty")
    if comparison in _ORDERINGS:
        is_so: pl.Series = _ORDERINGS[comparison](table.numbers(column, allow_empty=True), value)
        return is_so.fill_null(comparison == "!<")
    wanted = values_in(value)
    if all(isinstance(each, int | float) and not isinstance(each, bool) for each in wanted):
        is_among = table.numbers(column, allow_empty=True).is_in([float(each) for each in wanted])
    else:
        cells = table.classes(column)
        distinct = cells.unique()
        matches = comparable(distinct).is_in(comparable_words(map(str, wanted)).implode())
        is_among = cells.is_in(distinct.filter(matches).implode())
    is_among = is_among.fill_null(False)
    return is_among if comparison in ("=", "in") else ~is_among
