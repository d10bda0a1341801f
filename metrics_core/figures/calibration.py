"""Whether probabilities come true as often as they say, over all the targets that an arm covers."""

import numpy as np

from metrics_core.arrays import divide
from metrics_core.figures.results import Bin, Calibration
from metrics_core.intervals import Spread
from metrics_core.resampling import Resampler
from metrics_core.scopes import View

BINS = 10


def gives_probabilities(view: View) -> bool:
    scope = view.scope
    is_scored = scope.is_binary and view.has_scores and scope.support.n_targets > 0
    return is_scored and view.scores.are_probabilities


class Bins:
    """Tenths of the targets by score. A tie is never split: it stays in the bin where it starts."""

    def __init__(self, view: View) -> None:
        self._ranking = ranking = view.ranked_targets
        tenths = -(-np.arange(1, BINS + 1) * len(ranking) // BINS)
        tie_ends = np.flatnonzero(ranking.ends_tie) + 1
        self._ends = np.unique(tie_ends[np.searchsorted(tie_ends, tenths)])
        # Counted in the targets' own order, which reads the weights faster than rank order does.
        lowest, scope = ranking.scores[self._ends - 1], view.scope
        number = np.searchsorted(-lowest, -view.scores.values)
        self.tally = scope.counts_of(scope.covered, 2 * number + scope.positive, 2 * len(lowest))

    def calibration(self, resampler: Resampler) -> Calibration:
        counts = resampler.totals(self.tally)
        targets, positives = counts[::2] + counts[1::2], counts[1::2]
        sizes, rates = targets[:, 0], divide(positives, targets, otherwise=np.nan)
        predicted = np.add.reduceat(self._ranking.scores, [0, *self._ends[:-1]]) / sizes
        bins = [
            Bin(int(size), float(mean), Spread.of(draws).estimate)
            for size, mean, draws in zip(sizes, predicted, rates, strict=True)
        ]
        return Calibration(
            bins=bins[::-1],
            predicted=float(np.average(predicted, weights=sizes)),
            observed=float(positives[:, 0].sum() / sizes.sum()),
            mean_gap=float(np.average(np.abs(predicted - rates[:, 0]), weights=sizes)),
        )
