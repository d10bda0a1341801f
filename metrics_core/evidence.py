"""How much a scope of targets can say about a metric, whichever arms are compared on it."""

from dataclasses import dataclass, replace

import numpy as np

from metrics_core.arrays import Flags, Floats, chunks, divide, run_ends, take
from metrics_core.registry import Metric
from metrics_core.scopes import TargetScope
from metrics_core.tails import HEAVY_KURTOSIS, effective_count, unit_deviance, unseen_one

_TIMES_THAT_ADD_UP = 7
_FEWEST_NEAR_THE_TOP = 20  # With fewer, the plain interval is already wide.


@dataclass(frozen=True)
class Evidence:
    coverage: float  # of the targets, or of the entities for a decision metric
    smallest_class: int  # in entities, effective ones under weights; for a regression, all of them
    effective_entities: float  # fewer than that when a handful of them carry the metric
    heaviness: float = 0.0  # of a regression outcome's tail, from 0 to 1
    heavy_share: float = 0.0  # of the metric, that a heavier entity than any here would hold
    whale_share: float = 0.0  # the same for a larger amount, in a ranking of amounts


def evidence_kind(scope: TargetScope, metric: Metric) -> str:
    """Metrics of one kind have the same evidence."""
    if metric.top is None:
        return metric.name
    by_value = metric.top.rate == "net_value" and scope.targets.values is not None
    return "values" if by_value else "lists"


def weigh_evidence(scope: TargetScope, metric: Metric) -> Evidence:
    targets = scope.targets
    if metric.is_decision and not scope.is_binary:
        return _of_latest_amounts(scope, targets.outcome)
    if metric.is_decision:
        evidence = _of_latest_targets(scope)
        if evidence_kind(scope, metric) == "values":
            assert targets.values is not None
            values = _of_latest_amounts(scope, targets.values)
            smallest = min(evidence.smallest_class, values.smallest_class)
            return _at_most(replace(evidence, smallest_class=smallest), values.effective_entities)
        return evidence
    if metric.name == "normalized_gini":
        return _of_ranked_amounts(scope)
    if targets.task == "regression":
        return _of_amounts(scope, metric)
    evidence = _of_classes(scope) if targets.copies is None else _of_weighted_classes(scope)
    if metric.name == "auc_within_time":
        return _at_most(evidence, _effective_within_time(scope))
    if metric.name == "average_precision" and targets.copies is not None:
        return _at_most(evidence, _effective_among_positives(scope))
    return evidence


def _at_most(evidence: Evidence, effective: float) -> Evidence:
    return replace(evidence, effective_entities=min(evidence.effective_entities, effective))


def _entities(scope: TargetScope, rows: Flags) -> int:
    """How many have any of these rows. Unequal weights make them count for fewer."""
    if scope.targets.copies is None:
        return scope.targets.count_entities(rows)
    return int(round(effective_count(scope.mean_copies(rows)), 6))


def _of_latest_targets(scope: TargetScope) -> Evidence:
    classes = scope.latest & scope.positive, scope.latest & ~scope.positive
    smallest = min(_entities(scope, rows) for rows in classes)
    return Evidence(scope.n_ranked / scope.targets.latest_copies, smallest, max(smallest, 1))


def _of_latest_amounts(scope: TargetScope, amounts: Floats) -> Evidence:
    """An entity counts by its share of the total, so one with nothing does not count."""
    shares = scope.targets.weighted(amounts)[scope.latest]
    effective = effective_count(shares / shares.max()) if shares.any() else 1.0
    entities = _entities(scope, scope.latest & (amounts > 0))
    return Evidence(scope.n_ranked / scope.targets.latest_copies, entities, effective)


def _of_classes(scope: TargetScope) -> Evidence:
    """An entity is in a class when any of its covered targets is."""
    targets = scope.targets
    n_classes = len(targets.classes) or 2
    outcome = take(targets.outcome, scope.covered)
    if targets.n_entities == targets.size:
        counts = [np.bincount(outcome[some], minlength=n_classes) for some in chunks(len(outcome))]
        entities = total = squares = np.sum(counts, axis=0)
    else:
        pairs = np.sort(targets.entity[scope.covered].astype(np.int64) * n_classes + outcome)
        last = np.flatnonzero(run_ends(pairs))
        sizes, of_class = np.diff(last, prepend=-1), pairs[last] % n_classes
        entities, total, squares = (np.bincount(of_class, sizes**n, n_classes) for n in (0, 1, 2))
    effective = total**2 / np.maximum(squares, 1)  # Kish's count, for each class
    return Evidence(_target_coverage(scope), int(entities.min()), max(float(effective.min()), 1))


