"""Metrics of the whole ranking. Tied scores are one step of the curve, whatever their order."""

from dataclasses import replace

import numpy as np

from metrics_core.arrays import Flags, Floats, divide
from metrics_core.kernels import curve_sums
from metrics_core.measures.measure import Measure, Undefined, registered
from metrics_core.resampling import Tally, WeightBlock
from metrics_core.scopes import Ranking, View

CHANCE_AUC = 0.5


@registered
def auc(view: View) -> Measure | Undefined:
    """The area under the ROC curve. A resample that lacks a class takes 0.5."""
    return auc_of(view.ranked_targets)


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
        return _missing_class(view.ranked_targets) or Undefined("no_time_with_both_classes")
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
    area, precision = measures.get("auc"), measures.get("average_precision")
    if isinstance(area, Measure) and isinstance(precision, Measure):
        return measures | {"auc": replace(area, tallies=precision.tallies)}
    return measures


def auc_of(ranking: Ranking) -> Measure | Undefined:
    return _missing_class(ranking) or Measure((_curve(ranking, with_precision=False),), _mean_area)


def _missing_class(ranking: Ranking) -> Undefined | None:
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
    entity, positive = ranking.entity, ranking.positive
    ends_step = _step_ends(ranking, with_precision=with_precision)

    def tally(block: WeightBlock) -> Floats:
        sums = curve_sums(block.weights, entity, positive, ends_step, with_precision)
        return np.array(sums, dtype=np.float64)

    return tally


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
