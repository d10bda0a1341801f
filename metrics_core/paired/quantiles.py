"""A quantile of the differences, between two of their order statistics."""

import math
from fractions import Fraction

import numpy as np

from metrics_core.arrays import Flags, Floats, Integers
from metrics_core.noise import TAIL

_ALLOWED = TAIL * (1 - 1e-9)  # so that rounding never admits a rank


def bounding_ranks(size: int, level: Fraction) -> tuple[int, int]:
    """The ranks, from 1, between which the quantile lies. Either may fall outside the sample."""
    return _lower_rank(size, level), size + 1 - _lower_rank(size, 1 - level)


def at_rank(ascending: Floats, rank: int) -> float:
    if rank < 1:
        return -math.inf
    return float(ascending[rank - 1]) if rank <= len(ascending) else math.inf


def few_enough_below(below: Integers, sizes: Integers, level: Fraction) -> Flags:
    """Whether the lower bound clears a bar that so many of the differences are under."""
    from scipy.special import bdtr  # Slow to load, and only an undecided rule needs it.

    clear: Flags = bdtr(below, sizes, float(level)) <= _ALLOWED
    return clear


def _lower_rank(size: int, level: Fraction) -> int:
    """The largest r with Pr[Binomial(size, level) < r] within the tail."""
    mean = size * float(level)
    reach = 40 + 10 * math.sqrt(mean * (1 - level))  # beyond it lies less than 1e-20
    first, last = max(int(mean - reach), 0), min(int(mean + reach), size)
    counts = np.arange(first, last)
    ratios = (size - counts) / (counts + 1) * float(level / (1 - level))
    log_chances = np.append(0.0, np.cumsum(np.log(ratios)))
    at_most = np.cumsum(np.exp(log_chances - log_chances.max()))
    return first + int(np.searchsorted(at_most, _ALLOWED * at_most[-1], side="right"))
