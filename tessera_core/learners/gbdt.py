"""The `gbdt` check: LightGBM, boosted from the linear model and stopped early."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import lightgbm
import numpy as np

from metrics_core.arrays import Floats
from tessera_core.learners import linear
from tessera_core.learners.columns import Category
from tessera_core.learners.linear import Linear
from tessera_core.learners.losses import (
    is_clear_gain,
    margins_of,
    on_grid,
    outputs_of,
    row_losses,
    steady_weights,
)
from tessera_core.learners.outcomes import Binary, Coding, Multiclass, Regression
from tessera_core.learners.samples import Fold, Problem, Rows

# Work is counted in cells of the feature matrix read, never by a clock, so that fits repeat.
_WORK = 1_400_000_000
_ROWS_WORTH_A_TREE = 6000  # what searching its histograms costs, however few the rows
_FEWEST_TREES = 200
_FEWEST_ROUNDS, _MOST_ROUNDS = 40, 600
_OBJECTIVES = {Binary: "binary", Multiclass: "multiclass", Regression: "regression"}
_SETTINGS = {
    # LightGBM's thread count is shared by the process, and it crawls when cores are busy.
    "num_threads": 1,
    "deterministic": True,
    "force_row_wise": True,
    "verbosity": -1,
    "max_bin": 127,
    "bin_construct_sample_cnt": 20_000,
    "num_leaves": 31,
    "min_data_in_leaf": 10,
    "lambda_l2": 2,
    "feature_fraction_bynode": 0.5,
}


@dataclass(frozen=True)
class _Member:
    start: Linear
    trees: lightgbm.Booster | None = None

    def margins(self, features: Floats) -> Floats:
        margins = self.start.margins(features)
        if self.trees and len(features):
            added = self.trees.predict(features, raw_score=True, num_threads=1)
            margins += np.reshape(added, margins.shape)
        return margins


@dataclass(frozen=True)
class Boosted:
    members: list[_Member]

    def predict(self, features: Floats) -> Floats:
        total = reduce(np.add, (member.margins(features) for member in self.members))
        return outputs_of(self.members[0].start.coding, total / len(self.members))

    def describe(self) -> dict[str, Any]:
        return {
            "members": [
                {"start": m.start.describe(), "lightgbm": m.trees and m.trees.model_to_string()}
                for m in self.members
            ]
        }


def fit(problem: Problem) -> Boosted:
    folds = problem.folds()
    rounds = _affordable_rounds(folds)

    def boosted_from(starts: list[Linear]) -> list[_Member]:
        pairs = zip(folds, starts, strict=True)
        return [_Member(start, _boost(problem, fold, start, rounds)) for fold, start in pairs]

    whole, of_folds = linear.fit_with_folds(problem)
    starts = of_folds if len(folds) > 1 else [whole]
    members = boosted_from(starts)
    if len(folds) > 1:  # with so few rows, trees cannot undo a linear model that does not suit
        plain = boosted_from([_intercept_only(problem.coding, fold.fitted) for fold in folds])
        members = min(members, plain, key=lambda each: _held_out_losses(each, folds).sum())
    gains = _held_out_losses(list(map(_Member, starts)), folds) - _held_out_losses(members, folds)
    entities = np.concatenate([fold.held_out.entities for fold in folds])
    # A lone member has stopped at its luckiest round, and has no others to even that out.
    trees_help = is_clear_gain(gains, entities, standard_errors=1 if len(members) > 1 else 2)
    return Boosted(members if trees_help else [_Member(whole)])


def load(description: dict[str, Any], coding: Coding) -> Boosted:
    members = []
    for each in description["members"]:
        trees = each["lightgbm"] and lightgbm.Booster(model_str=each["lightgbm"])
        members.append(_Member(linear.load(each["start"], coding), trees))
    return Boosted(members)


def _intercept_only(coding: Coding, sample: Rows) -> Linear:
    means = np.average(sample.outputs, axis=0, weights=sample.weights)
    return Linear(coding, [], margins_of(coding, means[None]), penalty=0.0)


def _held_out_losses(members: list[_Member], folds: list[Fold]) -> Floats:
    def losses(member: _Member, rows: Rows) -> Floats:
        predicted = Boosted([member]).predict(rows.features)
        return rows.weights * row_losses(member.start.coding, predicted, rows.outputs)

    return np.concatenate(list(map(losses, members, (fold.held_out for fold in folds))))


def _affordable_rounds(folds: list[Fold]) -> int:
    n_rows, n_columns = folds[0].fitted.features.shape
    trees = _WORK // (len(folds) * (n_rows + _ROWS_WORTH_A_TREE) * n_columns)
    rounds = max(trees, _FEWEST_TREES) // folds[0].fitted.outputs.shape[1]
    return int(np.clip(rounds, _FEWEST_ROUNDS, _MOST_ROUNDS))


def _boost(problem: Problem, fold: Fold, start: Linear, rounds: int) -> lightgbm.Booster:
    rate = float(np.clip(25 / rounds, 0.1, 0.3))  # fewer rounds take longer steps
    settings = _SETTINGS | {
        "objective": _OBJECTIVES[type(problem.coding)],
        "num_class": fold.fitted.outputs.shape[1],
        "learning_rate": rate,
        "seed": problem.seed % 2**31,
    }
    categories = [n for n, column in enumerate(problem.columns) if isinstance(column, Category)]
    samples = (fold.fitted, fold.held_out)
    margins = [on_grid(start.margins(sample.features)) for sample in samples]
    weights = [sample.weights for sample in samples]
    if isinstance(problem.coding, Regression):
        weights = steady_weights(fold.fitted.outputs, margins, weights)
    fitted, held_out = (
        lightgbm.Dataset(
            sample.features,
            label=sample.strata if isinstance(problem.coding, Multiclass) else sample.outputs[:, 0],
            weight=weight,
            init_score=margin.ravel(order="F"),
            categorical_feature=categories,
            params=settings,
        )
        for sample, margin, weight in zip(samples, margins, weights, strict=True)
    )
    stop = lightgbm.early_stopping(round(2 / rate), verbose=False)
    return lightgbm.train(settings, fitted, rounds, [held_out], callbacks=[stop])
