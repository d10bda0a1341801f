"""Arms: scores aligned to one label's test targets. This makes them of score files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from comparators.matching import LEAK_REMEDY, Leak, match
from comparators.models import ScoreFile
from comparators.scores import Scores, read_scores
from foundation.datasets.models import Label, TargetFile
from foundation.datasets.snapshots import slice_values
from foundation.datasets.target_sets import TARGET_COLUMNS
from foundation.entities.secrecy import pseudonym
from foundation.jobs.failures import JobFailure
from foundation.tables.violations import MAX_LISTED_VIOLATIONS
from metrics_core.arrays import Floats
from metrics_core.registry import Task
from protocols.models import Protocol
from protocols.rules import Slice


class UnfitScores(JobFailure):
    """The scores cannot be graded fairly. It fails a comparator's block, or a model's run."""


@dataclass(frozen=True)
class HoldOut:
    file: TargetFile
    targets: pl.DataFrame  # `entity`, `time` and `value`, in that order
    slices: Mapping[str, pl.Series] = field(default_factory=dict)  # by the protocol's names

    @classmethod
    def of(cls, file: TargetFile, targets: pl.DataFrame, protocol: Protocol | None) -> Self:
        """From targets as a build stores them."""
        slices = slice_values(targets, protocol.slices if protocol else ())
        return cls(file, targets.select(TARGET_COLUMNS), slices)

    def rows_in(self, part: Slice | None) -> NDArray[np.bool_]:
        """Which targets are in the slice: all if there is none."""
        if part is None or part.column not in self.slices:
            return np.full(self.targets.height, part is None)
        return self.slices[part.column].eq_missing(part.value).to_numpy()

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
class Arm:
    name: str
    keys: pl.DataFrame  # the `entity` and `time` that each score is for
    scores: Floats | dict[str, Floats]  # NaN where uncovered; by class for a multiclass label
    direction_declared: bool
    # What the point-in-time join found, for an arm from a file.
    ages: pl.Series | None = None
    n_rows_without_target: int | None = None
    n_rows_set_aside: int | None = None

    @cached_property
    def covered(self) -> NDArray[np.bool_]:
        columns = list(self.scores.values()) if isinstance(self.scores, dict) else [self.scores]
        return np.asarray(~np.isnan(columns).any(axis=0))

    @property
    def median_age_seconds(self) -> float | None:
        if self.ages is None:
            return None
        return cast(float | None, self.ages.filter(self.covered).median())


def align(score_file: ScoreFile, hold_outs: list[HoldOut]) -> dict[str, Arm]:
    """The file's arm for each label, by label id."""
    scores = read_scores(score_file)
    return {each.label.id: arm_of(score_file, scores, each) for each in hold_outs}


def require_full_coverage(model: ScoreFile, arm: Arm, hold_out: HoldOut) -> None:
    """A model that could leave targets out could choose its own cases."""
    label, targets = hold_out.label, hold_out.targets
    if isinstance(arm.scores, dict) and not set(targets["value"].unique()) <= set(arm.scores):
        raise UnfitScores(
            "model_lacks_class",
            f"The label {label.name!r} has a class with no column in the model's `scores`. Map a "
            "column for every class, spelled as in the outcomes.",
            details={"label": label.id},
        )
    gaps = targets.filter(~arm.covered)
    if gaps.height:
        entities = gaps["entity"].unique(maintain_order=True).head(MAX_LISTED_VIOLATIONS)
        raise UnfitScores(
            "model_coverage_gap",
            f"The model has no score at or before {gaps.height:,} of the {targets.height:,} test "
            f"targets of {label.name!r}, and must cover them all. Score those entities or, if the "
            "model was run on a hold-out only, test on its ids: `--test-ids` in a bake-off, or a "
            "dataset with a `listed` split.",
            violations=[{"entity": pseudonym(model.environment_id, each)} for each in entities],
            violation_count=gaps.height,
            details={"label": label.id},
        )


def arm_of(score_file: ScoreFile, scores: Scores, hold_out: HoldOut) -> Arm:
    try:
        matched = match(hold_out.targets, scores, as_of_until=score_file.options.get("as_of_until"))
    except Leak as leak:
        raise _leaked(score_file, hold_out.label, leak) from None
    columns: Any = score_file.columns_for(hold_out.label.id)
    return Arm(
        name=score_file.name,
        keys=matched.keys,
        scores={name: matched.aligned(column) for name, column in columns.items()}
        if isinstance(columns, dict)
        else matched.aligned(columns),
        direction_declared="score_transform" in score_file.options,
        ages=matched.ages,
        n_rows_without_target=matched.n_rows_without_target,
        n_rows_set_aside=matched.n_rows_set_aside,
    )


def _leaked(score_file: ScoreFile, label: Label, leak: Leak) -> UnfitScores:
    rows = "1 row was" if leak.count == 1 else f"{leak.count:,} rows were"
    return UnfitScores(
        "point_in_time_violation",
        f"In {score_file.name}, {rows} scored after the entity's last test target of "
        f"{label.name!r}, when the outcome may have been known. {LEAK_REMEDY}",
        violations=[
            {"row": row, "entity": pseudonym(score_file.environment_id, entity)}
            for row, entity in leak.listed
        ],
        violation_count=leak.count,
        details={"label": label.id},
    )
