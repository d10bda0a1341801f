"""The entities that two arms both rank, by the band that each gives them."""

import numpy as np

from metrics_core.arrays import ONE_EACH, Flags, Floats, Integers
from metrics_core.banding import BandingPolicy
from metrics_core.ranking import band_at_each_place, band_ends
from metrics_core.scopes import View

Table = list[list[float]]


def by_band(rows: View, columns: View, policy: BandingPolicy) -> tuple[list[str], Table, Table]:
    """Two views of one scope: the bands, the counts and the positives."""
    targets, names = rows.scope.targets, policy.band_names
    first, second = rows.ranked_entities, columns.ranked_entities
    row_ends, column_ends = (
        band_ends(each.scores, policy, each.reach, whole=targets.counts_are_whole)
        for each in (first, second)
    )
    place_of_entity = np.empty(targets.n_entities, dtype=np.int64)
    place_of_entity[second.entity] = np.arange(len(second))
    other: Integers = place_of_entity[first.entity]  # each row's place in the second ranking
    row = band_at_each_place(row_ends, first.reach)
    column = band_at_each_place(column_ends, second.reach)[other]
    cell, copies = row * len(names) + column, first.sizes

    # A band may end among an entity's copies, which are in the same order for both arms.
    is_split = np.zeros(len(first), dtype=np.bool_)
    if first.copies is not ONE_EACH:
        is_split = (first.reach[1:] > row_ends[row]) | (
            second.reach[1:][other] > column_ends[column]
        )

    def table(entities: Flags) -> Floats:
        whole = entities & ~is_split
        cells = np.bincount(cell[whole], copies[whole], len(names) ** 2).astype(np.float64)
        cells = cells.reshape(len(names), -1)
        for place in np.flatnonzero(entities & is_split):
            down, across = row_ends - first.reach[place], column_ends - second.reach[other[place]]
            within = np.minimum.outer(down, across).clip(0, copies[place])
            cells += np.diff(np.diff(within, axis=0, prepend=0), axis=1, prepend=0).clip(min=0)
        return cells

    counts, positives = table(np.ones_like(is_split)), table(first.positive)
    shown = slice(None if counts[-1].any() or counts[:, -1].any() else -1)

    def listed(cells: Floats) -> Table:
        return [[targets.as_count(each) for each in line] for line in cells[shown, shown]]

    return names[shown], listed(counts), listed(positives)
