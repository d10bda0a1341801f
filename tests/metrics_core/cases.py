"""Seeded random gradings that hold the awkward things, for every registered metric."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from metrics_core import grade
from metrics_core.banding import BandingPolicy
from metrics_core.money import ValueModel
from metrics_core.registry import METRICS, find_metric
from tests.metrics_core.slow_twin import Row

POLICY = BandingPolicy(list_size=7, alert_budget=3)
MONEY = ValueModel(value_per_positive=40, cost_per_contact=2.5)
CLASSES = ("bronze", "gold", "silver")
TASK_METRICS = [
    (task, name)
    for name in (
        *METRICS,
        "lift@0.5pct",
        "capture@37.5pct",
        "capture@100pct",
        "value_capture@40pct",
        "recall@37.5fpr",
    )
    for task in find_metric(name).tasks
]
SHAPES = {
    "plain": {},
    "ties": {"levels": 3},
    "several targets": {"most_targets": 4},
    "partial coverage": {"most_targets": 3, "coverage": 0.8, "levels": 10},
    "rare positives": {"rate": 0.06},
    "no positives": {"rate": 0.0, "most_targets": 2},
    "tiny": {"n_entities": 3, "rate": 0.5},
}
WEIGHTED_TOO = SHAPES | {
    "weights": {
        "most_copies": 3,
        "most_targets": 2,
        "coverage": 0.9,
        "levels": 30,
        "n_entities": 25,
    },
}


@dataclass(frozen=True)
class Case:
    task: str
    y: np.ndarray
    arms: dict
    entities: np.ndarray
    times: np.ndarray
    weights: np.ndarray | None = None
    values: np.ndarray | None = None

    def grade(self, metrics, **options):
        given = {"entities": self.entities, "times": self.times, "policy": POLICY}
        money = MONEY if self.values is None else replace(MONEY, value_per_positive=self.values)
        given |= {"value_model": money if self.task == "binary" else None, "weights": self.weights}
        given |= options
        return grade(self.y, self.arms, task=self.task, metrics=metrics, **given)

    def of_class(self, name):
        by_class = self.task == "multiclass" and find_metric(name).is_decision
        return max(self.y.tolist()) if by_class else None

    def shuffled(self, seed):
        return self.take(np.random.default_rng(seed).permutation(len(self.y)))

    def take(self, rows):
        def taken(column):
            if isinstance(column, dict):
                return {name: taken(each) for name, each in column.items()}
            return column[rows] if isinstance(column, np.ndarray) else column

        return Case(**taken(vars(self)))

    def covered(self, arm):
        scores = self.arms[arm]
        return ~np.isnan(sum(scores.values()) if isinstance(scores, dict) else scores)

    def rows(self, arm, name):
        y, scores, of_class = self.y, self.arms[arm], self.of_class(name)
        if of_class:
            y, scores = (y == of_class).astype(int), scores[of_class]
        elif self.task == "multiclass":
            scores = [max(sorted(scores), key=lambda c: scores[c][row]) for row in range(len(y))]
        copies = [1] * len(y) if self.weights is None else self.weights
        values = [None] * len(y) if self.values is None else self.values
        keys = self.entities.tolist(), self.times.tolist()
        return list(map(Row, *keys, y.tolist(), scores, copies, values))


def random_case(
    task, seed, *, n_entities=45, most_targets=1, levels=0, coverage=1.0, rate=0.4, most_copies=0
):
    rng = np.random.default_rng(seed)
    # Ids whose byte order is neither numeric nor alphabetical nor that of UTF-16.
    ids = [f"{rng.choice(['a', 'Z', 'é', '～', '😀'])}{number}" for number in range(n_entities)]
    counts = rng.integers(1, most_targets + 1, n_entities)
    times = np.concatenate([rng.choice(most_targets + 1, n, replace=False) for n in counts])
    size = len(times)
    happened = rng.random(size) < rate

    def scores():
        values = 0.7 * rng.random(size) + 0.3 * happened
        values = np.round(values * levels) / levels if levels else values
        values += 0.01 * (task == "regression")  # A deviance needs forecasts above 0.
        return np.where(rng.random(size) < coverage, values, np.nan)

    y = {
        "binary": happened.astype(int),
        "multiclass": np.where(happened, rng.choice(CLASSES[1:], size), CLASSES[0]),
        "regression": happened * rng.lognormal(size=size),
    }[task]
    arms = {
        name: {c: scores() for c in reversed(CLASSES)} if task == "multiclass" else scores()
        for name in ("new", "old")
    }
    weights = rng.integers(most_copies + 1, size=size) if most_copies else None
    return Case(task, y, arms, np.repeat(ids, counts), times, weights).shuffled(seed)


def assert_summarises(estimate, draws):
    if draws is None:
        assert (estimate.value, estimate.lower, estimate.upper) == (None, None, None)
        assert estimate.reason
        return
    bounds = np.nanpercentile(draws[1:], [2.5, 97.5])
    assert [estimate.value, estimate.lower, estimate.upper] == pytest.approx(
        [draws[0], *bounds], rel=1e-9, abs=1e-11
    )
