"""Counting entities and positives by band."""

import numpy as np

from metrics_core.arrays import Flags, Integers
from metrics_core.banding import BandingPolicy
from metrics_core.ranking import band_at_each_place
from metrics_core.results import BandCount, BandMatrix
from metrics_core.scopes import View


def band_matrix(rows: View, columns: View, policy: BandingPolicy) -> BandMatrix:
    """Two views of one scope, entity by entity."""
    first, second = rows.ranked_entities, columns.ranked_entities
    names = policy.band_names
    column_of_entity = np.empty(rows.scope.targets.n_entities, dtype=np.int64)
    column_of_entity[second.entity] = band_at_each_place(second.scores, policy)
    cell = band_at_each_place(first.scores, policy) * len(names) + column_of_entity[first.entity]

    def table(entities: Flags | slice) -> Integers:
        return np.bincount(cell[entities], minlength=len(names) ** 2).reshape(len(names), -1)

    counts, positives = table(slice(None)), table(first.positive)
    shown = slice(None if counts[-1].any() or counts[:, -1].any() else -1)
    return BandMatrix(names[shown], counts[shown, shown].tolist(), positives[shown, shown].tolist())


def band_counts(view: View, policy: BandingPolicy) -> list[BandCount]:
    matrix = band_matrix(view, view, policy)
    return [
        BandCount(band, matrix.counts[position][position], matrix.positives[position][position])
        for position, band in enumerate(matrix.bands)
    ]
