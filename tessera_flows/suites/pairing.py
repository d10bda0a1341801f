"""Two runs side by side. A case that only one of them has is missing, and is never dropped."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from metrics_core.arrays import Floats, Integers
from tessera_core.errors import InvalidArgument
from tessera_flows.suites.cases import Cases
from tessera_flows.suites.metrics import (
    CASE_ID,
    CONTENT,
    ERROR,
    EXCLUDED,
    EXCLUDED_BY_RESULT,
    GROUP_ID,
    LABEL,
    CaseMetric,
)
from tessera_flows.suites.results import Measured

SIDES = ("candidate", "baseline")
_TRUE_DIGITS = 15  # of a float that was read from decimal
_EXACT_POWERS = 22  # of ten, in a float


@dataclass(frozen=True)
class Observed:
    """One metric's pairs that have a result on both sides, in id order."""

    rows: pl.Series  # which of all the cases they are
    candidate: pl.Series
    baseline: pl.Series
    missing: int


class Pairs:
    def __init__(self, candidate: Cases, baseline: Cases, *, either_excludes: bool = False) -> None:
        """`either_excludes` is the rule of engine 2, by which its comparisons list their cases."""
        self._runs = candidate, baseline
        self.ids = candidate.frame[CASE_ID]
        self._places: list[pl.Series] | None = None
        if not self.ids.equals(baseline.frame[CASE_ID]):
            first, second = (
                run.frame.select(CASE_ID).with_row_index(side)
                for side, run in zip(SIDES, self._runs, strict=True)
            )
            joined = first.join(second, CASE_ID, how="full", coalesce=True).sort(CASE_ID)
            self.ids, self._places = joined[CASE_ID], [joined[side] for side in SIDES]
        self.exclusions = [flags.fill_null(False) for flags in self._both(EXCLUDED)]
        by_candidate, by_baseline = self.exclusions
        if either_excludes:
            self.excluded = by_candidate | by_baseline
        elif (by_result := baseline.frame.get_column(EXCLUDED_BY_RESULT, default=None)) is None:
            self.excluded = by_baseline
        else:
            self.excluded = by_baseline & (by_candidate | ~self._aligned(1, by_result))
        if all(CONTENT in run.frame.columns for run in self._runs):
            _agreed(self._both(CONTENT), CONTENT)

    @property
    def paired(self) -> int:
        """The cases that both runs finished."""
        first, second = self._both(ERROR)
        return int((~(first | second | self.exclusions[0] | self.exclusions[1])).sum())

    @property
    def absent(self) -> list[int]:
        """How many of the cases each run lacks."""
        return [len(self.ids) - run.frame.height for run in self._runs]

    def results(self, key: str) -> list[pl.Series]:
        """Each side's values for every case. Those of an excluded case are null."""
        sides = (self._aligned(side, run.values(key)) for side, run in enumerate(self._runs))
        return [values.set(self.excluded, None) for values in sides]

    def observed(self, metric: CaseMetric) -> Observed:
        candidate, baseline = self.results(metric.column)
        rows = candidate.is_not_null() & baseline.is_not_null()
        if metric.kind == "auc":
            rows &= self.labels.is_not_null()
        missing = int((~rows & ~self.excluded).sum())
        return Observed(rows, candidate.filter(rows), baseline.filter(rows), missing)

    @cached_property
    def labels(self) -> pl.Series:
        return _agreed(self.results(LABEL), LABEL)

    def groups(self, rows: pl.Series) -> Integers | None:
        """A number for each of these rows' groups, unless no case has one."""
        if self._group_names is None:
            return None
        return (self._group_names.filter(rows).rank("dense").cast(pl.Int64) - 1).to_numpy()

    @cached_property
    def _group_names(self) -> pl.Series | None:
        named = _agreed(self._both(GROUP_ID), GROUP_ID)
        # A case with no group is one of its own.
        return ("g" + named).fill_null("c" + self.ids) if named.count() else None

    def _both(self, name: str) -> list[pl.Series]:
        return [self._aligned(side, run.frame[name]) for side, run in enumerate(self._runs)]

    def _aligned(self, side: int, values: pl.Series | None) -> pl.Series:
        if values is None:
            return pl.repeat(None, len(self.ids), dtype=pl.Float64, eager=True)
        return values if self._places is None else values.gather(self._places[side])


def subtract(candidate: Floats, baseline: Floats) -> Floats:
    """As in decimal, so that binary rounding neither makes a change nor takes one past a margin."""
    differences = candidate - baseline
    rows = np.flatnonzero(np.abs(differences) > 0)
    larger = np.maximum(np.abs(candidate[rows]), np.abs(baseline[rows]))
    places = _TRUE_DIGITS - 1 - np.floor(np.log10(larger))
    can_round = (places >= 0) & (places <= _EXACT_POWERS)
    rows, scale = rows[can_round], 10.0 ** places[can_round]
    differences[rows] = np.round(differences[rows] * scale) / scale + 0.0
    return differences


def changed_cases(pairs: Pairs, name: str, metric: Measured) -> pl.DataFrame:
    """The cases whose result differs or is missing. The worse a change, the lower its `gain`."""
    candidate, baseline = pairs.results(metric.column)
    difference = pl.Series(subtract(candidate.to_numpy(), baseline.to_numpy()), nan_to_null=True)
    # A score that rises helps the ranking only where the label is positive.
    sign = 2 * pairs.labels - 1 if metric.kind == "auc" else 1.0
    gain = pl.col("difference") * pl.col("sign") * (1 if metric.higher_is_better else -1)
    change = pl.when(gain < 0).then(pl.lit("worse")).when(gain > 0).then(pl.lit("better"))
    return (
        pl.DataFrame({CASE_ID: pairs.ids, "baseline": baseline, "candidate": candidate})
        .with_columns(difference=difference, sign=sign)
        .filter(~pairs.excluded & gain.ne_missing(0))
        .select(
            pl.lit(name).alias("metric"),
            pl.exclude("sign"),
            change=change.otherwise(pl.lit("missing")),
            gain=gain,
        )
    )


def _agreed(sides: list[pl.Series], column: str) -> pl.Series:
    """A fact about each case, which either run may supply."""
    first, second = sides
    if disagreeing := int((first != second).sum()):
        raise InvalidArgument(
            "runs_disagree",
            f"The runs give {disagreeing:,} of the cases a different `{column}`, so they are not "
            "runs of one suite. Correct one of the files.",
            column=column,
        )
    return first.fill_null(second)
