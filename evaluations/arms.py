"""Arms: scores aligned to one label's test targets."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from metrics_core.arrays import Floats
from metrics_core.handicaps import yes_of_a_list
from metrics_core.registry import Task
from protocols.models import Protocol
from protocols.rules import Slice
from tessera_core.datasets.models import Label, TargetFile
from tessera_core.datasets.snapshots import slice_values
from tessera_core.datasets.target_sets import TARGET_COLUMNS
from tessera_core.remedies import Remedy


@dataclass(frozen=True)
class HoldOut:
    file: TargetFile
    targets: pl.DataFrame  # `entity`, `time` and `value`, in that order
    slices: Mapping[str, pl.Series] = field(default_factory=dict)  # by the protocol's names

    @classmethod
    def of(cls, file: TargetFile, targets: pl.DataFrame, protocol: Protocol | None) -> Self:
        """From targets as a build stores them."""
        slices = slice_values(targets, protocol.terms["slices"] if protocol else ())
        return cls(file, targets.select(TARGET_COLUMNS), slices)

    def rows_in(self, part: Slice | None) -> NDArray[np.bool_]:
        """Which targets are in the slice: all if there is none."""
        if part is None or part.column not in self.slices:
            return np.full(self.targets.height, part is None)
        return self.slices[part.column].eq_missing(part.value).to_numpy()

    @property
    def n_prediction_times(self) -> int:
        return 1 if self.label.is_timeless else self.targets["time"].n_unique()

    @property
    def has_negative_outcome(self) -> bool:
        return self.task == "regression" and bool((self.targets["value"] < 0).any())

    @property
    def label(self) -> Label:
        return self.file.label

    @property
    def task(self) -> Task:
        return cast(Task, self.label.task)


@dataclass(frozen=True)
class Doubt:
    """Why an arm is not judged. The message continues "On the label, ..."."""

    reason: str
    message: str
    remedies: list[Remedy]
    starts_with_name: bool = True  # of its file


@dataclass(frozen=True)
class Arm:
    name: str
    keys: pl.DataFrame  # the `entity` and `time` that each score is for
    scores: Floats | dict[str, Floats]  # NaN where uncovered; by class for a multiclass label
    direction_declared: bool
    doubts: list[Doubt] = field(default_factory=list)
    class_weights: dict[str, float] = field(default_factory=dict)  # for choosing a class
    # What the point-in-time join found, for an arm from a file.
    ages: pl.Series | None = None
    n_rows_without_target: int | None = None
    n_rows_set_aside: int | None = None
    n_rows_unused: int | None = None

    @cached_property
    def covered(self) -> NDArray[np.bool_]:
        columns = list(self.scores.values()) if isinstance(self.scores, dict) else [self.scores]
        return np.asarray(~np.isnan(columns).any(axis=0))

    @property
    def median_age_seconds(self) -> float | None:
        if self.ages is None:
            return None
        return cast(float | None, self.ages.filter(self.covered).clip(0).median())

    @cached_property
    def is_yes_or_no(self) -> bool:
        """Whether it has two values, and so makes one list rather than a ranking."""
        if isinstance(self.scores, dict):
            return False
        return yes_of_a_list(self.scores[self.covered]) is not None

    @property
    def has_probabilities(self) -> bool:
        scores = np.asarray(self.scores)[self.covered]
        return bool(((scores >= 0) & (scores <= 1)).all())
