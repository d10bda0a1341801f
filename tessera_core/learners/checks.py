"""Fits a reference check by name, and scores with it."""

import json
from dataclasses import asdict, dataclass
from importlib import import_module
from types import ModuleType
from typing import Any, Protocol

import numpy as np
import polars as pl

from metrics_core.arrays import Floats, Integers
from tessera_core.datasets.feature_view import recency_and_frequency
from tessera_core.learners import Check
from tessera_core.learners.columns import Category, Column, Numeric, encode_columns, learn_columns
from tessera_core.learners.outcomes import (
    CODINGS,
    MIN_TARGETS,
    Coding,
    Examples,
    Multiclass,
    Scores,
    Skip,
    learn_coding,
)
from tessera_core.learners.samples import Problem

_CELLS_SCORED_AT_ONCE = 4_000_000
_MOST_ROWS_TO_WEIGH_ON = 30_000
_POWERS = np.linspace(0, 1, 9)
_DECIMALS = 9  # so that processors agree


class Predictor(Protocol):
    def predict(self, features: Floats) -> Floats:
        """[row, output], each row from its own features alone."""

    def describe(self) -> dict[str, Any]: ...


@dataclass(frozen=True)
class FittedCheck:
    name: Check
    task: str
    columns: list[Column]
    coding: Coding
    model: Predictor
    class_weights: list[float] | None = None  # by output

    def score(self, features: pl.DataFrame) -> Scores:
        """Probabilities of a 1, predicted values, or each train class's probabilities."""
        step = _CELLS_SCORED_AT_ONCE // len(self.columns)
        outputs = [
            self.model.predict(encode_columns(self.columns, features.slice(start, step)))
            for start in range(0, max(features.height, 1), step)
        ]
        return self.coding.decode(np.concatenate(outputs))

    @property
    def weights_by_class(self) -> dict[str, float]:
        """The check chooses the class whose probability, times this, is the highest."""
        if not (self.class_weights and isinstance(self.coding, Multiclass)):
            return {}
        return {name: self.class_weights[each] for name, each in self.coding.output_of.items()}

    def artifact(self) -> bytes:
        """The fitted check as JSON. It can hold the levels of text columns."""
        description = {
            "check": self.name,
            "task": self.task,
            "columns": [asdict(column) for column in self.columns],
            "outcomes": asdict(self.coding),
            "model": self.model.describe(),
            "class_weights": self.class_weights,
        }
        return json.dumps(description, allow_nan=False, default=np.ndarray.tolist).encode()


def fit_check(
    name: Check, *, task: str, train: Examples, validation: Examples, seed: int = 0
) -> FittedCheck:
    """Fit on `train` and tune on `validation`, on one thread. Raises `Skip`."""
    features = train.features
    if name == "recency":
        features = pl.DataFrame([cells for cells in features if cells.dtype != pl.String])
    columns = learn_columns(features)
    # This comes first, since more outcomes would not help. In a few rows, any column may be flat.
    if not columns and (not features.width or features.height >= MIN_TARGETS):
        raise Skip("no_features")
    coding = learn_coding(task, train.outcomes)
    if name == "recency":
        telling = recency_and_frequency([column.name for column in columns])
        columns = [column for column in columns if column.name in telling] or columns
    problem = Problem(columns, coding, train, validation, seed)
    model = _learner(name).fit(problem)
    weights = _class_weights(model, problem) if task == "multiclass" else None
    return FittedCheck(name, task, columns, coding, model, weights)


def load_check(artifact: bytes) -> FittedCheck:
    """The reverse of `FittedCheck.artifact`."""
    stored = json.loads(artifact)
    columns = [(Category if "levels" in each else Numeric)(**each) for each in stored["columns"]]
    coding = CODINGS[stored["task"]](**stored["outcomes"])
    model = _learner(stored["check"]).load(stored["model"], coding)
    weights = stored.get("class_weights")  # Engine 2 had none.
    return FittedCheck(stored["check"], stored["task"], columns, coding, model, weights)


def _class_weights(model: Predictor, problem: Problem) -> list[float]:
    """The likeliest class is seldom a rare one, and macro-F1 counts every class alike.

    So each chance is divided by its class's share, to the power that gives the best macro-F1.
    """
    train = problem.train_sample
    sizes = np.bincount(train.strata, train.weights)
    sample = (problem.validation_sample or train).at_most(_MOST_ROWS_TO_WEIGH_ON, problem.seed)
    chances = model.predict(sample.features)

    def count(classes: Integers, weights: Floats) -> Floats:
        return np.bincount(classes, weights, minlength=len(sizes)).astype(np.float64)

    def macro_f1(weights: Floats) -> float:
        chosen = (chances * weights).argmax(axis=1)
        actual = count(sample.strata, sample.weights)
        found = count(chosen, sample.weights * (chosen == sample.strata))
        either = actual + count(chosen, sample.weights)
        return round(float(np.mean(2 * found[actual > 0] / either[actual > 0])), _DECIMALS)

    tried = (np.round((sizes.min() / sizes) ** power, _DECIMALS) for power in _POWERS)
    return list(map(float, max(tried, key=macro_f1)))


def _learner(name: Check) -> ModuleType:
    try:
        return import_module(f"tessera_core.learners.{name}")  # SciPy and LightGBM load slowly
    except OSError:  # LightGBM links a system library that a slim machine may lack.
        raise Skip("openmp_missing") from None
