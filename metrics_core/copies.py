"""Sampling weights: how many copies of itself each target stands for.

In the code they are `copies`, since `weights` are the bootstrap's. A resample multiplies the two.
"""

import numpy as np
from numpy.typing import ArrayLike

from metrics_core.arrays import Floats, read_numbers

_LEAST, _MOST = 1e-12, 1e12  # for the largest weight
_WIDEST_RATIO = 1e9  # beyond it, the smallest are lost in the rounding of a sum


def read_weights(given: ArrayLike, size: int | None = None, *, must_count: bool = False) -> Floats:
    """Checked weights. They `must_count` entities for a list of a given length, or for money."""
    copies = read_numbers(given, "weights", size)
    if np.isnan(copies).any():
        raise ValueError("weights holds a missing value. Give 0 to leave a target out.")
    if (copies < 0).any():
        raise ValueError("weights holds a negative value. A weight is a number of copies.")
    if not copies.any():
        raise ValueError("weights are all 0, so there is nothing to grade.")
    largest = copies.max()
    if not _LEAST <= largest <= _MOST:
        raise ValueError(
            f"The largest of weights must be from {_LEAST:g} to {_MOST:g}. Rescale them all."
        )
    if copies[copies > 0].min() * _WIDEST_RATIO < largest:
        raise ValueError(
            f"The largest of weights is over {_WIDEST_RATIO:,.0f} times the smallest. "
            f"Set those below {largest / _WIDEST_RATIO:.3g} to 0."
        )
    if must_count and largest < 1:
        raise ValueError(
            f"weights are all below 1 and add up to {copies.sum():.6g}, but a list size, an alert "
            "budget and a value model count entities. Scale the weights so that each is the "
            "number of entities that its row stands for."
        )
    return copies
