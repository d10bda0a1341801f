"""A measure: the tallies that one metric needs from each resample, and the formula over them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from metrics_core.arrays import Floats
from metrics_core.intervals import Spread
from metrics_core.resampling import Resampler
from metrics_core.tallies import Tally
from metrics_core.weights import MAX_WEIGHT


@dataclass(frozen=True)
class Undefined:
    reason: str


@dataclass(eq=False)
class Measure:
    tallies: tuple[Tally, ...]
    formula: Callable[..., Floats]  # takes each tally's totals; NaN leaves a resample out
    span: float = 1.0  # the most that two arms can differ by
    averaged_classes: int = 1
    worst: float = 0.0  # its value, or its total loss, were the arm wrong about everyone
    _draws: Floats | None = field(default=None, init=False)
    _spread: Spread | None = field(default=None, init=False)

    def draws(self, resampler: Resampler) -> Floats:
        """The metric on the sample itself, then on each resample."""
        if self._draws is None:
            with np.errstate(over="ignore", invalid="ignore"):
                self._draws = self.formula(*map(resampler.totals, self.tallies))
        return self._draws

    def spread(self, resampler: Resampler) -> Spread:
        if self._spread is None:
            self._spread = Spread.of(self.draws(resampler))
        return self._spread

    def observed(self, resampler: Resampler) -> float:
        """The value alone, which needs no bootstrap."""
        return float(self.formula(*map(resampler.observed, self.tallies))[0])


@dataclass(eq=False, kw_only=True)
class CutMeasure(Measure):
    """A function of what lies above one cut of the ranking."""

    one_hit: float  # what one more positive above it, or one large amount, does to the metric
    open_tail: float  # from 0 to 1: whether the sample may lack far larger ones
    picks_its_cut: bool = False  # wherever the arm looks best


@dataclass(eq=False, kw_only=True)
class ListMeasure(CutMeasure):
    length: float
    holds_everyone: bool
    ties_shared: "ListMeasure | None" = None  # the same with ties shared, if there are any


@dataclass(eq=False, kw_only=True)
class LorenzMeasure(Measure):
    places_of_largest: Floats  # how far down the arm ranks the largest amounts, from 0 to 1


@dataclass(eq=False, kw_only=True)
class LossMeasure(Measure):
    """A function of a total loss, which is the first tally."""

    by_entity: Callable[[], Floats]
    error_kurtosis: float = 0.0  # for a loss that squares unbounded errors
    unseen_loss: float = 0.0  # on a larger outcome than the sample has, if it does not show itself
    span: float = math.inf


# Takes a view and then, for a metric that is read at a share, that share.
Planner = Callable[..., Measure | Undefined]
OVER_ALL_TARGETS: dict[str, Planner] = {}


def registered(planner: Planner) -> Planner:
    """Makes a function the measure of the metric or family in the registry that has its name."""
    OVER_ALL_TARGETS[planner.__name__] = planner
    return planner


def with_ties_shared(measure: Measure) -> Measure:
    return (isinstance(measure, ListMeasure) and measure.ties_shared) or measure


def could_overflow(amounts: Floats) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        return not np.isfinite(amounts.sum() * MAX_WEIGHT)
