"""Pools a difference over periods of time that share entities.

The pooled difference is the mean of the periods' own. No score is ever ranked against one from
another period, so tracking the base rate earns nothing. An entity has one weight per resample in
every period, so periods that repeat the same entities are not mistaken for fresh evidence.

The false-pass rate is checked with `python -m benchmarks.backtests`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from weakref import WeakKeyDictionary

import numpy as np

from metrics_core.arrays import Floats, Integers
from metrics_core.grading import Grading
from metrics_core.intervals import Spread, finite_estimate
from metrics_core.measures.measure import Measure, with_ties_shared
from metrics_core.noise import TAIL
from metrics_core.registry import find_metric
from metrics_core.resampling import Resampler
from metrics_core.results import ClassName, Difference, Estimate
from metrics_core.tallies import Tally, WeightBlock


@dataclass(frozen=True)
class PeriodQuestion:
    """Without a candidate, only the reference is measured."""

    candidate: str | None
    reference: str
    metric: str
    of_class: ClassName | None = None


@dataclass(frozen=True)
class Guarded:
    """A difference on the sample and on each resample, and what the guards add to each bound."""

    draws: list[float]
    below: float
    above: float


@dataclass(frozen=True)
class Contribution:
    """What one period brings to the pool. It holds no entity's data."""

    reference: list[float]
    difference: Guarded | None = None
    ties_shared: Guarded | None = None


def contributions(
    grading: Grading, questions: Sequence[PeriodQuestion], *, entities: Integers, n_entities: int
) -> list[Contribution]:
    """For questions that have a value in this period.

    The `n_entities` of all periods are numbered in id order, and `entities` are this grading's.
    """
    measurer = grading.measurer
    measures = []
    for each in questions:
        views = measurer.pair(each.candidate or each.reference, each.reference, each.of_class)
        first, second = measurer.measures(views, each.metric)
        assert isinstance(first, Measure)
        assert isinstance(second, Measure)
        measures.append((first, second, with_ties_shared(first), with_ties_shared(second)))
    cohort = _Cohort(measurer.resampler, entities, n_entities)
    cohort.run([measure for four in measures for measure in four])

    def contribution(question: PeriodQuestion, four: Sequence[Measure]) -> Contribution:
        first, second, first_shared, second_shared = map(cohort.draws, four)
        if question.candidate is None:
            return Contribution(second.tolist())
        own = grading.difference(
            question.candidate, question.reference, question.metric, of_class=question.of_class
        )
        shared = (
            _guarded(first_shared - second_shared, own.ties_shared) if own.ties_shared else None
        )
        return Contribution(second.tolist(), _guarded(first - second, own), shared)

    return [contribution(*each) for each in zip(questions, measures, strict=True)]


def pooled_reference(periods: Sequence[Contribution]) -> Estimate:
    return Spread.of(_mean([each.reference for each in periods])).estimate


def pooled_difference(periods: Sequence[Contribution], metric: str) -> Difference:
    """Each bound of the percentile interval moves out by the mean of the periods' guards.

    Those do not shrink as periods are added, since the same entities can be lucky in all of them.
    """
    differences = [each.difference for each in periods if each.difference]
    shared = [tied for each in periods if (tied := each.ties_shared or each.difference)]
    reference = _mean([each.reference for each in periods])
    difference = _mean([each.draws for each in differences])
    widened, spread = _widened(differences), Spread.of(difference)
    too_often_undefined = "insufficient_support" if spread.undefined_share > TAIL else None
    return Difference(
        **vars(widened),
        first=Spread.of(reference + difference).estimate,
        second=Spread.of(reference).estimate,
        higher_is_better=find_metric(metric).higher_is_better,
        withheld=widened.reason or too_often_undefined,
        unguarded=spread.estimate,
        ties_shared=_widened(shared) if any(each.ties_shared for each in periods) else None,
    )


class _Cohort:
    """Resamples the entities of all periods, and gives one period's measures their own weights."""

    def __init__(self, own: Resampler, entities: Integers, n_entities: int) -> None:
        self._entities = entities
        self._has_everyone = len(entities) == n_entities
        self._resampler = own if self._has_everyone else own.for_entities(n_entities)
        self._tallies: dict[Tally, Tally] = {}
        self._parts: WeakKeyDictionary[WeightBlock, WeightBlock] = WeakKeyDictionary()

    def run(self, measures: Sequence[Measure]) -> None:
        self._resampler.run(self._lifted(tally) for each in measures for tally in each.tallies)

    def draws(self, measure: Measure) -> Floats:
        totals = (self._resampler.totals(self._lifted(tally)) for tally in measure.tallies)
        with np.errstate(over="ignore", invalid="ignore"):
            return measure.formula(*totals)

    def _lifted(self, tally: Tally) -> Tally:
        if self._has_everyone:
            return tally
        return self._tallies.setdefault(tally, lambda block: self._part_of(block).tally(tally))

    def _part_of(self, block: WeightBlock) -> WeightBlock:
        if block not in self._parts:
            self._parts[block] = block.part(self._entities)
        return self._parts[block]


def _guarded(draws: Floats, own: Estimate) -> Guarded:
    assert own.lower is not None
    assert own.upper is not None
    plain = Spread.of(draws)
    return Guarded(draws.tolist(), plain.lower - own.lower, own.upper - plain.upper)


def _widened(periods: Sequence[Guarded]) -> Estimate:
    plain = Spread.of(_mean([each.draws for each in periods]))
    below = max(fmean(each.below for each in periods), 0.0)
    above = max(fmean(each.above for each in periods), 0.0)
    return finite_estimate(plain.value, plain.lower - below, plain.upper + above)


def _mean(draws: Sequence[list[float]]) -> Floats:
    mean: Floats = np.mean(draws, axis=0)
    return mean
