"""Finds the rows of some ids in a holder, and sorts them into those to cut and those to review."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import polars as pl

from tessera_core.entities.holders import Holder
from tessera_core.entities.scope import Reach, Scope
from tessera_core.entities.spelling import as_series, canonical, is_global, likeness


@dataclass
class Found:
    """Numbers of rows, by their id as the holder spells it."""

    by_columns: dict[tuple[str, ...], Counter[str]] = field(
        default_factory=lambda: defaultdict(Counter)
    )
    untyped: Counter[str] = field(default_factory=Counter)
    similar: Counter[str] = field(default_factory=Counter)

    @property
    def to_cut(self) -> Counter[str]:
        return sum(self.by_columns.values(), Counter())

    def add(self, other: "Found") -> None:
        for columns, rows in other.by_columns.items():
            self.by_columns[columns].update(rows)
        self.untyped.update(other.untyped)
        self.similar.update(other.similar)


class Wanted:
    """The ids that one pass looks for. They are canonical."""

    def __init__(self, scope: Scope, ids: Iterable[str]) -> None:
        self.scope = scope
        self._ids = as_series(dict.fromkeys(ids))
        self._likenesses = likeness(self._ids)
        self.ids = self._ids.to_list()

    def reach(self, holder: Holder) -> Reach:
        return max(map(self.scope.reach, holder.kinds), default=Reach.NONE)

    def within(self, reach: Reach) -> list[str]:
        return self.ids if reach == Reach.ALL else self._ids.filter(is_global(self._ids)).to_list()

    def find(self, holder: Holder) -> Found:
        found = Found()
        reaches: dict[tuple[str, ...], Reach] = defaultdict(lambda: Reach.NONE)
        for kind in holder.kinds:
            reaches[kind.columns] = max(reaches[kind.columns], self.scope.reach(kind))
        for columns, reach in reaches.items():
            if reach and self.ids:
                self._find_in(holder, columns, reach, found)
        return found

    def _find_in(
        self, holder: Holder, columns: tuple[str, ...], reach: Reach, found: Found
    ) -> None:
        def consume(ids: pl.Series) -> None:
            near = ids.filter(likeness(ids).is_in(self._likenesses.implode()))
            is_same = canonical(near).is_in(self._ids.implode())
            goes = is_same if reach == Reach.ALL else is_same & is_global(near)
            found.by_columns[columns].update(tally(near.filter(goes)))
            found.untyped.update(tally(near.filter(is_same & ~goes)))
            found.similar.update(tally(near.filter(~is_same)))

        holder.scan_near(self._ids, columns, consume)


def tally(ids: pl.Series) -> dict[str, int]:
    return dict(ids.alias("id").value_counts().iter_rows())
