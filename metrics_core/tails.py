"""How far a few entities carry a total, be it of amounts or of sampling weights."""

import math

import numpy as np
from numpy.typing import ArrayLike

from metrics_core.arrays import Flags, Floats, read_numbers

HEAVY_KURTOSIS = 30  # a bell curve has 3, and an exponential 9
_LARGE = 5  # the fifth largest tells the size of a tail more steadily than the largest
_TOP = 30


def has_heavy_tail(outcomes: ArrayLike) -> bool:
    """Whether so few of these amounts decide a squared error that R² can hardly be proven.

    That is a kurtosis above 15. Missing values are passed over.

    >>> has_heavy_tail([0] * 90 + [20] * 9 + [900])
    True
    """
    amounts = read_numbers(outcomes, "outcomes")
    amounts = amounts[~np.isnan(amounts)]
    if not len(amounts) or amounts.min() == amounts.max():
        return False
    amounts /= np.abs(amounts).max()
    return len(amounts) / effective_count((amounts - amounts.mean()) ** 2) > HEAVY_KURTOSIS / 2


def unit_deviance(outcome: Floats, forecast: Floats | float) -> Floats:
    """Poisson's, which grows far more slowly with an amount than its square does."""
    with np.errstate(divide="ignore", invalid="ignore"):
        surprise = np.where(outcome > 0, outcome * (np.log(outcome) - np.log(forecast)), 0.0)
    deviance: Floats = 2 * np.maximum(surprise - outcome + forecast, 0.0)
    return deviance


def effective_count(shares: Floats) -> float:
    """Kish's effective sample size."""
    squares = (shares**2).sum()
    return float(shares.sum() ** 2 / squares) if squares else 0.0


def large_one(amounts: Floats) -> float:
    return float(_largest(amounts, _LARGE)[0]) if len(amounts) else 0.0


def in_the_tail(amounts: Floats) -> Flags:
    return (amounts > 0) & (amounts >= float(_largest(amounts, _TOP)[0]))


def openness(amounts: Floats) -> float:
    """Whether larger ones are to be expected: 0 when the largest are all alike, and at most 1.

    It is Hill's estimate of the tail's index. The very largest count as a `large_one`, so that a
    sample which has them and one which lacks them agree.
    """
    top = np.log(_largest(amounts[amounts > 0], _TOP + 1))
    if len(top) <= _LARGE:
        return 0.0
    return min(float((top.clip(max=top[-_LARGE]) - top[0]).sum()) / (len(top) - _LARGE), 1.0)


def unseen_one(amounts: Floats) -> float:
    """How far one that is ten times as rare as a `large_one` would stand out from it."""
    return large_one(amounts) * (math.pow(10, openness(amounts)) - 1)


def _largest(amounts: Floats, n: int) -> Floats:
    """Ascending."""
    first = max(len(amounts) - n, 0)
    return np.sort(np.partition(amounts, first)[first:] if first else amounts)
