"""The guards against false wins: how far a difference is widened, and when it is not judged.

The constants are tuned with `python -m benchmarks.false_pass`.
"""

from dataclasses import dataclass

import numpy as np

from metrics_core.intervals import TAIL, interval
from metrics_core.measures.curves import CHANCE_AUC
from metrics_core.measures.measure import ListMeasure, LossMeasure, Measure
from metrics_core.registry import Metric
from metrics_core.resampling import Resampler
from metrics_core.results import Estimate
from metrics_core.scopes import Scope

MIN_ENTITIES = 30
STRETCH_ENTITIES = 10
LIST_SLACK_HITS = 2
LOSS_SLACK_ENTITIES = 3


@dataclass(frozen=True)
class Evidence:
    """How much a scope has to say about a metric."""

    coverage: float
    smallest_class: float  # in entities; all of them for a regression


def weigh_evidence(scope: Scope, metric: Metric) -> Evidence:
    support, targets = scope.support, scope.targets
    if metric.is_decision:
        positives = support.n_positive_entities or 0
        smallest = min(positives, support.n_entities - positives)
        return Evidence(support.n_entities / targets.n_entities, smallest)
    return Evidence(support.n_targets / targets.size, scope.entities_in_smallest_class)


def widened_difference(
    first: Measure, second: Measure, evidence: Evidence, resampler: Resampler
) -> Estimate:
    with np.errstate(over="ignore", invalid="ignore"):
        return interval(
            first.draws(resampler) - second.draws(resampler),
            stretch=1 + STRETCH_ENTITIES / max(evidence.smallest_class, 1),
            slack=_slack(first, second, resampler),
            span=first.span,
        )


def _slack(first: Measure, second: Measure, resampler: Resampler) -> float:
    """Room for what resampling cannot see: the hit or the huge loss that the sample missed."""
    if isinstance(first, ListMeasure):
        return LIST_SLACK_HITS * first.one_hit
    if isinstance(first, LossMeasure) and isinstance(second, LossMeasure):
        largest = np.abs(first.loss_by_entity - second.loss_by_entity).max()
        loss, *others = map(resampler.observed, first.tallies)
        loss = np.maximum(loss, resampler.observed(second.tallies[0]))
        raised = first.formula(loss + LOSS_SLACK_ENTITIES * largest, *others)
        return abs(float((raised - first.formula(loss, *others))[0]))
    return 0.0


def reason_to_withhold(
    measure: Measure, scope: Scope, evidence: Evidence, resampler: Resampler, min_coverage: float
) -> str | None:
    """The first guard that forbids judging, with causes ahead of their effects."""
    if evidence.coverage < min_coverage:
        return "low_coverage"
    if isinstance(measure, ListMeasure) and measure.n_top == scope.support.n_entities:
        return "list_covers_everyone"
    if evidence.smallest_class < MIN_ENTITIES:
        return "insufficient_support"
    if np.isnan(measure.draws(resampler)[1:]).mean() > TAIL:
        return "insufficient_support"
    return None


def looks_inverted(auc: Measure, resampler: Resampler) -> bool:
    """Whether the AUC and its whole interval are below chance."""
    if auc.observed(resampler) >= CHANCE_AUC:  # spares most arms a bootstrap of their own
        return False
    upper = interval(auc.draws(resampler)).upper
    return upper is not None and upper < CHANCE_AUC
