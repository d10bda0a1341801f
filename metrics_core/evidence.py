"""How much a scope of targets can say about a metric, whichever arms are compared on it."""

from dataclasses import dataclass, replace

import numpy as np

from metrics_core.arrays import Floats, count, run_ends
from metrics_core.registry import Metric
from metrics_core.scopes import TargetScope

_HEAVY_KURTOSIS = 30  # a bell curve has 3
_TIMES_THAT_ADD_UP = 7


@dataclass(frozen=True)
class Evidence:
    coverage: float  # of the targets, or of the entities for a decision metric
    smallest_class: int  # in entities; for a regression, all of them
    effective_entities: float  # fewer than that when a handful of them carry the metric
    heaviness: float = 0.0  # of a regression outcome's tail, from 0 to 1


def weigh_evidence(scope: TargetScope, metric: Metric) -> Evidence:
    if metric.is_decision:
        return _of_latest_targets(scope) if scope.is_binary else _of_latest_amounts(scope)
    if scope.targets.task == "regression":
        return _of_amounts(scope, power=1 if metric.name == "mae" else 2)
    evidence = _of_classes(scope)
    if metric.name == "auc_within_time":
        effective = min(evidence.effective_entities, _effective_within_time(scope))
        return replace(evidence, effective_entities=effective)
    return evidence


def _of_latest_targets(scope: TargetScope) -> Evidence:
    entities, positives = scope.support.n_entities, scope.support.n_positive_entities or 0
    smallest = min(positives, entities - positives)
    return Evidence(entities / scope.targets.n_latest, smallest, max(smallest, 1))


def _of_latest_amounts(scope: TargetScope) -> Evidence:
    """An entity counts by its share of the total, so one with nothing does not count."""
    amounts = scope.targets.outcome[scope.latest]
    effective = _effective_count(amounts / amounts.max()) if amounts.any() else 1.0
    return Evidence(len(amounts) / scope.targets.n_latest, count(amounts > 0), effective)


def _of_classes(scope: TargetScope) -> Evidence:
    """An entity is in a class when any of its covered targets is."""
    targets = scope.targets
    n_classes = len(targets.classes) or 2
    outcome = targets.outcome[scope.covered]
    if targets.n_entities == targets.size:
        entities = total = squares = np.bincount(outcome, minlength=n_classes)
    else:
        pairs = np.sort(targets.entity[scope.covered].astype(np.int64) * n_classes + outcome)
        last = np.flatnonzero(run_ends(pairs))
        sizes, of_class = np.diff(last, prepend=-1), pairs[last] % n_classes
        entities, total, squares = (np.bincount(of_class, sizes**n, n_classes) for n in (0, 1, 2))
    effective = total**2 / np.maximum(squares, 1)  # Kish's count, for each class
    return Evidence(_target_coverage(scope), int(entities.min()), max(float(effective.min()), 1))


def _of_amounts(scope: TargetScope, *, power: int) -> Evidence:
    """An entity counts by its share of the loss that a constant forecast would make."""
    entities = count(scope.targets_by_entity > 0)
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = scope.deviations / np.abs(scope.deviations[scope.covered]).max()
        mean = scope.by_entity(scaled).sum() / scope.support.n_targets
        shares = scope.by_entity(np.abs(scaled - mean) ** power)
    if not shares.sum() > 0:  # a constant outcome
        shares = scope.targets_by_entity
    effective = _effective_count(shares)
    heaviness = min(entities / effective / _HEAVY_KURTOSIS, 1.0)
    return Evidence(_target_coverage(scope), entities, effective, heaviness)


def _effective_within_time(scope: TargetScope) -> float:
    """A mean of AUCs is as noisy as its thinnest times, and each of them resamples too narrowly.

    So many thin times count for no more than a few.
    """
    targets = scope.targets
    assert targets.time is not None
    assert targets.prediction_times is not None
    period = np.searchsorted(targets.prediction_times, targets.time[scope.covered])
    positives = np.bincount(period, scope.positive[scope.covered])
    smallest = np.minimum(positives, np.bincount(period) - positives)
    smallest = smallest[smallest > 0]
    harmonic_mean = 1 / float(np.mean(1 / smallest))
    return harmonic_mean * min(len(smallest), _TIMES_THAT_ADD_UP)


def _effective_count(shares: Floats) -> float:
    """Kish's effective sample size."""
    return float(shares.sum() ** 2 / (shares**2).sum())


def _target_coverage(scope: TargetScope) -> float:
    return scope.support.n_targets / scope.targets.size
