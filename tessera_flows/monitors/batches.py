"""Reading batches, and knowing from their days which of them a period needs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import msgspec
import polars as pl

from comparators.models import ScoreFile
from comparators.scores import read_scores
from metrics_core import drift
from metrics_core.banding import BandingPolicy
from tessera_core.canonical import rfc3339
from tessera_core.datasets.label_tables import read_targets, without_advice
from tessera_core.datasets.target_sets import TARGET_COLUMNS, WEIGHT
from tessera_core.jobs.failures import JobFailure
from tessera_core.uploads.models import Upload
from tessera_flows.deliveries.checking import GradedScores
from tessera_flows.monitors.models import Batch, Monitor

SCORE = "score:"  # and then its class, if it has one
GRADED = (*TARGET_COLUMNS, WEIGHT)
_LENGTHS = {"day": "1d", "week": "1w", "month": "1mo", "quarter": "1q"}
_MOST_ROWS_HELD = 20_000_000
_TIME = pl.col("time")


@dataclass(frozen=True)
class Day:
    batch: Batch
    first: datetime
    last: datetime


class History:
    """Each arm's days. One that only repeats an earlier batch's is left out."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self.days: dict[str, list[Day]] = defaultdict(list)
        self.names: dict[str, str] = {}
        self._digests: dict[tuple[str, str], str] = {}
        self._held: dict[str, pl.DataFrame] = {}

    def add(self, batch: Batch) -> None:
        """In the order in which they came."""
        if batch.upload and batch.upload.status != Upload.Status.SYNCED:
            return
        self.names[batch.arm] = batch.name
        for first, last, digest in self.news_in(batch):
            self._digests[batch.arm, first[:10]] = digest
            self.days[batch.arm].append(Day(batch, *map(datetime.fromisoformat, (first, last))))

    def news_in(self, batch: Batch) -> list[list[str]]:
        return [e for e in batch.days if self._digests.get((batch.arm, e[0][:10])) != e[2]]

    def between(self, arm: str, start: datetime, end: datetime) -> list[Day]:
        return [each for each in self.days.get(arm, ()) if each.last >= start and each.first < end]

    def rows(self, days: Iterable[Day]) -> pl.DataFrame:
        """With when each was `received`, the latest last."""
        wanted, starts = defaultdict(list), {}
        for each in days:
            wanted[each.batch].append(each.first.date())
            # The report may have had the earlier rows of its first day.
            starts[each.batch] = datetime.fromisoformat(each.batch.days[0][0])
        return pl.concat(
            (
                self.read(batch)
                .filter(_TIME.dt.date().is_in(dates), starts[batch] <= _TIME)
                .with_columns(received=batch.created_at)
                for batch, dates in wanted.items()
            ),
            how="diagonal_relaxed",
        )

    def read(self, batch: Batch) -> pl.DataFrame:
        """`entity` and `time`, and then its scores or its outcomes."""
        if batch.id not in self._held:
            if sum(map(len, self._held.values())) > _MOST_ROWS_HELD:
                self._held.clear()
            rows = self._scores(batch, batch.scores) if batch.scores else self._outcomes(batch)
            self._held[batch.id] = rows
        return self._held[batch.id]

    def _scores(self, batch: Batch, file: ScoreFile) -> pl.DataFrame:
        named: Any = file.columns_for(self._monitor.label_id)
        columns = named if isinstance(named, dict) else {"": named}
        scores = read_scores(file)
        values = {SCORE + name: scores.values[column] for name, column in columns.items()}
        rows = scores.keys.rename({"as_of": "time"}).with_columns(**values).drop_nulls("entity")
        if not batch.delivery:
            return rows
        rows = rows.filter(batch.delivery.as_of >= _TIME)
        start = start_of(self._monitor, _TIME)
        return rows.filter(start == start.max())  # Its earlier history was not delivered.

    def _outcomes(self, batch: Batch) -> pl.DataFrame:
        assert batch.upload
        assert batch.source
        label = copy(self._monitor.label)
        label.source, label.definition = batch.source, batch.definition
        try:
            return read_targets(label, [batch.upload.synced])[0]
        except JobFailure as failure:
            raise without_advice(failure) from None


def start_of(monitor: Monitor, times: pl.Expr) -> pl.Expr:
    return times.dt.truncate(_LENGTHS[monitor.every])


def days_of(rows: pl.DataFrame) -> list[list[str]]:
    """A digest that differs after an upgrade of polars only has a period read again."""
    content = pl.struct(name for name in rows.columns if name in GRADED or SCORE in name)
    days = rows.group_by(_TIME.dt.date().alias("day")).agg(
        first=_TIME.min(), last=_TIME.max(), digest=(content.hash() // 2**26).sum()
    )
    return [[rfc3339(a), rfc3339(b), str(digest)] for _, a, b, digest in days.sort("day").rows()]


def drift_of(
    monitor: Monitor, rows: pl.DataFrame, graded: GradedScores, policy: BandingPolicy
) -> Iterator[dict[str, Any]]:
    """For each period that the rows are in, each entity's latest score beside the graded ones."""
    scored = rows.select("time", entity_id="entity", score=SCORE + monitor.of_class).drop_nulls()
    for (start,), part in sorted(dict(scored.group_by(start_of(monitor, _TIME))).items()):
        fresh = part.sort("time").unique("entity_id", keep="last")
        shared, count = graded.shared_with(fresh), fresh.height
        listed = policy.n_top("list", n_covered=count, n_entities=count) / count
        yield {
            "start": rfc3339(start),
            "n_entities": count,
            "coverage": count / graded.count,
            "psi": drift.psi(graded.scores, fresh["score"].to_numpy()),
            "turnover": drift.turnover(*shared, listed) if len(shared[0]) * listed >= 1 else None,
            "findings": msgspec.to_builtins(list(graded.findings(fresh))),
        }
