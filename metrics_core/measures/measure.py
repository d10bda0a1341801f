"""A measure: the tallies that one metric needs from each resample, and the formula over them."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from metrics_core.arrays import Floats
from metrics_core.resampling import Resampler, Tally


@dataclass(frozen=True)
class Undefined:
    reason: str


@dataclass(frozen=True, eq=False)
class Measure:
    tallies: tuple[Tally, ...]
    formula: Callable[..., Floats]  # takes each tally's totals; NaN leaves a resample out
    span: float = 1.0  # the most that two arms can differ by

    def draws(self, resampler: Resampler) -> Floats:
        """The metric on the sample itself, then on each resample."""
        with np.errstate(over="ignore", invalid="ignore"):
            return self.formula(*map(resampler.totals, self.tallies))

    def observed(self, resampler: Resampler) -> float:
        return float(self.formula(*map(resampler.observed, self.tallies))[0])


@dataclass(frozen=True, eq=False, kw_only=True)
class ListMeasure(Measure):
    n_top: int
    one_hit: float  # what one more positive on the list adds to the metric
    ties_shared: "ListMeasure | None" = None  # the same with ties shared, if there are any


@dataclass(frozen=True, eq=False, kw_only=True)
class LossMeasure(Measure):
    """A function of a total loss, which is the first tally."""

    loss_by_entity: Floats
    span: float = math.inf
