"""From the draws of a metric to its 95% percentile interval."""

import math

import numpy as np

from metrics_core.arrays import Floats
from metrics_core.results import Estimate

TAIL = 0.025


def interval(
    draws: Floats, *, stretch: float = 1.0, slack: float = 0.0, span: float = math.inf
) -> Estimate:
    """The value, `draws[0]`, with the central 95% of the resamples that are defined.

    The interval is stretched about its median, moved out by `slack`, and kept within ±`span`.
    """
    value = float(draws[0])
    if np.isinf(draws).any():
        return Estimate(reason="not_finite")
    resampled = np.sort(draws[1:][~np.isnan(draws[1:])])
    if not len(resampled):
        resampled = draws[:1]
    lower, median, upper = (_quantile(resampled, level) for level in (TAIL, 0.5, 1 - TAIL))
    lower = max(lower - (stretch - 1) * (median - lower) - slack, -span)
    upper = min(upper + (stretch - 1) * (upper - median) + slack, span)
    if not all(map(math.isfinite, (value, lower, upper))):
        return Estimate(reason="not_finite")
    return Estimate(value, lower, upper)


def _quantile(ascending: Floats, level: float) -> float:
    """NumPy's default quantile, without the overhead that outweighs a small grading."""
    position = level * (len(ascending) - 1)
    below, above = float(ascending[math.floor(position)]), float(ascending[math.ceil(position)])
    return below + (above - below) * (position % 1)
