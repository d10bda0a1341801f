"""Assigning entities to the bands of a policy, and counting them."""

import numpy as np

from metrics_core.arrays import Flags, Integers, count
from metrics_core.banding import UNBANDED, BandingPolicy, top_count
from metrics_core.results import BandCount, BandMatrix
from metrics_core.scopes import Ranking, View


def band_matrix(rows: View, columns: View, policy: BandingPolicy) -> BandMatrix:
    """Two views of one scope, entity by entity."""
    first, second = rows.ranked_entities, columns.ranked_entities
    names = [*(band.name for band in policy.bands), UNBANDED]
    column_of_entity = np.empty(rows.scope.targets.n_entities, dtype=np.int64)
    column_of_entity[second.entity] = _bands(second, policy)
    cell = _bands(first, policy) * len(names) + column_of_entity[first.entity]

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


def _bands(ranking: Ranking, policy: BandingPolicy) -> Integers:
    """The band at each place of the ranking; one past the last band is unbanded."""
    ends = [count(ranking.scores >= float(min_score)) for min_score in policy.min_scores]
    ends += [top_count(share, len(ranking)) for share in policy.top_fractions]
    sizes = np.diff([0, *ends, len(ranking)])
    return np.repeat(np.arange(len(sizes)), sizes)
