"""A backtest's test targets and scores, matched once for all periods, and cut into them."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import zip_longest

import polars as pl

from evaluations.arms import Arm, HoldOut
from evaluations.declarations import MOST_PERIODS
from evaluations.inputs import Inputs
from evaluations.report.basis import AlignedFiles
from tessera_core.canonical import short_rfc3339
from tessera_core.datasets.models import Dataset, TargetFile
from tessera_core.datasets.snapshots import Snapshot
from tessera_core.jobs.failures import JobFailure

Arms = dict[str, Arm]

_TIME = pl.col("time")


@dataclass(frozen=True)
class Span:
    origin: datetime
    until: datetime | None

    @property
    def holds(self) -> pl.Expr:
        return (self.origin <= _TIME) & (self.until is None or self.until > _TIME)


class Timeline:
    """Raises JobFailure for a period with no targets, or a model that leaks or leaves gaps."""

    def __init__(self, inputs: Inputs, origins: list[str]) -> None:
        self.inputs = inputs
        self.snapshot = Snapshot(inputs.dataset)
        tested = [self.snapshot.targets(file, "test") for file in inputs.target_files]
        times = pl.concat(each["time"] for each in tested).unique().sort()
        self.spans = _spans([datetime.fromisoformat(each) for each in origins], times)
        self.hold_outs = [
            HoldOut.of(file, targets.filter(self.spans[0].origin <= _TIME), inputs)
            for file, targets in zip(inputs.target_files, tested, strict=True)
        ]
        for each in self.hold_outs:
            if each.targets.is_empty():
                raise JobFailure(
                    "period_without_targets",
                    f"The label {each.label.name!r} has no test target from the first origin on.",
                )
        # Against every period's targets: a score for a later period is no leak in an earlier one.
        self.files = AlignedFiles(inputs, self.hold_outs)

    def cut(self, whole: HoldOut, span: Span) -> tuple[HoldOut, Arms, Arms] | None:
        """One label's targets in one period, if any, with each file's arm and each candidate's."""
        rows = whole.targets.select(span.holds).to_series()
        if not rows.any():
            return None
        files, candidates = (
            {key: arm.part(rows) for key, arm in arms_on(whole.label.id).items()}
            for arms_on in (self.files.on, self.files.candidates_on)
        )
        return whole.part(rows), files, candidates


class KnownAtOrigin(Snapshot):
    """A build split for one period. Checks learn from every outcome known when it began."""

    def __init__(self, dataset: Dataset, whole: Snapshot, span: Span) -> None:
        super().__init__(dataset)
        self._whole = whole
        self._span = span

    def all_targets(self, file: TargetFile) -> pl.DataFrame:
        origin = self._span.origin
        is_known = (origin > _TIME) & (origin >= _TIME + timedelta(file.label.days_until_known))
        split = (
            pl.when(is_known)
            .then(pl.lit("train"))
            .when(self._span.holds & (pl.col("split") == "test"))
            .then(pl.lit("test"))
        )
        return self._whole.all_targets(file).with_columns(split=split).drop_nulls("split")

    def event_features(self, keys: pl.DataFrame) -> list[pl.Series]:
        return self._whole.event_features(keys)


def _spans(origins: list[datetime], times: pl.Series) -> list[Span]:
    if not origins and len(times) > MOST_PERIODS:
        raise JobFailure(
            "origins_required",
            f"The test targets have {len(times):,} different times, which is too many to give "
            f"each a period. Give up to {MOST_PERIODS} `origins`, such as the first of each month.",
        )
    origins = origins or times.to_list()
    spans = [Span(*ends) for ends in zip_longest(origins, origins[1:])]
    for span in spans:
        if times.to_frame().filter(span.holds).is_empty():
            origin, first, last = map(short_rfc3339, (span.origin, times[0], times[-1]))
            raise JobFailure(
                "period_without_targets",
                f"The period from {origin} has no test target. The test split runs from {first} to "
                f"{last}. Leave that origin out, or build a dataset that tests on those times.",
                details={"origin": origin},
            )
    return spans
