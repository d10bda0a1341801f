"""oloproof's conditional exact bound for a difference of rates.

The difference is θ(2π − 1), with θ the share of pairs that are discordant and π the share of those
that are gains. Each gets Clopper–Pearson limits, with half of the error.
"""

import numpy as np
from scipy.special import betaincinv

from metrics_core.arrays import Flags, Floats, Integers
from metrics_core.noise import TAIL
from metrics_core.paired import Bar


def rate_lower_bound(gains: int, losses: int, size: int) -> float:
    return float(_lower_bounds(np.array([gains]), np.array([losses]), np.array([size]))[0])


def rates_clear(gains: Integers, losses: Integers, sizes: Integers, bar: Bar) -> Flags:
    bounds = _lower_bounds(gains, losses, sizes)
    return bounds > bar.height if bar.is_strict else bounds >= bar.height


def _lower_bounds(gains: Integers, losses: Integers, sizes: Integers) -> Floats:
    discordant = gains + losses
    net_gain = 2 * _least_share(gains, discordant) - 1
    least, most = _least_share(discordant, sizes), 1 - _least_share(sizes - discordant, sizes)
    return np.minimum(net_gain * least, net_gain * most)


def _least_share(hits: Integers, trials: Integers) -> Floats:
    return np.where(hits > 0, betaincinv(np.maximum(hits, 1), trials - hits + 1, TAIL / 2), 0.0)
