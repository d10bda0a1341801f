"""An arm: one scorer's output, aligned to the targets."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from metrics_core.arrays import (
    MISSING,
    Codes,
    Flags,
    Floats,
    Integers,
    encode_names,
    lazy,
    read_column,
    read_numbers,
)
from metrics_core.ranking import descending_order
from metrics_core.results import ClassName
from metrics_core.targets import Targets

ArmInput = ArrayLike | Mapping[Any, ArrayLike]


@dataclass(eq=False)
class ArmScores:
    values: Floats
    whole: "ArmScores | None" = None  # if these are a part of the arm's scores

    @cached_property
    def are_probabilities(self) -> bool:
        """Judged on all of the arm's scores: dollars that happen to be small are not chances."""
        if self.whole:
            return self.whole.are_probabilities
        return not ((self.values < 0) | (self.values > 1)).any()

    @lazy
    def descending(self) -> tuple[Codes, Floats]:
        """Rows from the highest score down, and their scores. Ties stay in entity id order."""
        return descending_order(self.values)


@dataclass(frozen=True, eq=False)
class ScoredArm:
    covered: Flags
    scores: Mapping[ClassName | None, ArmScores]  # by class for a multiclass task, else under None
    predicted: Integers | None = None  # class codes; one past the last for a class not in y

    def part(self, rows: Integers) -> "ScoredArm":
        return ScoredArm(
            self.covered[rows],
            {name: ArmScores(each.values[rows], whole=each) for name, each in self.scores.items()},
            None if self.predicted is None else self.predicted[rows],
        )


def read_arm(
    name: str, given: ArmInput, targets: Targets, class_weights: Mapping[Any, float] | None = None
) -> ScoredArm:
    what = f"Arm {name!r}"
    if not isinstance(given, Mapping):
        if targets.task == "multiclass":
            return _read_predicted_classes(given, what, targets)
        values = targets.align(read_numbers(given, what, targets.size))
        return ScoredArm(~np.isnan(values), {None: ArmScores(values)})
    if targets.task != "multiclass":
        raise ValueError(f"{what} has scores by class, which only a multiclass task takes.")
    return _read_class_scores(given, what, targets, class_weights or {})


def _read_predicted_classes(given: ArrayLike, what: str, targets: Targets) -> ScoredArm:
    names, choice = encode_names(targets.align(read_column(given, what, targets.size)), what)
    return ScoredArm(choice != MISSING, {}, _class_codes(names, what, targets)[choice])


def _read_class_scores(
    given: Mapping[Any, ArrayLike], what: str, targets: Targets, class_weights: Mapping[Any, float]
) -> ScoredArm:
    names, _ = encode_names(np.fromiter(given, dtype=object), f"The class names of {what}")
    if not names or len(names) < len(given):
        raise ValueError(f"{what} needs at least one class, and a name for each.")
    table = np.stack(
        [
            targets.align(read_numbers(given[name], f"{what}, class {name!r},", targets.size))
            for name in names
        ]
    )
    weights = np.array([class_weights.get(name, 1.0) for name in names])
    weighted = table * weights[:, None] if class_weights else table
    return ScoredArm(
        covered=~np.isnan(table).any(axis=0),
        scores={name: ArmScores(values) for name, values in zip(names, table, strict=True)},
        predicted=_class_codes(names, what, targets)[weighted.argmax(axis=0)],
    )


def _class_codes(names: list[ClassName], what: str, targets: Targets) -> Integers:
    """The code of each name, then one more entry for MISSING to index."""
    if names and isinstance(names[0], str) != isinstance(targets.classes[0], str):
        raise ValueError(f"{what} and y must both name classes by text, or both by number.")
    codes = {name: code for code, name in enumerate(targets.classes)}
    unknown = len(codes)
    return np.array([*(codes.get(name, unknown) for name in names), unknown], dtype=np.int64)
