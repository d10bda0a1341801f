"""The `recency` check: the one feature whose calibration curve fits train best."""

from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np

from metrics_core.arrays import Floats
from tessera_core.learners.curves import Curve, fit_curve
from tessera_core.learners.outcomes import Coding
from tessera_core.learners.samples import Problem, Rows

_ROWS_TO_SHORTLIST_ON = 30_000
_SHORTLIST = 4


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
    train = problem.train_sample
    positions = list(range(len(problem.columns)))
    if len(train) > _ROWS_TO_SHORTLIST_ON:
        trial = train.at_most(_ROWS_TO_SHORTLIST_ON, problem.seed)
        positions = sorted(sorted(positions, key=partial(_squared_error, trial))[:_SHORTLIST])
    best = min(positions, key=partial(_squared_error, train))
    curve = fit_curve(train.features[:, best], train.outputs, train.weights)
    return SingleFeature(problem.columns[best].name, best, curve)


def load(description: dict[str, Any], _coding: Coding) -> SingleFeature:
    curve = Curve(**{name: np.array(each) for name, each in description["curve"].items()})
    return SingleFeature(description["feature"], description["position"], curve)


def _squared_error(sample: Rows, position: int) -> float:
    numbers = sample.features[:, position]
    fitted = fit_curve(numbers, sample.outputs, sample.weights).at(numbers)
    return float(np.sum(sample.weights[:, None] * (fitted - sample.outputs) ** 2))
