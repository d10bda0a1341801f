"""The entities that two arms both rank, by the band that each gives them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from metrics_core.arrays import ONE_EACH, Flags, Floats, chunks, take
from metrics_core.banding import BandingPolicy
from metrics_core.ranking import band_ends, band_of_each_row
from metrics_core.scopes import Ranking, View

Table = list[list[float]]


def by_band(rows: View, columns: View, policy: BandingPolicy) -> tuple[list[str], Table, Table]:
    """Two views of one scope: the bands, the counts and the positives."""
    targets, names = rows.scope.targets, policy.band_names
    first, second = rows.ranked_entities, columns.ranked_entities
    row_ends, column_ends = (
        band_ends(each.scores, policy, each.places, whole=targets.counts_are_whole)
        for each in (first, second)
    )
    row, column = (
        band_of_each_row(row_ends, first.places),
        band_of_each_row(column_ends, second.places),
    )
    if first is not second:
        column = _in_order_of(first, second, column, targets.n_entities)
    cell = row.astype(np.min_scalar_type(len(names) ** 2)) * len(names) + column

    def counted(entities: Flags) -> Floats:
        cells, tables = take(cell, entities), np.zeros(len(names) ** 2)
        for some in chunks(len(cells)):
            tables += np.bincount(cells[some], minlength=len(tables))
        return tables.reshape(len(names), -1)

    def weighed(entities: Flags) -> Floats:
        """A band may end among an entity's copies, which are in the same order for both arms."""
        here, there = first.places.reach, second.places.reach
        assert here is not None
        assert there is not None
        other = _in_order_of(first, second, np.arange(len(second)), targets.n_entities)
        is_split = (here[1:] > row_ends[row]) | (there[1:][other] > column_ends[column])
        whole, copies = entities & ~is_split, first.sizes
        cells = np.bincount(cell[whole], copies[whole], len(names) ** 2).astype(np.float64)
        cells = cells.reshape(len(names), -1)
        for place in np.flatnonzero(entities & is_split):
            down, across = row_ends - here[place], column_ends - there[other[place]]
            within = np.minimum.outer(down, across).clip(0, copies[place])
            cells += np.diff(np.diff(within, axis=0, prepend=0), axis=1, prepend=0).clip(min=0)
        return cells

    table = counted if first.copies is ONE_EACH else weighed
    counts, positives = table(np.ones_like(first.positive)), table(first.positive)
    shown = slice(None if counts[-1].any() or counts[:, -1].any() else -1)

    def listed(cells: Floats) -> Table:
        return [[targets.as_count(each) for each in line] for line in cells[shown, shown]]

    return names[shown], listed(counts), listed(positives)


def _in_order_of(first: Ranking, second: Ranking, values: NDArray[Any], size: int) -> NDArray[Any]:
    """A value for each row of the second ranking, moved to its entity's row in the first."""
    by_entity = np.empty(size, dtype=values.dtype)
    by_entity[second.entity] = values
    return take(by_entity, first.entity)
