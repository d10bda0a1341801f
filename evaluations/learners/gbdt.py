"""The `gbdt` check: LightGBM, boosted from the linear model and stopped early."""

from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np

from evaluations.learners.columns import Category
from evaluations.learners.linear import Linear, fit_folds
from evaluations.learners.losses import fit_noise, outputs_of, steadied
from evaluations.learners.outcomes import Binary, Multiclass, Regression
from evaluations.learners.samples import Fold, Problem
from metrics_core.arrays import Floats

_ROUNDS = 300
_PATIENCE = 20
_OBJECTIVES = {Binary: "binary", Multiclass: "multiclass", Regression: "regression"}
_SETTINGS = {
    # LightGBM's thread count is shared by the process, and it crawls when cores are busy.
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
    "max_bin": 127,
    "bin_construct_sample_cnt": 20_000,
    "learning_rate": 0.08,
    "num_leaves": 31,
    "lambda_l2": 10,
    "feature_fraction": 0.6,
}


@dataclass(frozen=True)
class _Member:
    start: Linear
    trees: lightgbm.Booster

    def margins(self, features: Floats) -> Floats:
        margins = self.start.margins(features)
        if len(features):
            added = self.trees.predict(features, raw_score=True, num_threads=1)
            margins += np.reshape(added, margins.shape)
        return margins


@dataclass(frozen=True)
class Boosted:
    members: list[_Member]

    def predict(self, features: Floats) -> Floats:
        total = np.add.reduce([member.margins(features) for member in self.members])
        return outputs_of(self.members[0].start.coding, total / len(self.members))

    def describe(self) -> dict[str, Any]:
        return {
            "members": [
                {"start": member.start.describe(), "lightgbm": member.trees.model_to_string()}
                for member in self.members
            ]
        }


def fit(problem: Problem) -> Boosted:
    folds = problem.folds()
    starts = fit_folds(problem, folds)
    return Boosted([_boost(problem, *pair) for pair in zip(folds, starts, strict=True)])


def _boost(problem: Problem, fold: Fold, start: Linear) -> _Member:
    coding = problem.coding
    settings = _SETTINGS | {
        "objective": _OBJECTIVES[type(coding)],
        "num_class": fold.fitted.outputs.shape[1],
        "seed": problem.seed % 2**31,
    }
    categories = [n for n, column in enumerate(problem.columns) if isinstance(column, Category)]
    datasets: list[lightgbm.Dataset] = []
    for sample in (fold.fitted, fold.held_out):
        margins, weights = start.margins(sample.features), sample.weights
        if isinstance(coding, Regression):
            if not datasets:
                noise = fit_noise(margins, sample.outputs, weights)
            weights = steadied(weights, noise, margins)
        datasets.append(
            lightgbm.Dataset(
                sample.features,
                label=sample.strata if isinstance(coding, Multiclass) else sample.outputs[:, 0],
                weight=weights,
                init_score=margins.ravel(order="F"),
                reference=datasets[0] if datasets else None,
                categorical_feature=categories,
                params=settings,
            )
        )
    stop = lightgbm.early_stopping(_PATIENCE, verbose=False)
    trees = lightgbm.train(settings, datasets[0], _ROUNDS, datasets[1:], callbacks=[stop])
    return _Member(start, trees)
