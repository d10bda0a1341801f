"""How each registered metric is computed. A module for each family that shares a pass."""

from collections.abc import Sequence

import numpy as np

from metrics_core.measures import classes, curves, cuts, lists, losses  # noqa: F401 (they register)
from metrics_core.measures.measure import OVER_ALL_TARGETS, Measure, Undefined
from metrics_core.registry import Metric
from metrics_core.scopes import View


def plan(
    view: View, metrics: Sequence[Metric], terms: lists.ListTerms
) -> dict[str, Measure | Undefined]:
    """The measure of each metric on this view, by name."""
    if not view.scope.support.n_targets:
        return {metric.name: Undefined("no_covered_targets") for metric in metrics}
    tops = {metric.name: metric.top for metric in metrics if metric.top}
    measures = lists.measures(view, tops, terms) if tops else {}
    with np.errstate(over="ignore", invalid="ignore"):  # reported as `not_finite`
        for metric in metrics:
            if not metric.is_decision:
                at = () if metric.at is None else (metric.at,)
                measures[metric.name] = OVER_ALL_TARGETS[metric.family](view, *at)
    return curves.sharing_a_pass(measures)
