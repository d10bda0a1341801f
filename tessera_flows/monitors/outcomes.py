"""A period's targets: from the monitor's tables of outcomes, or from the label's events."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

import polars as pl
from django.db.models import QuerySet
from django.utils import timezone

from evaluations.backtests.timeline import Span
from tessera_core.canonical import rfc3339
from tessera_core.datasets.events.scanning import Scan, scan_events
from tessera_core.datasets.models import Label, Source, SourceFile
from tessera_core.datasets.target_sets import WEIGHT
from tessera_core.uploads.models import Upload
from tessera_flows.monitors.batches import History
from tessera_flows.monitors.models import Batch, Monitor, day_of

QUIET = timedelta(days=7)  # Events may pause for so long between two exports.
_TARGETS_AT_ONCE = 2_000_000
_JUST_BEFORE = timedelta(days=3)


@dataclass(frozen=True)
class Plan:
    """Where a period's targets lie."""

    start: datetime
    origin: datetime  # of the model's scores
    span: Span
    until: datetime
    # The end of its first round of scores, or the period's own end if they keep coming.
    last_moment: datetime
    anchor: datetime

    def has_some_of(self, days: list[list[str]]) -> bool:
        """A batch's."""
        start, end = rfc3339(self.span.origin), rfc3339(self.until)
        return any(last >= start and first < end for first, last, _ in days)


@dataclass(frozen=True)
class Found:
    """What there is of a period's outcomes, before any is read."""

    matures_at: datetime
    record_ids: Sequence[object] = ()  # Empty while they are awaited.
    why: str = ""


class Events:
    """The sources as they are now, where a build has them as they were."""

    def __init__(self, monitor: Monitor) -> None:
        sources = Source.objects.filter(id__in=monitor.event_source_ids)
        self.files = {each.id: each.synced_files() for each in sources}
        self._dataset = dataset = copy(monitor.evaluation.dataset)
        dataset.created_at, dataset.split = timezone.now(), {"method": "entity_hash"}
        dataset.window = {k: v for k, v in (dataset.window or {}).items() if k != "time_range"}
        dataset.repeated_events = dataset.repeated_events or "once"
        uploads = (file.upload for each in self.files.values() for file in each)
        dates = {each.id: rfc3339(each.exported_at) for each in uploads if each.exported_at}
        dataset.exported_at = (dataset.exported_at or {}) | dates

    def reach(self, source_id: str, start: datetime) -> datetime | None:
        """How far its files go from then on, with no long gap between two."""
        spans = [
            (each.first_event_at, each.last_event_at)
            for each in self.files[source_id]
            if each.first_event_at and each.last_event_at
        ]
        end = None
        for first, last in sorted(spans):
            if end is None or first <= max(end, start) + QUIET:
                end = max(end or last, last)
        return end

    def targets(self, label: Label) -> pl.DataFrame:
        return self._scan([label], {}, []).targets[label]

    def features(self, label: Label, targets: pl.DataFrame) -> pl.DataFrame | None:
        return self._scan([], {label: targets}, self._dataset.event_source_ids).features

    def _scan(
        self, derived: list[Label], others: dict[Label, pl.DataFrame], featured: list[str]
    ) -> Scan:
        dataset = copy(self._dataset)
        dataset.event_source_ids = featured
        return scan_events(dataset, derived, others, lambda done: None, self._files_of)

    def _files_of(self, source: Source) -> list[SourceFile]:
        return self.files[source.id]


