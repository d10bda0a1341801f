"""Whether probabilities mean what they say: by bin, as a slope, and in total.

The slope and the total would each take further passes over every resample. Their intervals come
from each entity's influence instead, which is what the entity bootstrap tends to.
"""

import math

import numpy as np
from numpy.typing import NDArray

from metrics_core.arrays import Finds, Flags, Floats, chunks, count, divide, in_chunks, run_ends
from metrics_core.blocks import Calibration, CalibrationBin, Measurement
from metrics_core.intervals import Spread, finite_estimate
from metrics_core.noise import Z_95
from metrics_core.resampling import Resampler, groups_for
from metrics_core.scopes import Ranking, TargetScope, View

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
        self._slope, self._ratio = _slope(ranking, scope), _observed_to_expected(ranking, scope)
        tenths = np.arange(1, BINS) * ranking.places.total / BINS
        last_rows = ranking.places.rows_within(tenths) - 1
        ends = [ranking.tie_of(ranking.scores[row]).stop for row in last_rows]
        self._ends = np.unique([*ends, len(ranking)])
        # Counted in the targets' own order, which reads the weights faster than rank order does.
        lowest = ranking.scores[self._ends - 1]

        def kind(scores: Floats, positive: Flags) -> NDArray[np.uint8]:
            number = (scores < lowest[:, np.newaxis]).sum(axis=0, dtype=np.uint8)
            return np.asarray(2 * number + positive)

        kinds = in_chunks(kind, view.scores.values, scope.positive)
        self.tally = scope.counts_of(scope.covered, kinds, 2 * len(lowest))

    def calibration(self, resampler: Resampler) -> Calibration:
        ranking, as_count = self._ranking, self._view.scope.targets.as_count
        counts = resampler.totals(self.tally)
        targets, positives = counts[::2] + counts[1::2], counts[1::2]
        sizes, rates = targets[:, 0], divide(positives, targets, otherwise=np.nan)
        predicted = np.add.reduceat(ranking.weighted(ranking.scores), [0, *self._ends[:-1]]) / sizes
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
            slope=self._slope,
            observed_to_expected=self._ratio,
        )


def _observed_to_expected(ranking: Ranking, scope: TargetScope) -> Measurement | None:
    """The positives over the sum of the probabilities, with an interval that is even in its log."""
    expected = ranking.weighted(ranking.scores)
    if not (_has_enough(ranking) and expected.any()):
        return None
    found, total = float(ranking.finds.sum()), float(expected.sum())
    influence = in_chunks(lambda hit, due: hit / found - due / total, ranking.finds, expected)
    factor = math.exp(_reach(ranking, scope, influence))
    ratio = found / total
    return Measurement.of(finite_estimate(ratio, ratio / factor, ratio * factor))


def _slope(ranking: Ranking, scope: TargetScope) -> Measurement | None:
    """Cox's: of the logistic regression of the outcome on the score's log-odds.

    Scores of exactly 0 and 1 have none, and are left out. No slope fits a score that is constant,
    or that separates the outcomes.
    """
    unsure = slice(count(ranking.scores == 1), count(ranking.scores > 0))
    ranking, finds = ranking.part(unsure), ranking.finds[unsure]
    if not _has_enough(ranking):
        return None
    positive, scores = ranking.positive, ranking.scores
    (best_yes, best_no), (worst_yes, worst_no) = (
        (scores[way][positive[way].argmax()], scores[way][positive[way].argmin()])
        for way in (np.s_[:], np.s_[::-1])
    )
    if worst_yes >= best_no or worst_no >= best_yes:
        return None
    sizes = ranking.sizes
    x = in_chunks(lambda chance: np.log(chance / (1 - chance)), scores)
    x -= ranking.weighted(x).sum() / sizes.sum()
    unit = math.sqrt(ranking.weighted(x * x).sum() / sizes.sum())
    x /= unit or 1.0
    rate = finds.sum() / sizes.sum()
    flat = np.array([math.log(rate / (1 - rate)), 0.0])
    # A fit to runs of neighbours leaves only a step or two to take on all the rows.
    starts = np.arange(0, len(x), -(-len(x) // _ROUGH_POINTS))
    moment, size, found = (
        np.add.reduceat(each, starts) for each in (ranking.weighted(x), sizes, finds)
    )
    rough = _fit(moment / size, size, found, flat)
    fitted = (rough and _fit(x, sizes, finds, rough[0])) or _fit(x, sizes, finds, flat)
    if not fitted:
        return None
    line, inverse = fitted
    influence = x  # whose room it takes
    for rows in chunks(len(x)):
        error = finds[rows] - sizes[rows] * _chance(x[rows], line)
        influence[rows] = error * (inverse[1, 0] + inverse[1, 1] * x[rows])
    slope, reach = float(line[1]) / unit, _reach(ranking, scope, influence) / unit
    return Measurement.of(finite_estimate(slope, slope - reach, slope + reach))


def _fit(x: Floats, sizes: Floats, finds: Finds, line: Floats) -> tuple[Floats, Floats] | None:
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
    def entities(rows: Flags) -> int:
        found: set[int] = set()
        for some in chunks(len(rows)):
            ascending = np.sort(ranking.entity[some][rows[some]])
            found.update(ascending[run_ends(ascending)][:_FEWEST])
            if len(found) >= _FEWEST:
                break
        return len(found)

    return min(entities(ranking.positive), entities(~ranking.positive)) >= _FEWEST


def _reach(ranking: Ranking, scope: TargetScope, influence: Floats) -> float:
    """Half a 95% interval, from what each row does to an estimate. An entity's rows go together."""
    targets = scope.targets
    if not (targets.size == targets.n_entities and groups_for(targets.size)):  # slow, for nothing
        influence = np.bincount(ranking.entity, influence).astype(np.float64, copy=False)
    return Z_95 * math.sqrt(np.square(influence, out=influence).sum())
