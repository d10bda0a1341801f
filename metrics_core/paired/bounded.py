"""The bounded mean, by betting (Waudby-Smith and Ramdas 2024), with oloproof's twenty bets.

Values lie in [−1, 1] here. A gambler who bets that their mean is above some level multiplies their
wealth by 1 / TAIL with a chance of at most TAIL if it is not (Markov's inequality).
"""

import math

import numpy as np

from metrics_core.arrays import Flags, Floats, Integers
from metrics_core.noise import TAIL
from metrics_core.paired import Bar

_BETS = np.arange(1, 21) / 21
_WINNING_LOG_WEALTH = math.log(len(_BETS) / TAIL)
_HALVINGS = 46
_GRID_STEPS = 1 << 14
_LOSS_TIE_GAIN = np.array([-1.0, 0.0, 1.0])


def lower_bound(values: Floats, counts: Floats) -> float:
    """The highest level that the sample rejects, rounded down. `counts` weigh the values."""
    rejected, kept = -1.0, 1.0
    for _ in range(_HALVINGS):
        level = (rejected + kept) / 2
        if has_won(counts @ log_returns(values, level)):
            rejected = level
        else:
            kept = level
    return rejected


def rate_lower_bound(gains: int, losses: int, size: int) -> float:
    return lower_bound(_LOSS_TIE_GAIN, np.array([losses, size - gains - losses, gains], float))


def rates_clear(gains: Integers, losses: Integers, sizes: Integers, bar: Bar) -> Flags:
    counts = np.column_stack([losses, sizes - gains - losses, gains])
    return has_won(counts @ log_returns(_LOSS_TIE_GAIN, bar.height))


def log_returns(values: Floats, level: float) -> Floats:
    """[value, bet]: the logarithm of what one case multiplies the wealth by."""
    return np.log1p(np.outer((values + 1) / (level + 1) - 1, _BETS))


def has_won(log_wealth: Floats) -> Flags:
    """Whether the mean wealth of the bets, which are on the last axis, has reached 1 / TAIL."""
    won: Flags = np.logaddexp.reduce(log_wealth, axis=-1) >= _WINNING_LOG_WEALTH
    return won


def grouped(differences: Floats) -> tuple[Floats, Floats]:
    """The distinct values and their counts, so that the cost does not grow with the cases.

    Where there are too many, each is shared between its neighbours on a fine grid. That keeps the
    mean and can only lower the wealth, so the bound stays valid. It moves by less than 1e-7.
    """
    values, counts = np.unique(differences, return_counts=True)
    if len(values) <= _GRID_STEPS:
        return values, counts.astype(np.float64)
    place = (values + 1) / 2 * _GRID_STEPS
    below = np.minimum(place.astype(np.int64), _GRID_STEPS - 1)
    upward = counts * (place - below)
    shares = np.bincount(np.append(below, below + 1), np.append(counts - upward, upward))
    used = np.flatnonzero(shares)
    return used * 2 / _GRID_STEPS - 1, shares[used].astype(np.float64)
