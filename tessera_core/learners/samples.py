"""The rows that a learner fits, bounded in number, and the held-out rows that tune it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metrics_core.arrays import Floats, Integers
from tessera_core.learners.columns import Column, encode_columns
from tessera_core.learners.outcomes import Coding, Examples

FOLDS = 5
_MOST_CELLS = 20_000_000
_MOST_ROWS = 250_000
_MOST_ROWS_TIMES_OUTPUTS = 600_000
_MOST_VALIDATION_ROWS = 30_000
_MIN_VALIDATION_ROWS = 1000
_MIN_UNUSUAL_VALIDATION_ROWS = 20
_MOST_ROWS_FOR_EVERY_FOLD = 10_000


@dataclass(frozen=True)
class Rows:
    features: NDArray[Any]  # [row, column]; a linear model's terms, while it is fitted
    outputs: Floats  # [row, output]
    weights: Floats  # in proportion to the rows that each stands for
    strata: Integers
    entities: Integers

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, rows: NDArray[Any]) -> "Rows":
        # Column by column, which is how the features lie in memory.
        features = self.features.T.take(np.arange(len(self))[rows], axis=1).T
        return Rows(
            features, self.outputs[rows], self.weights[rows], self.strata[rows], self.entities[rows]
        )

    def at_most(self, limit: int, seed: int) -> "Rows":
        if len(self) <= limit:
            return self
        rows, weights = _thin(self.strata, self.weights, limit, seed)
        return replace(self.take(rows), weights=weights)


@dataclass(frozen=True)
class Fold:
    fitted: Rows
    held_out: Rows


@dataclass(frozen=True)
class Problem:
    """Everything that a learner may see."""

    columns: list[Column]
    coding: Coding
    train: Examples
    validation: Examples
    seed: int

    @cached_property
    def train_sample(self) -> Rows:
        return self._sample(self.train, _MOST_ROWS)

    @cached_property
    def validation_sample(self) -> Rows | None:
        """None where it is too small to tune on, so that parts of train must stand in."""
        validation = self._sample(self.validation, _MOST_VALIDATION_ROWS)
        return validation if _can_tune(validation) else None

    @property
    def is_small(self) -> bool:
        """Whether every one of five folds can be afforded."""
        return len(self.train_sample) <= _MOST_ROWS_FOR_EVERY_FOLD

    def folds(self) -> list[Fold]:
        """Train against validation, or else against each fifth of itself: one, if it is large."""
        train = self.train_sample
        if self.validation_sample:
            return [Fold(train, self.validation_sample)]
        parts = deal(train, FOLDS, self.seed)[: FOLDS if self.is_small else 1]
        return [Fold(train.take(~part), train.take(part)) for part in parts]

    def _sample(self, examples: Examples, limit: int) -> Rows:
        strata = self.coding.strata(examples.outcomes)
        known = np.flatnonzero(strata >= 0)
        n_outputs = self.coding.encode(examples.outcomes[:0]).shape[1]
        limit = min(limit, _MOST_CELLS // len(self.columns), _MOST_ROWS_TIMES_OUTPUTS // n_outputs)
        kept, weights = _thin(strata[known], np.ones(len(known)), limit, self.seed)
        rows = known[kept]
        chosen = examples.features if len(rows) == len(strata) else examples.features[rows]
        features = encode_columns(self.columns, chosen)
        outputs = self.coding.encode(examples.outcomes[rows])
        return Rows(features, outputs, weights, strata[rows], examples.entities[rows])


def _can_tune(validation: Rows) -> bool:
    if len(validation) < _MIN_VALIDATION_ROWS:
        return False
    unusual = (validation.outputs != np.median(validation.outputs, axis=0)).any(axis=1)
    return bool(unusual.sum() >= _MIN_UNUSUAL_VALIDATION_ROWS)


def _thin(strata: Integers, weights: Floats, limit: int, seed: int) -> tuple[Integers, Floats]:
    """At most `limit` rows and their new weights. Only the largest strata lose rows."""
    if len(strata) <= limit:
        return np.arange(len(strata)), weights
    generator = np.random.default_rng(seed)
    sizes = np.bincount(strata)
    kept = np.zeros(len(strata))
    for done, stratum in enumerate(np.argsort(sizes, kind="stable")):
        quota = min(sizes[stratum], limit // (len(sizes) - done))
        if quota:
            members = np.flatnonzero(strata == stratum)
            kept[generator.choice(members, quota, replace=False)] = sizes[stratum] / quota
            limit -= quota
    rows = np.flatnonzero(kept)
    new_weights = weights[rows] * kept[rows]
    return rows, new_weights / new_weights.mean()


def deal(sample: Rows, n_folds: int, seed: int) -> list[NDArray[np.bool_]]:
    """Each fold's rows. Strata are spread evenly, and entities stay whole unless one is huge."""
    _, groups, sizes = np.unique(sample.entities, return_inverse=True, return_counts=True)
    if sizes.max() > len(sample) / (2 * FOLDS):
        groups = np.arange(len(sample))
    rarity = np.full(groups.max() + 1, len(sample))
    np.minimum.at(rarity, groups, np.bincount(sample.strata)[sample.strata])
    order = np.lexsort((np.random.default_rng(seed).random(len(rarity)), rarity))
    folds = np.argsort(order)[groups] % n_folds
    return [folds == n for n in range(n_folds)]
