"""How a check learns about a population from a weighted sample of it.

Fitted on half positives and graded on one in twenty, a check would lose on calibration to anything.
"""

import numpy as np

from metrics_core.arrays import Floats, Integers
from tessera_core.learners.outcomes import MIN_TARGETS, Scores

_MOST_GROWTH = 8  # times the sample's rows


class Population:
    """Rows are repeated in proportion to their weights.

    What a binary outcome's two mean weights differ by is instead put right afterwards, in the odds
    (King and Zeng's prior correction), so that sampling by outcome costs no row and repeats none.
    """

    def __init__(self, task: str, outcomes: Floats, weights: Floats) -> None:
        self._odds = 1.0
        if task == "binary" and 0 < outcomes.sum() < len(outcomes):
            self._odds = float(weights[outcomes == 1].mean() / weights[outcomes == 0].mean())

    def rows(self, outcomes: Floats, weights: Floats) -> Integers:
        """Of one split, in order. The draw is systematic, so that a fit repeats."""
        if len(weights) < MIN_TARGETS:
            return np.arange(len(weights))
        if self._odds != 1:
            weights = np.where(outcomes == 1, weights / self._odds, weights)
        unit = max(weights.min(), weights.mean() / _MOST_GROWTH)
        ends = np.round(np.cumsum(weights / unit)).astype(np.int64)
        return np.repeat(np.arange(len(weights)), np.diff(ends, prepend=0))

    def corrected(self, scores: Scores) -> Scores:
        if isinstance(scores, dict) or self._odds == 1:
            return scores
        return scores * self._odds / (scores * self._odds + (1 - scores))
