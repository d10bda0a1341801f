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
_FEWEST_LEFT_ALONE, _NEGLIGIBLE = 10, 0.1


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

    Rates get Agresti and Caffo's interval. Amounts get one from their pooled variance or from each
    side's own, whichever is wider, since a small control group often lacks the largest amounts.
    """
    sides = [(outcomes[each], weights[each]) for each in (~is_control, is_control)]
    if min(len(values) for values, _ in sides) < _FEWEST_LEFT_ALONE:
        return Estimate(reason="insufficient_support")
    means = np.array([np.average(values, weights=each) for values, each in sides])
    counts = np.array([effective_count(each) for _, each in sides])
    centres = means
    if np.isin(outcomes, (0, 1)).all():
        centres = (means * counts + 1) / (counts + 2)
        variance = (centres * (1 - centres) / (counts + 2)).sum()
    else:
        own = np.array([np.cov(values, aweights=each) for values, each in sides])
        variance = max((own / counts).sum(), np.average(own, weights=counts) * (1 / counts).sum())
    centre, reach = centres[0] - centres[1], Z_95 * variance**0.5
    return Estimate(float(means[0] - means[1]), float(centre - reach), float(centre + reach))
