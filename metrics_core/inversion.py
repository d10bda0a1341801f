"""Whether a comparator runs backwards, which would make it easy to beat."""

from collections.abc import Callable
from functools import partial

import numpy as np

from metrics_core.measures import curves
from metrics_core.measures.measure import Measure, Undefined
from metrics_core.registry import Metric
from metrics_core.resampling import Resampler
from metrics_core.scopes import TargetScope, View

Auc = Callable[[View], Measure | Undefined]


def aucs_that_show_direction(scope: TargetScope, metric: Metric) -> dict[str, Auc]:
    """By name, the pooled AUC and the AUC on the rows that the metric compares, if others.

    A score that follows the base rate over time can look right pooled, yet be backwards each time.
    """
    if scope.targets.task == "regression":
        pooled: dict[str, Auc] = {"auc_for_high_outcomes": _auc_for_high_outcomes}
        if metric.is_decision and scope.targets.n_latest < scope.targets.size:
            return pooled | {"latest_high": partial(_auc_for_high_outcomes, latest=True)}
        return pooled
    aucs: dict[str, Auc] = {"auc": curves.auc} if scope.is_binary else {}
    if metric.name == "auc_within_time":
        aucs[metric.name] = curves.auc_within_time
    if metric.is_decision and scope.targets.n_latest < scope.targets.size:
        aucs["auc_of_latest_targets"] = _auc_of_latest_targets
    return aucs


def is_below_chance(auc: Measure | Undefined, resampler: Resampler) -> bool:
    """Whether an AUC and its whole interval are."""
    # The value comes first, since it spares most arms a bootstrap that nobody asked for.
    return (
        isinstance(auc, Measure)
        and auc.observed(resampler) < curves.CHANCE_AUC
        and auc.spread(resampler).upper < curves.CHANCE_AUC
    )


def _auc_of_latest_targets(view: View) -> Measure | Undefined:
    return curves.auc_of(view.ranked_entities)


def _auc_for_high_outcomes(view: View, *, latest: bool = False) -> Measure | Undefined:
    """For outcomes above their median. Unlike a correlation, no one huge amount can sway it."""
    scope = view.scope
    rows, outcome = scope.latest if latest else scope.covered, scope.targets.outcome
    copies = None if scope.targets.copies is None else scope.targets.copies[rows]
    median = np.quantile(outcome[rows], 0.5, method="inverted_cdf", weights=copies)
    high = outcome > median
    if not high[rows].any():  # the median is also the maximum
        high = outcome == median
    return curves.auc_of(view.rank(rows, positive=high))
