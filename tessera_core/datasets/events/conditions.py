"""Which rows of a file of events satisfy the conditions of `where`.

A condition may be on a column that only one line of each order fills in, as Shopify's status is.
"""

import operator
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import polars as pl

from tessera_core.datasets.declarations import values_in
from tessera_core.datasets.models import Source
from tessera_core.tables.cells import spells_null
from tessera_core.tables.columns import column_key
from tessera_core.tables.outcomes import comparable, comparable_words
from tessera_core.tables.table import Table
from tessera_core.tables.violations import UnusableFile

_ORDERINGS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "!<": operator.ge,
}

Read = Callable[[Sequence[str], Callable[[Table], None]], object]

# Of lines that break the pattern, as those of an order that is in a file twice do.
_MOST_STRAYS = 0.05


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


class RowFilter:
    """A source's `where` on one file. It reads the file again only if a condition meets a gap.

    `order_columns` are those found at an earlier reading, so that a deletion cannot change them.
    """

    def __init__(
        self, source: Source, read: Read, statuses: Sequence[str], order_columns: list[str] | None
    ) -> None:
        self._where = source.options.get("where", [])
        self._mapping = source.column_mapping
        self._read = read
        named = [*(each["column"] for each in self._where), *statuses]
        self._columns = {column_key(name): name for name in named}
        self._is_settled = order_columns is not None
        self.order_columns = order_columns or []

    def holds(self, table: Table, place: int) -> pl.Series:
        """Which of a part's rows satisfy the condition at this place in `where`."""
        condition = self._where[place]
        own = holds(table, **condition)
        if self._is_settled and column_key(condition["column"]) not in self.order_columns:
            return own
        distinct = table.text(condition["column"]).unique()
        if not spells_null(distinct).any() or place not in self._by_order:
            return own
        return self._by_order[place].slice(table.first_row - 1, table.row_count).fill_null(own)

    @cached_property
    def _by_order(self) -> dict[int, pl.Series]:
        """For each condition on an order's column, its answer for the lines that leave it empty."""
        lines = self._lines()
        if not self._is_settled:
            self.order_columns = self._find_order_columns(lines.drop_nulls("order"))
            self._is_settled = True
        answers = {}
        for place, condition in enumerate(self._where):
            if (key := column_key(condition["column"])) in self.order_columns:
                is_filled = pl.col(self._filled(key))
                heads = lines.filter(is_filled).unique("order", keep="first")
                heads = heads.select("order", answer=f"holds{place}")
                spread = lines.join(heads, on="order", how="left", maintain_order="left")
                answers[place] = spread.select(pl.when(~is_filled).then("answer")).to_series()
        return answers

    def _filled(self, key: str) -> str:
        return f"filled{list(self._columns).index(key)}"

    def _lines(self) -> pl.DataFrame:
        # With no id, an order's lines are those of one entity at one time.
        entity = self._mapping["entity_id"]
        shared = self._mapping.get("event_id", self._mapping["occurred_at"])
        parts = []

        def note(table: Table) -> None:
            table.ignore(pl.repeat(True, table.row_count, eager=True))
            ids, has_ids = partial(table.entity_ids, allow_empty=True), "event_id" in self._mapping
            keys = pl.DataFrame(
                {"entity": ids(entity), "shared": ids(shared) if has_ids else table.text(shared)}
            )
            is_known = pl.all_horizontal(pl.all().is_not_null())
            filled = {self._filled(k): ~table.empty_cells(n) for k, n in self._columns.items()}
            answers = {f"holds{n}": holds(table, **each) for n, each in enumerate(self._where)}
            order = pl.when(is_known).then(pl.struct(pl.all()).hash())
            parts.append(keys.select(order=order, **filled, **answers))

        try:
            self._read([entity, shared, *self._columns.values()], note)
        except UnusableFile as error:
            if error.reason != "invalid_rows":  # The main reading tells those, with all the others.
                raise
        return pl.concat(parts)

    def _find_order_columns(self, lines: pl.DataFrame) -> list[str]:
        is_first = lines["order"].is_first_distinct()
        n_orders = int(is_first.sum())
        n_later = lines.height - n_orders
        always_once, first_only = [], []
        for key in self._columns if n_later else ():
            is_filled = lines[self._filled(key)]
            n_headed = lines["order"].filter(is_filled).n_unique()
            n_again = int(is_filled.sum()) - n_headed
            if n_orders - n_headed <= _MOST_STRAYS * min(n_orders, n_later) and (
                n_again <= _MOST_STRAYS * n_later
            ):
                always_once.append(key)
            elif not (is_filled & ~is_first).any():
                first_only.append(key)
        # Sharing a time makes rows an order only in a file that shows itself to be of lines.
        return always_once + (first_only if always_once or "event_id" in self._mapping else [])
