"""What a monitor decides: when to raise the alarm, and what contacting a list achieved.

Both are simulated by `python -m benchmarks.monitoring`.
"""

from collections.abc import Sequence

import numpy as np

from metrics_core.arrays import Flags, Floats
from metrics_core.noise import TAIL, Z_95
from metrics_core.results import Difference, Estimate
from metrics_core.tails import effective_count

FALSE_ALARMS = 0.05  # over all of a budget's looks and comparisons

_SPENT = 0.04  # The rest is for the error of an interval that is stretched so far.
_FEWEST_LEFT_ALONE, _FEW, _NEGLIGIBLE = 10, 20, 0.1


def is_proven_behind(
    difference: Difference, *, looks: int, comparisons: int, margin: float = 0.0
) -> bool:
    """Each comparison gets an equal share, which holds however much the looks have in common."""
    return difference.is_worse(looks * comparisons * TAIL / _SPENT, margin)


def weights_if_left_alone(lists: Sequence[tuple[Flags, float]]) -> Floats | None:
    """How many targets each stands for, if no list contacted it. None if too few can be so.

    Each list is who was drawn for it, and the chance that it held one of them back.
    """
    if not all(chance for drawn, chance in lists if drawn.any()):
        return None
    weights: Floats = np.prod([np.where(drawn, 1 / (p or 1), 1) for drawn, p in lists], axis=0)
    sizes, counts = np.unique(weights[weights > 1], return_counts=True)
    unseen = counts[counts / sizes < _FEWEST_LEFT_ALONE - 0.5].sum()
    return weights if unseen <= _NEGLIGIBLE * counts.sum() else None


def effect_of_contact(outcomes: Floats, is_control: Flags, weights: Floats) -> Estimate:
    """The mean outcome of those contacted, less that of those held back at random.

    Rates get Agresti and Caffo's interval. A control group often lacks the largest amounts, so for
    amounts a small one borrows from the pooled variance, and the skewed side is stretched.
    """
    sides = [(outcomes[each], weights[each]) for each in (~is_control, is_control)]
    if min(len(values) for values, _ in sides) < _FEWEST_LEFT_ALONE:
        return Estimate(reason="insufficient_support")
    means = np.array([np.average(values, weights=each) for values, each in sides])
    counts = np.array([effective_count(each) for _, each in sides])
    value = float(means[0] - means[1])
    if np.isin(outcomes, (0, 1)).all():
        centres = (means * counts + 1) / (counts + 2)
        reach = Z_95 * (centres * (1 - centres) / (counts + 2)).sum() ** 0.5
        centre = centres[0] - centres[1]
        return Estimate(value, float(centre - reach), float(centre + reach))
    spreads = np.array([np.cov(values, aweights=each) for values, each in sides])
    own = (spreads / counts).sum()
    pooled = np.average(spreads, weights=counts) * (1 / counts).sum()
    reach = Z_95 * (own + max(pooled - own, 0) * min(_FEW / counts.min(), 1)) ** 0.5
    cubes = [np.average((v - m) ** 3, weights=w) for (v, w), m in zip(sides, means, strict=True)]
    skew = np.dot(cubes, [1, -1] / counts**2)
    stretch = skew / own * (2 * Z_95**2 + 1) / 6 if own else 0  # Edgeworth's first term
    return Estimate(
        value, float(value - reach + min(stretch, 0)), float(value + reach + max(stretch, 0))
    )
