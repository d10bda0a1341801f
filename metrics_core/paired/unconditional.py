"""The exact unconditional bound for a difference of rates (Buehler 1957).

Outcomes are ranked by their likelihood-ratio limit. The bound is the largest difference under which
an outcome that ranks as high as the observed one has a chance of at most TAIL, whatever the chance
of a loss.
"""

import math
from bisect import bisect_left
from fractions import Fraction

import numpy as np

from metrics_core.arrays import Flags, Floats, Integers
from metrics_core.noise import TAIL
from metrics_core.paired import Bar
from metrics_core.paired.trinomial import chances_of, least_gains, likelihood_limits

_STEPS = 10_000  # a bound is a multiple of 1 / this
_ALLOWED = TAIL - 1e-8  # less what the kernels leave out, and their rounding
# Closer together at the ends, where the counts are small and the chance is jagged.
_GRID = np.sin(np.linspace(0, np.pi / 2, 129)) ** 2
_MOST_HALVINGS = 32
_MOST_WORK = 1 << 23  # open cells × √size. Past it, the next step down is far cheaper to prove.
_SIZES_CHECKED, _LARGEST_SIZE_PROVED = 65, 2_000


def rate_lower_bound(gains: int, losses: int, size: int) -> float:
    if losses == size:
        return -1.0
    [limit] = likelihood_limits(np.array([gains]), np.array([losses]), np.array([size]))
    least = least_gains(size, limit)
    # The bound is never many standard errors from the limit, and far ones are slow to try.
    near, reach = round(limit * _STEPS), math.ceil(2 * _STEPS / math.sqrt(size))
    steps = range(max(near - reach, 1 - _STEPS), min(near + reach, _STEPS))
    first_refuted = bisect_left(steps, True, key=lambda each: _is_refuted(least, each / _STEPS))
    step = steps.start + first_refuted - 1
    while step > -_STEPS and not _is_proved(least, step / _STEPS):
        step -= 1
    return step / _STEPS


def rates_clear(gains: Integers, losses: Integers, sizes: Integers, bar: Bar) -> Flags:
    """For projecting a sample size, which takes thousands of bounds.

    So it checks only the outcomes that come closest to the bar, large ones on the grid alone, and
    it stops at the first that falls short.
    """
    height = Fraction(repr(bar.height)) * _STEPS
    difference = (math.floor(height) + 1 if bar.is_strict else math.ceil(height)) / _STEPS
    limits = likelihood_limits(gains, losses, sizes)
    clear = np.ones(len(sizes), dtype=np.bool_)
    for place in np.sort(np.argsort(limits, kind="stable")[:_SIZES_CHECKED])[::-1]:
        least = least_gains(sizes[place], limits[place])
        if _is_refuted(least, difference) or (
            sizes[place] <= _LARGEST_SIZE_PROVED and not _is_proved(least, difference)
        ):
            clear[place] = False
            break
    return clear


def _is_refuted(least: Integers, difference: float) -> bool:
    return _exceeds(least, difference, _grid(difference))


def _is_proved(least: Integers, difference: float) -> bool:
    """For every chance of a loss, which no grid can show.

    Within a cell, the chance is at most that with its highest chance of a gain and its lowest
    chance of a loss. Cells are halved until that is low enough in each.
    """
    grid = _grid(difference)
    starts, ends = grid[:-1], grid[1:]
    for _ in range(_MOST_HALVINGS):
        is_open = chances_of(least, ends + difference, starts) > _ALLOWED
        starts, ends = starts[is_open], ends[is_open]
        if not len(starts):
            return True
        middles = (starts + ends) / 2
        sampled = middles[:: len(middles) // len(grid) + 1]
        if len(starts) * math.sqrt(len(least)) > _MOST_WORK or _exceeds(least, difference, sampled):
            break
        starts, ends = np.append(starts, middles), np.append(middles, ends)
    return False


def _exceeds(least: Integers, difference: float, loss_chances: Floats) -> bool:
    return bool(chances_of(least, loss_chances + difference, loss_chances).max() > _ALLOWED)


def _grid(difference: float) -> Floats:
    """Chances of a loss, from the least to the most that this difference allows."""
    least, most = max(0.0, -difference), (1 - difference) / 2
    grid: Floats = least + (most - least) * _GRID
    return grid
