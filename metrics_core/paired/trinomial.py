"""Kernels over the counts of gains and losses among `size` pairs."""

import math

import numpy as np

from metrics_core.arrays import Floats, Integers
from metrics_core.jit import kernel

_Z = 1.959963984540054  # the normal quantile that leaves TAIL above it
_TIE = 1e-9
# Sums leave out binomial tails that Bernstein's inequality puts below exp(−this), about 1e-10.
_LOG_NEGLIGIBLE = 23.0
_NEARLY_ZERO = 1e-15
_TOO_SMALL_TO_UPDATE = 1e-200


@kernel
def _signed_root(gains: int, losses: int, size: int, difference: float) -> float:
    """The signed root of the likelihood ratio against this difference."""
    b = (2 * size - gains + losses) * difference - gains - losses
    discriminant = b * b + 8.0 * size * losses * difference * (1 - difference)
    q = (math.sqrt(max(discriminant, 0.0)) - b) / (4 * size)
    deviance = 0.0
    for count, chance in (
        (gains, q + difference),
        (losses, q),
        (size - gains - losses, 1 - 2 * q - difference),
    ):
        if count:
            deviance += 2 * count * math.log(count / (size * max(chance, 1e-300)))
    return math.copysign(math.sqrt(max(deviance, 0.0)), gains - losses - size * difference)


@kernel
def likelihood_limits(gains: Integers, losses: Integers, sizes: Integers) -> Floats:
    """The approximate lower bound of each outcome, by which outcomes are ranked."""
    limits = np.empty(len(sizes))
    for i in range(len(sizes)):
        low, high = -1.0, (gains[i] - losses[i]) / sizes[i]
        for _ in range(52):
            middle = (low + high) / 2
            if _signed_root(gains[i], losses[i], sizes[i], middle) >= _Z:
                low = middle
            else:
                high = middle
        limits[i] = low
    return limits


@kernel
def least_gains(size: int, limit: float) -> Integers:
    """For each count of losses, the gains from which an outcome ranks at `limit` or above.

    It never falls, so the chance of these outcomes rises with gains and falls with losses.
    """
    least = np.empty(size + 1, dtype=np.int64)
    gains = 0
    for losses in range(size + 1):
        while gains + losses <= size and _signed_root(gains, losses, size, limit) < _Z - _TIE:
            gains += 1
        least[losses] = gains
    return least


@kernel
def _binomial(hits: int, trials: int, chance: float) -> float:
    if not 0 <= hits <= trials:
        return 0.0
    ways = math.lgamma(trials + 1) - math.lgamma(hits + 1) - math.lgamma(trials - hits + 1)
    return math.exp(ways + hits * math.log(chance) + (trials - hits) * math.log1p(-chance))


@kernel
def _likely_counts(trials: int, chance: float) -> tuple[int, int]:
    mean, third = trials * chance, _LOG_NEGLIGIBLE / 3
    reach = third + math.sqrt(third * third + 2 * _LOG_NEGLIGIBLE * mean * (1 - chance))
    return max(int(mean - reach), 0), min(int(mean + reach) + 1, trials)


@kernel
def _chance_of(least: Integers, gain_chance: float, loss_chance: float) -> float:
    """Walks down the counts of losses, carrying the chance of enough gains among the other pairs.

    Each step adds to that tail and updates one binomial term by a ratio, so none calls a function.
    """
    size = len(least) - 1
    q = min(max(loss_chance, _NEARLY_ZERO), 1 - _NEARLY_ZERO)
    p = min(max(gain_chance / (1 - q), _NEARLY_ZERO), 1 - _NEARLY_ZERO)
    odds_against_gain, odds_against_loss = (1 - p) / p, (1 - q) / q
    fewest, most = _likely_counts(size, q)
    others = size - most
    # `tail` is the chance of more than `edge` gains, and `term` that of exactly so many.
    edge = max(_likely_counts(others, p)[1], least[most] - 1)
    tail = term = weight = total = 0.0
    for losses in range(most, fewest - 1, -1):
        while True:
            if term < _TOO_SMALL_TO_UPDATE:
                term = _binomial(edge, others, p)
            if edge < least[losses]:
                break
            tail += term
            term *= edge / max(others - edge + 1, 1) * odds_against_gain
            edge -= 1
        if weight < _TOO_SMALL_TO_UPDATE:
            weight = _binomial(losses, size, q)
        total += weight * tail
        weight *= losses / (others + 1) * odds_against_loss
        tail += p * term
        others += 1
        term *= others / max(others - edge, 1) * (1 - p)
    return total


@kernel
def chances_of(least: Integers, gain_chances: Floats, loss_chances: Floats) -> Floats:
    """The chance of the outcomes that `least` marks, under each pair of chances."""
    chances = np.empty(len(loss_chances))
    for i in range(len(chances)):
        chances[i] = _chance_of(least, gain_chances[i], loss_chances[i])
    return chances
