"""Metrics of predicted classes."""

import numpy as np

from metrics_core.arrays import Floats, divide
from metrics_core.measures.measure import Measure, Undefined, registered
from metrics_core.scopes import View
from metrics_core.tallies import WeightBlock


@registered
def macro_f1(view: View) -> Measure | Undefined:
    """The mean F1 over the classes in y. A class that a resample lacks scores 0 in it."""
    scope, predicted = view.scope, view.arm.predicted
    assert predicted is not None
    actual, n_classes = scope.targets.outcome, len(scope.targets.classes)
    correct = predicted == actual
    by_actual = scope.counts_of(scope.covered, actual + n_classes * correct, 2 * n_classes)
    wrong_by_predicted = scope.counts_of(scope.covered & ~correct, predicted, n_classes + 1)

    def tally(block: WeightBlock) -> Floats:
        missed, found = by_actual(block).reshape(2, n_classes, -1)
        false_alarms = wrong_by_predicted(block)[:n_classes]
        f1 = divide(2.0 * found, 2.0 * found + missed + false_alarms, otherwise=0.0)
        mean: Floats = np.mean(f1, axis=0)
        return mean

    return Measure((tally,), lambda f1: f1, averaged_classes=n_classes)
