"""Slices: the targets that share a value of one column, each graded as a test set of its own.

The rate of chance flags is checked with `python -m benchmarks.slices`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from metrics_core.arrays import MISSING, Integers, encode_names, read_column, read_numbers, run_ends
from metrics_core.binning import Coded, bin_numbers, needs_bins
from metrics_core.guards import MIN_ENTITIES
from metrics_core.measuring import Measurer
from metrics_core.registry import Metric
from metrics_core.results import ClassName, Difference
from metrics_core.targets import Targets

MOST_SLICES = 50  # of one column; the largest are kept

SliceValue = ClassName | None  # None for the targets that have no value


@dataclass
class SliceComparison:
    metric: str
    reference: str
    of_class: ClassName | None
    difference: Difference
    worse: bool = False  # the candidate is, even allowing for every other comparison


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

    def __init__(self, name: str, given: ArrayLike | Coded, targets: Targets) -> None:
        what = f"The slice column {name!r}"
        self._name, self._targets = name, targets
        column = read_column(given.codes if isinstance(given, Coded) else given, what, targets.size)
        self._binned = None
        if isinstance(given, Coded):
            names, codes = given.names, column.astype(np.int64)
        elif needs_bins(column, most=MOST_SLICES):
            self._binned = column
            names, codes = bin_numbers(read_numbers(column, what))
        else:
            names, codes = encode_names(column, what)
        self.values: list[SliceValue] = [*names, None]
        self.codes = targets.align(codes) % len(self.values)  # MISSING comes last
        pairs = np.sort((self.codes << 32 | targets.entity)[targets.counted()])
        self._n_entities = np.bincount(pairs[run_ends(pairs)] >> 32, minlength=len(self.values))
        self.n_slices = int(np.count_nonzero(self._n_entities))

    def rows_of(self, value: SliceValue) -> Integers | None:
        """None for a slice that is thin, or not there."""
        if self._binned is not None and not isinstance(value, str | None):  # one number, no range
            alone = Coded([value], np.where(self._binned == value, 0, MISSING))
            return SliceIndex(self._name, alone, self._targets).rows_of(value)
        if value not in self.values or self._n_entities[self.values.index(value)] < MIN_ENTITIES:
            return None
        return np.flatnonzero(self.codes == self.values.index(value))

    def shown(self) -> dict[SliceValue, Integers]:
        """The rows of the largest slices that are not thin, in the order of their values."""
        largest = np.argsort(-self._n_entities, kind="stable")[:MOST_SLICES]
        codes = np.sort(largest[self._n_entities[largest] >= MIN_ENTITIES])
        return {self.values[code]: np.flatnonzero(self.codes == code) for code in codes}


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

    def graded(value: SliceValue, rows: Integers) -> GradedSlice:
        part = whole.part(rows, metrics)
        part.resample_pairs(candidate, [(each, of_class) for _, each, of_class in comparisons])
        differences = []
        for metric, reference, of_class in comparisons:
            difference = part.difference(candidate, reference, metric, of_class)
            differences.append(SliceComparison(metric.name, reference, of_class, difference))
        return GradedSlice(value, part.targets.size, part.targets.n_entities, differences)

    def sliced(column: SliceIndex) -> SlicedColumn:
        slices = [graded(value, rows) for value, rows in column.shown().items()]
        n_shown = sum(each.n_targets for each in slices)
        return SlicedColumn(slices, column.n_slices - len(slices), whole.targets.size - n_shown)

    found = {name: sliced(column) for name, column in columns.items()}
    parts = (part for column in found.values() for part in column.slices)
    compared = [each for part in parts for each in part.differences]
    allowed_for = families * sum(not each.difference.withheld for each in compared)
    for each in compared:
        each.worse = each.difference.is_worse(allowed_for)
    return Slices(found, allowed_for)
