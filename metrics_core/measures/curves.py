"""Metrics of the whole ranking. Tied scores are one step of the curve, whatever their order."""

from dataclasses import replace

import numpy as np

from metrics_core.arrays import Flags, Floats, divide
from metrics_core.measures.measure import CutMeasure, LorenzMeasure, Measure, Undefined, registered
from metrics_core.scopes import Ranking, View
from metrics_core.tails import in_the_tail
from metrics_core.tallies import Tally, WeightBlock

CHANCE_AUC = 0.5
_ROUNDING = 1e-10  # of the square of a resample's size


@registered
def auc(view: View) -> Measure | Undefined:
    """The area under the ROC curve. A resample that lacks a class takes 0.5."""
    return auc_of(view.ranked_targets)


@registered
def gini(view: View) -> Measure | Undefined:
    """Twice the AUC, less one (Somers' D)."""
    area = auc(view)
    if isinstance(area, Undefined):
        return area
    return Measure(area.tallies, lambda curve: 2 * _mean_area(curve) - 1, span=2.0, worst=-1.0)


@registered
def ks(view: View) -> Measure | Undefined:
    """The one-sided Kolmogorov-Smirnov statistic, so a score that runs backwards gets about 0.

    A cut never splits a tie. A resample that lacks a class takes 0.
    """
    scope, ranking = view.scope, view.ranked_targets
    if undefined := missing_class(ranking):
        return undefined
    corners = _step_ends(ranking, with_precision=False)

    def tally(block: WeightBlock) -> Floats:
        totals = block.tally(scope.class_totals)
        steps = divide(np.sign(totals.prod(axis=0, dtype=float)) * [[-1], [1]], totals, otherwise=0)
        return block.widest_gap(ranking.rows, corners, steps).clip(max=1)

    stakes, positives = scope.target_stakes, scope.targets.total(scope.covered & scope.positive)
    return CutMeasure(
        (tally,),
        lambda gap: gap,
        one_hit=max(stakes.hit / positives, stakes.miss / (scope.n_copies - positives)),
        open_tail=stakes.open_tail,
        picks_its_cut=True,
    )


@registered
def normalized_gini(view: View) -> Measure | Undefined:
    """The area between the Lorenz curve and the diagonal, over that of the perfect ranking.

    Adding one amount to every outcome changes neither area, so outcomes may be negative.
    """
    scope = view.scope
    if not scope.deviations[scope.covered].any():
        return Undefined("constant_target")
    if not np.isfinite(scope.by_entity(np.abs(scope.deviations)).sum()):
        return Undefined("not_finite")

    def formula(own: Floats, perfect: Floats) -> Floats:
        most = _lorenz_area(perfect)
        most[most <= _ROUNDING * perfect[1] ** 2] = 0
        return divide(_lorenz_area(own), most, otherwise=np.nan).clip(-1, 1)

    ranking, sizes = view.ranked_targets, scope.targets.weighted(np.abs(scope.deviations))
    largest = -view.scores.values[in_the_tail(sizes * scope.covered)]
    start, end = (np.searchsorted(-ranking.scores, largest, side) for side in ("left", "right"))
    ahead_of = ranking.places.ahead_of
    return LorenzMeasure(
        (_lorenz(view), _lorenz(scope.by_outcome)),
        formula,
        span=2.0,
        worst=-1.0,
        places_of_largest=(ahead_of(start) + ahead_of(end)) / (2 * scope.n_copies),
    )


def _lorenz(view: View) -> Tally:
    """The ROC curve's pass, with amounts of a mean size of 1 in place of positives."""
    if view.lorenz is None:
        scope = view.scope
        size = scope.by_entity(np.abs(scope.deviations)).sum() / scope.n_copies
        ranking = view.rank(scope.covered, positive=scope.deviations / size)
        view.lorenz = _curve(replace(ranking, copies=ranking.sizes.copy()), with_precision=False)
    return view.lorenz


def _lorenz_area(curve: Floats) -> Floats:
    found, rows, double_area, _ = curve
    area: Floats = double_area - found * (rows - found)
    return area


def auc_at_each_time(view: View) -> dict[int, Measure | Undefined]:
    scope, targets = view.scope, view.scope.targets
    return {
        time: auc_of(view.rank(scope.covered & (targets.time == time)))
        for time in targets.prediction_times or ()
    }


@registered
def auc_within_time(view: View) -> Measure | Undefined:
    """The mean AUC over the prediction times whose covered targets hold both classes."""
    if view.scope.targets.prediction_times is None:
        return Undefined("too_many_prediction_times")
    aucs = [each for each in auc_at_each_time(view).values() if isinstance(each, Measure)]
    if not aucs:
        return missing_class(view.ranked_targets) or Undefined("no_time_with_both_classes")
    return Measure(tuple(each.tallies[0] for each in aucs), _mean_area)


@registered
def average_precision(view: View) -> Measure | Undefined:
    """The step-wise area under the precision-recall curve. 0 in a resample with no positive."""
    ranking = view.ranked_targets
    if not ranking.positive.any():
        return Undefined("no_positive_targets")
    return Measure((_curve(ranking, with_precision=True),), _mean_precision)


def sharing_a_pass(measures: dict[str, Measure | Undefined]) -> dict[str, Measure | Undefined]:
    """The pass that gives the average precision also gives the AUC, to the last bit."""
    precision = measures.get("average_precision")
    areas = {
        name: area for name in ("auc", "gini") if isinstance(area := measures.get(name), Measure)
    }
    if not areas:
        return measures
    shared = precision if isinstance(precision, Measure) else next(iter(areas.values()))
    return measures | {name: replace(area, tallies=shared.tallies) for name, area in areas.items()}


def auc_of(ranking: Ranking) -> Measure | Undefined:
    return missing_class(ranking) or Measure((_curve(ranking, with_precision=False),), _mean_area)


def missing_class(ranking: Ranking) -> Undefined | None:
    if not ranking.positive.any():
        return Undefined("no_positive_targets")
    return Undefined("no_negative_targets") if ranking.positive.all() else None


def _mean_area(*curves: Floats) -> Floats:
    """The mean AUC of the curves that hold both classes, or chance if none does."""
    total, defined = np.zeros((2, curves[0].shape[-1]))
    for positives, rows, double_area, _ in curves:
        pairs = positives * (rows - positives)
        total += divide(double_area, 2 * pairs, otherwise=0.0)
        defined += pairs > 0
    return divide(total, defined, otherwise=CHANCE_AUC)


def _mean_precision(curve: Floats) -> Floats:
    positives, _, _, precision = curve
    return divide(precision, positives, otherwise=0.0)


def _curve(ranking: Ranking, *, with_precision: bool) -> Tally:
    rows, ends_step = ranking.rows, _step_ends(ranking, with_precision=with_precision)
    return lambda block: block.curve_sums(rows, ends_step, with_precision=with_precision)


def _step_ends(ranking: Ranking, *, with_precision: bool) -> Flags:
    """The ends of ties, less those in the middle of a straight stretch of the curve."""
    positive, ends_tie = ranking.positive, ranking.ends_tie
    untied = ends_tie.copy()
    untied[1:] &= ends_tie[:-1]
    straight = untied[:-1] & untied[1:] & (positive[:-1] == positive[1:])
    if with_precision:
        straight &= ~positive[1:]  # precision changes at every positive
    ends_step = ends_tie.copy()
    ends_step[:-1] &= ~straight
    return ends_step
