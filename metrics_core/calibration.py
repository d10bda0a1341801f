"""Whether probabilities mean what they say: by bin, as a slope, and in total.

The slope and the total would each take further passes over every resample. Their intervals come
from each entity's influence instead, which is what the entity bootstrap tends to.
"""

import math

import numpy as np

from metrics_core.arrays import Floats, count, divide
from metrics_core.blocks import Calibration, CalibrationBin, Measurement
from metrics_core.intervals import Spread, finite_estimate
from metrics_core.noise import Z_95
from metrics_core.resampling import Resampler
from metrics_core.scopes import Ranking, View

BINS = 10
_FEWEST = 10  # entities with each outcome, for a normal interval to be about right
_MOST_STEPS, _LAST_STEP = 50, 1e-5  # Newton's error after a step is about its square
_ROUGH_POINTS = 4096
_CHUNK = 2**14  # rows, so that a step's arrays stay in the cache


def gives_probabilities(view: View) -> bool:
    scope = view.scope
    is_scored = scope.is_binary and view.has_scores and scope.support.n_targets > 0
    return is_scored and view.scores.are_probabilities


class Bins:
    """Tenths of the targets by score. A tie is never split: it stays in the bin where it starts."""

    def __init__(self, view: View) -> None:
        self._view, scope = view, view.scope
        self._ranking = ranking = view.ranked_targets
        tenths = np.arange(1, BINS) * ranking.reach[-1] / BINS
        tie_ends = np.flatnonzero(ranking.ends_tie) + 1
        ends = tie_ends[np.searchsorted(ranking.reach[tie_ends], tenths)]
        self._ends = np.unique([*ends, len(ranking)])
        # Counted in the targets' own order, which reads the weights faster than rank order does.
        lowest = ranking.scores[self._ends - 1]
        number = np.searchsorted(-lowest, -view.scores.values)
        self.tally = scope.counts_of(scope.covered, 2 * number + scope.positive, 2 * len(lowest))

    def calibration(self, resampler: Resampler) -> Calibration:
        ranking, as_count = self._ranking, self._view.scope.targets.as_count
        counts = resampler.totals(self.tally)
        targets, positives = counts[::2] + counts[1::2], counts[1::2]
        sizes, rates = targets[:, 0], divide(positives, targets, otherwise=np.nan)
        predicted = np.add.reduceat(ranking.scores * ranking.sizes, [0, *self._ends[:-1]]) / sizes
        bins = [
            CalibrationBin(as_count(size), float(mean), observed)
            for size, mean, draws in zip(sizes, predicted, rates, strict=True)
            if (observed := Measurement.of(Spread.of(draws).estimate))
        ]
        return Calibration(
            bins=bins[::-1],
            predicted=float(np.average(predicted, weights=sizes)),
            observed=float(positives[:, 0].sum() / sizes.sum()),
            mean_gap=float(np.average(np.abs(predicted - rates[:, 0]), weights=sizes)),
            slope=_slope(ranking),
            observed_to_expected=_observed_to_expected(ranking),
        )


def _observed_to_expected(ranking: Ranking) -> Measurement | None:
    """The positives over the sum of the probabilities, with an interval that is even in its log."""
    expected = ranking.scores * ranking.sizes
    if not (_has_enough(ranking) and expected.any()):
        return None
    found, total = float(ranking.finds.sum()), float(expected.sum())
    factor = math.exp(_reach(ranking, ranking.finds / found - expected / total))
    ratio = found / total
    return Measurement.of(finite_estimate(ratio, ratio / factor, ratio * factor))


def _slope(ranking: Ranking) -> Measurement | None:
    """Cox's: of the logistic regression of the outcome on the score's log-odds.

    Scores of exactly 0 and 1 have none, and are left out. No slope fits a score that is constant,
    or that separates the outcomes.
    """
    ranking = ranking.part(slice(count(ranking.scores == 1), count(ranking.scores > 0)))
    if not _has_enough(ranking):
        return None
    yes, no = ranking.scores[ranking.positive], ranking.scores[~ranking.positive]
    if yes[-1] >= no[0] or no[-1] >= yes[0]:
        return None
    sizes, finds = ranking.sizes, ranking.finds.astype(np.float64)
    x = np.log(ranking.scores / (1 - ranking.scores))
    x -= np.average(x, weights=sizes)
    unit = math.sqrt(np.average(x * x, weights=sizes))
    x /= unit or 1.0
    rate = finds.sum() / sizes.sum()
    flat = np.array([math.log(rate / (1 - rate)), 0.0])
    # A fit to runs of neighbours leaves only a step or two to take on all the rows.
    starts = np.arange(0, len(x), -(-len(x) // _ROUGH_POINTS))
    moment, size, found = (np.add.reduceat(each, starts) for each in (x * sizes, sizes, finds))
    rough = _fit(moment / size, size, found, flat)
    fitted = (rough and _fit(x, sizes, finds, rough[0])) or _fit(x, sizes, finds, flat)
    if not fitted:
        return None
    line, inverse = fitted
    influence = (finds - sizes * _chance(x, line)) * (inverse[1, 0] + inverse[1, 1] * x)
    slope, reach = float(line[1]) / unit, _reach(ranking, influence) / unit
    return Measurement.of(finite_estimate(slope, slope - reach, slope + reach))


def _fit(x: Floats, sizes: Floats, finds: Floats, line: Floats) -> tuple[Floats, Floats] | None:
    """The intercept and slope by Newton's method, and the inverse of their information."""
    for _ in range(_MOST_STEPS):
        sums = np.zeros(5)
        for start in range(0, len(x), _CHUNK):
            rows = slice(start, start + _CHUNK)
            at, chance = x[rows], _chance(x[rows], line)
            expected = sizes[rows] * chance
            error, variance = finds[rows] - expected, expected * (1 - chance)
            moment = variance * at
            sums += [each.sum() for each in (error, error * at, variance, moment, moment * at)]
        level, cross, spread = sums[2:]
        if not (determinant := level * spread - cross**2) > 0:
            return None
        inverse = np.array([[spread, -cross], [-cross, level]]) / determinant
        step = (inverse * sums[:2]).sum(axis=1)
        longest = np.abs(step).max()
        line = line + step / max(longest / (1 + abs(line[1])), 1.0)  # a long step can overshoot
        if longest < _LAST_STEP:
            return line, inverse
    return None


def _chance(x: Floats, line: Floats) -> Floats:
    with np.errstate(over="ignore"):
        chance: Floats = 1 / (1 + np.exp(-line[0] - line[1] * x))
    return chance


def _has_enough(ranking: Ranking) -> bool:
    return all(
        np.count_nonzero(np.bincount(ranking.entity[rows])) >= _FEWEST
        for rows in (ranking.positive, ~ranking.positive)
    )


def _reach(ranking: Ranking, influence: Floats) -> float:
    """Half a 95% interval, from what each row does to an estimate. An entity's rows go together."""
    return Z_95 * math.sqrt((np.bincount(ranking.entity, influence) ** 2).sum())
