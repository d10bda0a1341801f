"""Slices: the targets that share a value of one column, each graded as a test set of its own.

The rate of chance flags is checked with `python -m benchmarks.slices`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from metrics_core.arrays import Integers, encode_names, read_column, run_ends
from metrics_core.guards import MIN_ENTITIES
from metrics_core.measuring import Measurer
from metrics_core.registry import Metric
from metrics_core.results import ClassName, Difference
from metrics_core.targets import Targets

MOST_SLICES = 50  # of one column; the largest are kept

SliceValue = ClassName | None  # None for the targets that have no value


@dataclass(frozen=True)
class SliceComparison:
    metric: str
    reference: str
    of_class: ClassName | None
    difference: Difference
    worse: bool  # the candidate is, even allowing for every other comparison


@dataclass(frozen=True)
class GradedSlice:
    value: SliceValue
    n_targets: int
    n_entities: int
    differences: list[SliceComparison]


@dataclass(frozen=True)
class SlicedColumn:
    """Thin slices are only counted. A value that few entities share could name one of them."""

    slices: list[GradedSlice]
    n_withheld_slices: int
    n_withheld_targets: int


@dataclass(frozen=True)
class Slices:
    columns: dict[str, SlicedColumn]
    allowed_for: int  # comparisons


class SliceIndex:
    """A value for each target."""

    def __init__(self, name: str, given: ArrayLike, targets: Targets) -> None:
        what = f"The slice column {name!r}"
        names, codes = encode_names(targets.align(read_column(given, what, targets.size)), what)
        self.values: list[SliceValue] = [*names, None]
        self._codes = codes % len(self.values)  # MISSING comes last
        pairs = np.sort(self._codes << 32 | targets.entity)
        self._n_entities = np.bincount(pairs[run_ends(pairs)] >> 32, minlength=len(self.values))

    def rows_of(self, value: SliceValue) -> Integers | None:
        """None for a slice that is thin, or not there."""
        if value not in self.values or self._n_entities[self.values.index(value)] < MIN_ENTITIES:
            return None
        return np.flatnonzero(self._codes == self.values.index(value))

    def shown(self) -> dict[SliceValue, Integers]:
        """The rows of the largest slices that are not thin, in the order of their values."""
        largest = np.argsort(-self._n_entities, kind="stable")[:MOST_SLICES]
        codes = np.sort(largest[self._n_entities[largest] >= MIN_ENTITIES])
        return {self.values[code]: np.flatnonzero(self._codes == code) for code in codes}

    @property
    def n_slices(self) -> int:
        return int(np.count_nonzero(self._n_entities))


def compare_slices(
    whole: Measurer,
    columns: Mapping[str, SliceIndex],
    candidate: str,
    references: Sequence[str],
    metrics: Sequence[Metric],
    *,
    families: int,
) -> Slices:
    classes = whole.targets.classes
    comparisons = [
        (metric, reference, of_class)
        for metric, reference in product(metrics, references)
        for of_class in (classes if classes and metric.is_decision else [None])
    ]

    def measure(rows: Integers) -> tuple[int, int, list[Difference]]:
        part = whole.part(rows, metrics)
        part.resample_pairs(candidate, [(each, of_class) for _, each, of_class in comparisons])
        differences = [
            part.difference(candidate, reference, metric, of_class)
            for metric, reference, of_class in comparisons
        ]
        return part.targets.size, part.targets.n_entities, differences

    measured = {
        name: {value: measure(rows) for value, rows in column.shown().items()}
        for name, column in columns.items()
    }
    allowed_for = families * sum(
        not difference.withheld
        for slices in measured.values()
        for *_, differences in slices.values()
        for difference in differences
    )

    def flagged(differences: list[Difference]) -> list[SliceComparison]:
        return [
            SliceComparison(metric.name, reference, of_class, each, each.is_worse(allowed_for))
            for (metric, reference, of_class), each in zip(comparisons, differences, strict=True)
        ]

    def sliced(name: str) -> SlicedColumn:
        slices = [
            GradedSlice(value, n_targets, n_entities, flagged(differences))
            for value, (n_targets, n_entities, differences) in measured[name].items()
        ]
        n_shown = sum(each.n_targets for each in slices)
        n_withheld = columns[name].n_slices - len(slices)
        return SlicedColumn(slices, n_withheld, whole.targets.size - n_shown)

    return Slices({name: sliced(name) for name in columns}, allowed_for)
