"""Metrics read at one point of the ROC curve. A tie that spans the cut shares its places evenly.

That is what breaking the tie at random gives, so it favours neither a coarse nor a smooth score.
"""

from collections.abc import Callable
from fractions import Fraction

import numpy as np

from metrics_core.arrays import Floats, divide
from metrics_core.measures.curves import missing_class
from metrics_core.measures.measure import CutMeasure, Measure, Undefined, registered
from metrics_core.scopes import View
from metrics_core.tallies import Rows, WeightBlock

_JUST_PAST = 1 + 1e-12  # so that positives count up to the next negative, whatever the rounding


@registered
def recall(view: View, false_positive_rate: Fraction) -> Measure | Undefined:
    """The height of the ROC curve. A resample that lacks a class takes a random ranking's."""
    ranking, share = view.ranked_targets, float(false_positive_rate)

    def formula(found: Floats, totals: Floats) -> Floats:
        negatives, positives = totals
        return divide(found, positives * (negatives > 0), otherwise=share).clip(max=1)

    return missing_class(ranking) or _above_cut(
        view,
        ranking.sizes * ~ranking.positive,
        lambda totals: share * totals[0] * _JUST_PAST,
        formula,
        whole=view.scope.targets.total(view.scope.covered & view.scope.positive),
    )


@registered
def bad_rate(view: View, approval_rate: Fraction) -> Measure | Undefined:
    """The positives' share of the targets below the cut. 0 in an empty resample."""
    approved, declined = float(approval_rate), float(1 - approval_rate)

    def formula(found: Floats, totals: Floats) -> Floats:
        return divide(totals[1] - found, approved * totals.sum(axis=0), otherwise=0.0).clip(0, 1)

    return _above_cut(
        view,
        view.ranked_targets.sizes.copy(),
        lambda totals: declined * totals.sum(axis=0),
        formula,
        whole=approved * view.scope.n_copies,
    )


def _above_cut(
    view: View,
    room: Floats,
    places: Callable[[Floats], Floats],
    formula: Callable[[Floats, Floats], Floats],
    *,
    whole: float,
) -> Measure:
    """A formula over the positives found within so many places, if each row takes up its `room`.

    The places and the formula are given the totals of the negatives and of the positives.
    The metric is a share of the `whole`.
    """
    scope, ranking = view.scope, view.ranked_targets
    finds, ends_tie = ranking.finds.astype(np.float64), ranking.ends_tie

    def tally(block: WeightBlock) -> Floats:
        lengths = places(block.tally(scope.class_totals))[np.newaxis]
        return np.asarray(block.top_sums(Rows(ranking.entity, room, finds), ends_tie, lengths)[0])

    classes = scope.covered & ~scope.positive, scope.covered & scope.positive
    totals = np.array([[scope.targets.total(rows)] for rows in classes], dtype=np.float64)
    [length] = places(totals)
    across, up = (np.concatenate([[0.0], np.cumsum(each)[ends_tie]]) for each in (room, finds))
    found, stakes = np.interp(length, across, up), scope.target_stakes
    # One more negative above the cut pushes out its share of the positives there.
    hits = max(stakes.hit, stakes.miss * found / length)
    return CutMeasure(
        (tally, scope.class_totals),
        formula,
        one_hit=float(hits / whole),
        open_tail=stakes.open_tail,
    )
