"""Arms: scores aligned to one label's test targets."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evaluations.inputs import Inputs
from evaluations.slicing import SliceCells
from metrics_core.arrays import Floats
from metrics_core.guards import MIN_ENTITIES
from metrics_core.handicaps import yes_of_a_list
from metrics_core.registry import FOR_HEAVY_TAILS, Task
from metrics_core.slices import MOST_SLICES
from metrics_core.tails import has_heavy_tail
from protocols.models import Protocol
from protocols.rules import Slice
from tessera_core.datasets.models import Label, TargetFile
from tessera_core.datasets.snapshots import slice_values
from tessera_core.datasets.target_sets import TARGET_COLUMNS, WEIGHT, WORTH, fingerprint_columns
from tessera_core.remedies import Remedy
from tessera_core.tables.id_order import ends_id

DEVIANCE = "poisson_deviance"
_FIRST_TO_BIN = 4  # The engine. Reports of earlier ones must come out as they did.


@dataclass(frozen=True)
class HoldOut:
    file: TargetFile
    targets: pl.DataFrame  # `entity`, `time` and `value`, in that order
    protocol: Protocol | None
    slices: Mapping[str, SliceCells]  # by the protocol's names
    weights: pl.Series | None
    worth: pl.Series | None  # of each positive

    @classmethod
    def of(cls, file: TargetFile, targets: pl.DataFrame, inputs: Inputs) -> Self:
        """From targets as a build stores them."""
        protocol, reads_numbers = inputs.protocol, int(inputs.engine) >= _FIRST_TO_BIN
        cells = slice_values(targets, protocol.terms["slices"] if protocol else ())
        slices = {name: SliceCells(name, each, reads_numbers) for name, each in cells.items()}
        weights, worth = (targets.get_column(name, default=None) for name in (WEIGHT, WORTH))
        return cls(file, targets.select(TARGET_COLUMNS), protocol, slices, weights, worth)

    def part(self, rows: pl.Series) -> Self:
        """Its file is a copy that names these targets, and is never saved."""
        file, targets = copy(self.file), self.targets.filter(rows)
        file.test_fingerprint = fingerprint_columns(targets)
        slices = {name: each.filter(rows) for name, each in self.slices.items()}
        weights, worth = (None if e is None else e.filter(rows) for e in (self.weights, self.worth))
        return type(self)(file, targets, self.protocol, slices, weights, worth)

    def rows_in(self, part: Slice | None) -> NDArray[np.bool_]:
        """Which targets are in the slice: all if there is none."""
        if part is None or part.column not in self.slices:
            return np.full(self.targets.height, part is None)
        return self.slices[part.column].rows_of(part.value)

    @cached_property
    def is_latest(self) -> NDArray[np.bool_]:
        return ends_id(self.targets["entity"])

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint_columns(self.targets)

    @cached_property
    def reference_groups(self) -> dict[str, int | None]:
        """By column, the place of the declared one. None if it is too small to be shown."""
        declared = self.protocol.terms["reference_groups"] if self.protocol else {}
        places = {}
        for column in (each for each in self.slices if each in declared):
            cells = self.slices[column]
            place = cells.group_of(str(declared[column]))
            sizes = np.bincount(
                cells.groups[1].codes[self.is_latest], minlength=len(cells.groups[0])
            )
            least = max(MIN_ENTITIES, np.sort(sizes)[-MOST_SLICES:][0])
            places[column] = place if place is not None and sizes[place] >= least else None
        return places

    @cached_property
    def metrics_for_its_tail(self) -> list[str]:
        """What to judge by, if a few amounts would decide any squared error."""
        if self.task != "regression" or not has_heavy_tail(self.targets["value"].to_numpy()):
            return []
        return [e for e in FOR_HEAVY_TAILS if not (e == DEVIANCE and self.has_negative_outcome)]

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

    def part(self, rows: pl.Series) -> Self:
        kept, scores = np.flatnonzero(rows.to_numpy()), self.scores
        return replace(
            self,
            keys=self.keys[kept],
            scores={name: each[kept] for name, each in scores.items()}
            if isinstance(scores, dict)
            else scores[kept],
            ages=None if self.ages is None else self.ages[kept],
        )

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
