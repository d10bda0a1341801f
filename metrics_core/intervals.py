"""From the draws of a metric to its 95% percentile interval."""

import math
from dataclasses import dataclass

import numpy as np

from metrics_core.arrays import Floats
from metrics_core.noise import TAIL
from metrics_core.results import Estimate


@dataclass(frozen=True)
class Spread:
    """A metric's value on the sample, and how it varies over the resamples that define it."""

    value: float
    lower: float
    median: float
    upper: float
    skew: float  # the third central moment over the second, so in the metric's units
    undefined_share: float

    @classmethod
    def of(cls, draws: Floats) -> "Spread":
        """`draws[0]` is the sample, and NaN is a resample on which the metric is undefined."""
        value, resampled = float(draws[0]), draws[1:]
        defined = np.sort(resampled[~np.isnan(resampled)])
        undefined_share = 1 - len(defined) / len(resampled)
        if not len(defined):
            return cls(value, value, value, value, 0.0, undefined_share)
        lower, median, upper = (_quantile(defined, level) for level in (TAIL, 0.5, 1 - TAIL))
        return cls(value, lower, median, upper, _skew(defined), undefined_share)

    @property
    def estimate(self) -> Estimate:
        return finite_estimate(self.value, self.lower, self.upper)


def finite_estimate(value: float, lower: float, upper: float) -> Estimate:
    if all(map(math.isfinite, (value, lower, upper))):
        return Estimate(value, lower, upper)
    return Estimate(reason="not_finite")


def _quantile(ascending: Floats, level: float) -> float:
    """NumPy's default quantile, without the overhead that outweighs a small grading."""
    position = level * (len(ascending) - 1)
    below, above = float(ascending[math.floor(position)]), float(ascending[math.ceil(position)])
    return below + (above - below) * (position % 1)


def _skew(ascending: Floats) -> float:
    width = float(ascending[-1]) - float(ascending[0])
    if not 0 < width < math.inf:
        return 0.0
    centred = (ascending - ascending[0]) / width  # scaled, so that no cube overflows
    centred -= centred.mean()
    squares = centred * centred
    return float((squares * centred).sum() / squares.sum()) * width
