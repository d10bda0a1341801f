"""How far a difference may lie from the truth, on this test set and on a larger one like it."""

import math
from dataclasses import dataclass
from statistics import NormalDist

TAIL = 0.025  # the chance that one bound of a 95% interval is wrong
Z_95 = 1.96


def bonferroni(comparisons: float, already: float = 1.0) -> float:
    """The stretch of a bound that shares its chance of being wrong among so many comparisons.

    Resamples are too few to show so thin a tail, so it is a bell curve's. `already` is a stretch
    that the bound has had before.
    """
    bell = NormalDist()
    reach = already * bell.inv_cdf(TAIL)
    return bell.inv_cdf(bell.cdf(reach) / max(comparisons, 1)) / reach


@dataclass(frozen=True)
class BoundReach:
    """The terms of the distance from the median of the resamples to one guarded bound."""

    seen: float  # the distance to the plain percentile bound
    skew: float
    misses: float  # the cost of the misses that a lucky sample lacks
    misses_seen: float  # as much of that as resampling allows for already
    losses: float  # the cost of the large losses that the sample may lack
    stretch: float
    tail_growth: float  # in a heavy tail, the largest amounts rise with this power of the entities
    allowance: float = 1.0  # for the number of candidates

    def at(self, growth: float = 1.0) -> float:
        """The distance with `growth` times the entities. Most guards fade faster than noise."""
        root = math.sqrt(growth)
        skewed = self.seen / root + self.skew / growth
        fading = math.pow(growth, 1 - self.tail_growth)
        unseen_misses = max(self.misses / fading - self.misses_seen / root, 0.0)
        distance = math.hypot(skewed, unseen_misses) + self.losses / fading
        return self.allowance * (1 + self.stretch / growth) * distance


@dataclass(frozen=True)
class Noise:
    below: BoundReach
    above: BoundReach
    standard_error: float
    n_entities: int
    support: float  # the smallest class, as a multiple of the least that is judged
    fixed_list: float | None  # a list's length, if it would not grow with the test set by itself
