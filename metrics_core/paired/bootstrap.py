"""Approximate intervals from the one entity bootstrap, with the case or its group as the entity."""

import math
from fractions import Fraction

import numpy as np

from metrics_core.arrays import Floats, Integers
from metrics_core.grading import grade
from metrics_core.noise import TAIL
from metrics_core.paired import PairedInterval, Widened
from metrics_core.paired.quantiles import at_rank, bounding_ranks
from metrics_core.results import Difference

_ARMS = ("candidate", "baseline")
# A sample shows none of this many expected changes with a chance of TAIL.
_UNSEEN_CHANGES = -math.log(TAIL)


def auc_difference(
    labels: Floats, candidate: Floats, baseline: Floats, groups: Integers | None
) -> tuple[PairedInterval, float | None, float | None]:
    """The interval, and then each run's own AUC."""
    arms = dict(zip(_ARMS, (candidate, baseline), strict=True))
    grading = grade(labels, arms, entities=groups, metrics=["auc"], declared_direction=_ARMS)
    difference = grading.difference(*_ARMS, "auc")
    return _interval(difference), difference.first.value, difference.second.value


def mean_difference(
    differences: Floats, groups: Integers | None, *, span: float, is_limit: bool = False
) -> PairedInterval:
    """`span` is how far one case could move: at most if it `is_limit`, else as far as seen."""
    # Against an outcome of zero, these two arms' absolute errors differ by just the differences.
    parts = np.maximum(differences, 0), np.maximum(-differences, 0)
    grading = grade(
        np.zeros(len(differences)),
        dict(zip(_ARMS, parts, strict=True)),
        entities=groups,
        task="regression",
        metrics=["mae"],
        declared_direction=_ARMS,
    )
    found = _interval(grading.difference(*_ARMS, "mae"))
    if found.lower is None or found.upper is None:
        return found
    # Where few cases changed, resampling them says nothing of the changes that were not met.
    unchanged = float(np.mean(differences == 0))
    reach = _UNSEEN_CHANGES * span * unchanged / _effective_entities(len(differences), groups)
    mean = float(np.mean(differences))
    lower, upper = min(found.lower, mean - reach), max(found.upper, mean + reach)
    limit = span if is_limit else math.inf
    return Widened(
        mean, max(lower, -limit), min(upper, limit), found.reason, resampled=found, unseen=reach
    )


def clustered_quantile(differences: Floats, groups: Integers, level: Fraction) -> PairedInterval:
    """Woodruff's (1952) interval: that of the share below the quantile, read back as values.

    It is never narrower than it would be for independent cases.
    """
    size = len(differences)
    order = np.lexsort((groups, differences))  # ties fall together by group, which is the worst
    ascending, rank = differences[order], math.ceil(level * size)
    in_smaller_part = np.arange(size) < rank if 2 * level <= 1 else np.arange(size) >= rank
    share = mean_difference(in_smaller_part.astype(np.float64), groups[order], span=1)
    if share.estimate is None or share.lower is None or share.upper is None:
        return share
    reach = math.ceil(size * max(share.upper - share.estimate, share.estimate - share.lower))
    low, high = bounding_ranks(size, level)
    return PairedInterval(
        at_rank(ascending, rank),
        at_rank(ascending, min(low, rank - reach)),
        at_rank(ascending, max(high, rank + reach)),
        share.reason,
    )


def _interval(difference: Difference) -> PairedInterval:
    reason = "interval_unavailable" if difference.lower is None else difference.withheld
    return PairedInterval(difference.value, difference.lower, difference.upper, reason)


def _effective_entities(size: int, groups: Integers | None) -> float:
    """Kish's count."""
    return size if groups is None else size**2 / float((np.bincount(groups) ** 2).sum())
