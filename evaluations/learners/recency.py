"""The `recency` check: the one feature whose calibration curve fits train best."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from evaluations.learners.curves import Curve, fit_curve
from evaluations.learners.samples import Problem
from metrics_core.arrays import Floats

_ROWS_TO_CHOOSE_ON = 30_000


@dataclass(frozen=True)
class SingleFeature:
    feature: str
    position: int
    curve: Curve

    def predict(self, features: Floats) -> Floats:
        return self.curve.at(features[:, self.position])

    def describe(self) -> dict[str, Any]:
        return asdict(self)


def fit(problem: Problem) -> SingleFeature:
    train = problem.train_sample()
    trial = train.at_most(_ROWS_TO_CHOOSE_ON, problem.seed)

    def squared_error(position: int) -> float:
        numbers = trial.features[:, position]
        fitted = fit_curve(numbers, trial.outputs, trial.weights).at(numbers)
        return float(np.sum(trial.weights[:, None] * (fitted - trial.outputs) ** 2))

    best = min(range(len(problem.columns)), key=squared_error)
    curve = fit_curve(train.features[:, best], train.outputs, train.weights)
    return SingleFeature(problem.columns[best].name, best, curve)
