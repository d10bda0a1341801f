"""What a check learns from: outcomes as a matrix [row, output], and its outputs as scores."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from metrics_core.arrays import Floats, Integers

SkipReason = Literal["insufficient_label_support", "no_features", "openmp_missing"]

MIN_TARGETS = 30
MIN_PER_OUTCOME = 5
_MOST_CLASSES = 32

Scores = Floats | dict[str, Floats]


@dataclass(frozen=True)
class Examples:
    """The targets of one split, sorted by (entity, time)."""

    features: pl.DataFrame
    outcomes: NDArray[Any]
    entities: Integers


class Skip(Exception):
    def __init__(self, reason: SkipReason) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(frozen=True)
class Binary:
    """One output: the probability of a 1."""

    def strata(self, outcomes: NDArray[Any]) -> Integers:
        return outcomes.astype(np.int64)

    def encode(self, outcomes: NDArray[Any]) -> Floats:
        return outcomes.astype(np.float64)[:, None]

    def decode(self, outputs: Floats) -> Scores:
        return outputs[:, 0]


@dataclass(frozen=True)
class Multiclass:
    """An output for each common class. Rare classes share one, in proportion to their counts."""

    output_of: dict[str, int]
    share_of_output: dict[str, float]

    def strata(self, outcomes: NDArray[Any]) -> Integers:
        """Each row's output, or -1 for a class that train does not have."""
        names = pl.Series(outcomes.tolist(), dtype=pl.String)
        return names.replace_strict(self.output_of, default=-1, return_dtype=pl.Int64).to_numpy()

    def encode(self, outcomes: NDArray[Any]) -> Floats:
        return np.eye(max(self.output_of.values()) + 1)[self.strata(outcomes)]

    def decode(self, outputs: Floats) -> Scores:
        return {
            name: outputs[:, self.output_of[name]] * self.share_of_output[name]
            for name in sorted(self.output_of)
        }


@dataclass(frozen=True)
class Regression:
    """One output: the outcome in `unit`s, so that nothing overflows, and then standardised."""

    unit: float
    median: float
    spread: float
    lowest: float
    highest: float

    def strata(self, outcomes: NDArray[Any]) -> Integers:
        """Sets apart the median, which is most of a target that is usually zero."""
        return np.not_equal(self.encode(outcomes)[:, 0], 0).astype(np.int64)

    def encode(self, outcomes: NDArray[Any]) -> Floats:
        in_units = np.clip(outcomes.astype(np.float64), self.lowest, self.highest) / self.unit
        return ((in_units - self.median) / self.spread)[:, None]

    def decode(self, outputs: Floats) -> Scores:
        in_units = np.clip(outputs[:, 0] * self.spread + self.median, -1, 1)
        return np.clip(in_units * self.unit, self.lowest, self.highest)


Coding = Binary | Multiclass | Regression
CODINGS: dict[str, type[Coding]] = {
    "binary": Binary,
    "multiclass": Multiclass,
    "regression": Regression,
}


def learn_coding(task: str, outcomes: NDArray[Any]) -> Coding:
    """The coding for a train split's outcomes, if they are enough to learn from."""
    _require(len(outcomes) >= MIN_TARGETS)
    if task == "multiclass":
        return _learn_classes(outcomes)
    numbers = outcomes.astype(np.float64)
    _, counts = np.unique(numbers, return_counts=True)
    _require(len(numbers) - counts.max() >= MIN_PER_OUTCOME)
    if task == "binary":
        return Binary()
    unit = float(np.abs(numbers).max())
    in_units = numbers / unit
    return Regression(
        unit=unit,
        median=float(np.median(in_units)),
        spread=float(in_units.std()),
        lowest=float(numbers.min()),
        highest=float(numbers.max()),
    )


def _learn_classes(outcomes: NDArray[Any]) -> Multiclass:
    tally = pl.Series("name", outcomes.tolist(), dtype=pl.String).value_counts()
    counts: dict[str, int] = dict(tally.sort("count", "name", descending=[True, False]).rows())
    common = [name for name in counts if counts[name] >= MIN_PER_OUTCOME][:_MOST_CLASSES]
    _require(len(common) >= 2)
    output_of = dict.fromkeys(counts, len(common)) | {name: i for i, name in enumerate(common)}
    n_rare = len(outcomes) - sum(counts[name] for name in common)
    shares = {name: 1.0 if name in common else counts[name] / n_rare for name in counts}
    return Multiclass(output_of, shares)


def _require(supported: bool) -> None:
    if not supported:
        raise Skip("insufficient_label_support")