class TableOutcomes:
    def __init__(self, monitor: Monitor, history: History) -> None:
        self._monitor, self._history = monitor, history
        self._wait = timedelta(monitor.label.days_until_known)

    def find(self, plan: Plan) -> Found:
        days = self._history.between("labels", plan.span.origin, plan.until)
        last = min(max([plan.last_moment, *(each.last for each in days)]), plan.until)
        why = ""
        if early := self._history.between("labels", plan.origin - _JUST_BEFORE, plan.origin):
            why = (
                f"The outcomes of {day_of(early[0].first)} are dated before these scores. If the "
                "scores use only what was known by then, add them with `as_of_grace_hours`."
            )
        ids = [(each.batch.id, day_of(each.first)) for each in days]
        return Found(last + self._wait, ids, why)

    def targets(self, plan: Plan, later: Sequence[Plan] = ()) -> pl.DataFrame | None:
        days = self._history.between("labels", plan.span.origin, plan.until)
        if not days:
            return None
        rows = self._history.rows(days).filter(plan.span.holds).drop("received")
        rows = (
            rows.unique(["entity", "time"], keep="last").drop_nulls("value").sort("entity", "time")
        )
        if WEIGHT in rows:
            rows = rows.with_columns(pl.col(WEIGHT).fill_null(1)).filter(pl.col(WEIGHT) > 0)
        return rows if rows.height else None

    def first_received(self, plan: Plan) -> datetime | None:
        """Also of a file that was since withdrawn, or that first came for another use."""
        tables = self._monitor.batches.filter(role=Batch.Role.LABELS)
        fingerprints = [
            fingerprint
            for fingerprint, days in tables.values_list("upload__fingerprint", "days")
            if plan.has_some_of(days)
        ]
        own = Upload.objects.filter(environment=self._monitor.environment_id)
        return _earliest(own.filter(fingerprint__in=fingerprints))


class EventOutcomes:
    def __init__(self, monitor: Monitor, events: Events) -> None:
        self._monitor, self._events, self._label = monitor, events, monitor.label
        self._horizon = timedelta(self._label.definition["horizon_days"])
        self._scanned: tuple[set[datetime], pl.DataFrame] | None = None

    def find(self, plan: Plan) -> Found:
        label, source_id = self._label, self._label.source_id
        moment = plan.last_moment if label.sits_on_events else plan.anchor
        closes, matures_at = moment + self._horizon, moment + timedelta(label.days_until_known)
        end = self._events.reach(source_id, plan.origin - timedelta(label.active_days or 0))
        if end is None or end < closes:
            reach = f"They go without a gap only to {day_of(end)}." if end else "There are none."
            return Found(matures_at, why=f"It needs events up to {day_of(closes)}. {reach}")
        ids = [
            (each.upload_id, str(each.upload.exported_at))
            for each in self._events.files[source_id]
            if each.first_event_at and each.first_event_at <= closes
        ]
        return Found(matures_at, [rfc3339(moment), *ids])

    def targets(self, plan: Plan, later: Sequence[Plan] = ()) -> pl.DataFrame | None:
        """`later` are the periods that will be asked for next, which can share one pass."""
        label = copy(self._label)
        if not (self._scanned and (label.sits_on_events or plan.anchor in self._scanned[0])):
            anchors = {each.anchor for each in [plan, *later[: self._anchors_at_once]]}
            if not label.sits_on_events:
                times = {"at": list(map(rfc3339, anchors))}
                label.definition = label.definition | {"anchors": times}
            self._scanned = anchors, self._events.targets(label)
        wanted = plan.span.holds if label.sits_on_events else pl.col("time") == plan.anchor
        rows = self._scanned[1].filter(wanted, pl.col("masked").is_null()).drop("masked")
        return rows if rows.height else None

    def first_received(self, plan: Plan) -> datetime | None:
        telling = Upload.objects.filter(
            source_id=self._label.source_id, synced__last_event_at__gt=plan.anchor
        )
        return _earliest(telling)

    @cached_property
    def _anchors_at_once(self) -> int:
        manifest = self._monitor.evaluation.dataset.manifest or {}
        return int(_TARGETS_AT_ONCE // max(manifest["entity_count"], 1))


def _earliest(uploads: QuerySet[Upload]) -> datetime | None:
    return uploads.order_by("created_at").values_list("created_at", flat=True).first()
