"""Small learning problems with a known signal."""

import numpy as np
import polars as pl

from tessera_core.learners.checks import fit_check
from tessera_core.learners.outcomes import Examples

CHECKS = ["recency", "linear", "gbdt"]
TASKS = ["binary", "multiclass", "regression"]


def examples(features, outcomes, entities=None):
    outcomes = np.asarray(outcomes)
    outcomes = outcomes.astype(object if outcomes.dtype.kind in "UO" else float)
    entities = np.arange(len(outcomes)) if entities is None else entities
    return Examples(pl.DataFrame(features), outcomes, entities)


def outcomes_from(task, signal):
    if task == "multiclass":
        return np.array(["low", "middle", "high"])[np.digitize(signal, [-1, 1])]
    return signal > 0 if task == "binary" else signal


def mixed(task, n, seed=0):
    """Numbers, gaps and categories, under names that polars or LightGBM would misread."""
    rng = np.random.default_rng(seed)
    strong, weak, noise = rng.normal(size=(3, n))
    plan = rng.choice(np.array(["free", "paid", None]), n)
    features = {
        "^.*$": pl.Series(np.where(rng.random(n) < 0.2, np.nan, weak), nan_to_null=True),
        '{"strong": [1]}': pl.Series(strong, dtype=pl.Float32),
        "count": pl.Series(plan.tolist(), dtype=pl.String),
        "*": [f"id{number}" for number in rng.integers(0, n, n)],
    }
    return examples(features, outcomes_from(task, 2 * strong + weak / 2 + (plan == "paid") + noise))


def fit(name, task, train, validation=None, seed=0):
    validation = validation or examples(train.features.clear(), train.outcomes[:0])
    return fit_check(name, task=task, train=train, validation=validation, seed=seed)


def as_matrix(scores):
    return np.column_stack(list(scores.values()) if isinstance(scores, dict) else [scores])