def _of_weighted_classes(scope: TargetScope) -> Evidence:
    targets, entities, effective, heavy = scope.targets, [], [], []
    for code in range(len(targets.classes) or 2):
        rows = scope.covered & (targets.outcome == code)
        entities.append(_entities(scope, rows))
        effective.append(effective_count(scope.by_entity(rows)))
        heavy.append(_heavy_share(scope.mean_copies(rows)))
    coverage = _target_coverage(scope)
    return Evidence(coverage, min(entities), max(min(effective), 1), heavy_share=max(heavy))


def _of_amounts(scope: TargetScope, metric: Metric) -> Evidence:
    """An entity counts by its share of the loss that a constant forecast would make."""
    is_deviance = metric.name == "poisson_deviance"
    amounts = scope.targets.outcome if is_deviance else scope.deviations
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        scaled = amounts / np.abs(amounts[scope.covered]).max()
        mean = scope.by_entity(scaled).sum() / scope.n_copies
        power = 1 if metric.name == "mae" else 2
        losses = unit_deviance(scaled, mean) if is_deviance else np.abs(scaled - mean) ** power
        shares = scope.by_entity(losses)
    if not shares.sum() > 0:  # a constant outcome
        shares = scope.by_entity(scope.covered)
    effective = effective_count(shares)
    return Evidence(
        _target_coverage(scope),
        _entities(scope, scope.covered),
        effective,
        heaviness=min(
            scope.targets.count_entities(scope.covered) / effective / HEAVY_KURTOSIS, 1.0
        ),
        heavy_share=_heavy_copies(scope),
    )


def _of_ranked_amounts(scope: TargetScope) -> Evidence:
    """An entity counts by how far it lies from the median, so spend counts its buyers."""
    shares = scope.by_entity(np.abs(scope.deviations))
    shares /= shares.max()
    entities = _entities(scope, scope.covered & (scope.deviations != 0))
    coverage = _target_coverage(scope)
    heavy, whale = _heavy_copies(scope), _heavy_share(shares)
    return Evidence(coverage, entities, effective_count(shares), 0.0, heavy, whale)


def _heavy_copies(scope: TargetScope) -> float:
    return 0.0 if scope.targets.copies is None else _heavy_share(scope.mean_copies(scope.covered))


def _heavy_share(shares: Floats) -> float:
    return unseen_one(shares) / float(shares.sum()) if shares.any() else 0.0


def _effective_among_positives(scope: TargetScope) -> float:
    """A precision turns on the negatives near the top, which are few when each weighs much."""
    positives = scope.targets.total(scope.covered & scope.positive)
    miss = scope.target_stakes.miss
    return max(2 * positives / miss, _FEWEST_NEAR_THE_TOP) if miss else np.inf


def _effective_within_time(scope: TargetScope) -> float:
    """A mean of AUCs is as noisy as its thinnest times, and each of them resamples too narrowly.

    So many thin times count for no more than a few.
    """
    targets = scope.targets
    assert targets.time is not None
    assert targets.prediction_times is not None
    period = np.searchsorted(targets.prediction_times, targets.time[scope.covered])
    cell = 2 * period + scope.positive[scope.covered]
    copies = None if targets.copies is None else targets.copies[scope.covered]
    n_cells = 2 * len(targets.prediction_times)
    sizes = np.bincount(cell, copies, n_cells).astype(np.float64)
    if copies is not None:
        squares = np.bincount(cell, copies**2, n_cells).astype(np.float64)
        sizes = divide(sizes**2, squares, otherwise=0.0)
    smallest = sizes.reshape(-1, 2).min(axis=1)
    smallest = smallest[smallest > 0]
    harmonic_mean = 1 / float(np.mean(1 / smallest))
    return harmonic_mean * min(len(smallest), _TIMES_THAT_ADD_UP)


def _target_coverage(scope: TargetScope) -> float:
    return scope.n_copies / scope.targets.total(scope.targets.counted())
