"""Targets derived from events: what an entity did in the horizon from each anchor."""

from datetime import datetime
from functools import partial

import numpy as np
import polars as pl
from django.conf import settings
from numpy.typing import NDArray

from metrics_core.arrays import Integers
from tessera_core.datasets.events import amounts
from tessera_core.datasets.events.archive import DAY, microseconds
from tessera_core.datasets.events.log import EventLog
from tessera_core.datasets.events.ordering import first_at_or_after, repeats_moment, starts_of
from tessera_core.datasets.events.versions import Events, as_known
from tessera_core.datasets.models import Label
from tessera_core.datasets.target_sets import TIME, cutoff_offset
from tessera_core.jobs.failures import JobFailure
from tessera_core.tables.columns import column_key


class Windows:
    """One `event_window` label on one source's events."""

    def __init__(self, label: Label, log: EventLog, *, built_at: datetime) -> None:
        self.label = label
        self._definition = label.definition
        self._horizon = self._definition["horizon_days"] * DAY
        self.end = log.end(by=microseconds(built_at))
        self._type_codes = _type_codes(label, log)
        self._anchors = self._anchor_times()

    def targets(self, versions: Events, entities: pl.Series) -> pl.DataFrame:
        """`entity`, `time`, `value`, `active`, and whether events cover its horizon (`observed`).

        Only the outcome takes corrections. Who is a target must not depend on what came later.
        """
        owners, times = self._anchored(versions.moments())
        opens = times + cutoff_offset(self.label)
        if versions.revisions:
            span = cutoff_offset(self.label) or None
            was_known = _has_recent(versions, len(entities), owners, opens, span)
            owners, times, opens = owners[was_known], times[was_known], opens[was_known]
        events = versions.latest
        if self._definition["aggregate"] != "sum":
            events = events.filter("opens")
        if self._type_codes is not None:
            events = events.filter(pl.col("type").is_in(self._type_codes))
        starts, event_times = starts_of(events, len(entities)), events["time"].to_numpy()
        first = first_at_or_after(starts, event_times, owners, opens)
        after = first_at_or_after(starts, event_times, owners, opens + self._horizon)
        return pl.DataFrame(
            {
                "entity": entities.gather(owners),
                "time": pl.Series(times).cast(TIME),
                "value": self._classified(self._aggregate(events, first, after)),
                "observed": times + self._horizon <= self.end,
                "active": self.is_active(versions, len(entities), owners, opens),
            }
        )

    def is_active(
        self, events: Events, n_entities: int, owners: Integers, cutoffs: Integers
    ) -> NDArray[np.bool_]:
        if self.label.active_days is None:
            return np.ones(len(owners), dtype=np.bool_)
        # Only someone who has lately done a thing can stop doing it.
        types = self._type_codes if self._definition["aggregate"] == "none" else None
        return _has_recent(events, n_entities, owners, cutoffs, self.label.active_days * DAY, types)

    def _anchor_times(self) -> Integers:
        anchors = self._definition["anchors"]
        if "every_days" in anchors:
            first = microseconds(anchors["from"])
            return np.arange(first, max(first, self.end) + 1, anchors["every_days"] * DAY)
        times = [microseconds(each) for each in anchors.get("at", ())]
        return np.array(sorted(times), dtype=np.int64)

    def _anchored(self, events: pl.DataFrame) -> tuple[Integers, Integers]:
        """Each target's entity and time. An entity has one only once it has a history."""
        owners, times = events["entity"].to_numpy(), events["time"].to_numpy()
        if self.label.sits_on_events:
            distinct = ~repeats_moment(events)
            check_target_count(self.label, int(distinct.sum()))
            return owners[distinct], times[distinct]
        first_rows = np.flatnonzero(np.diff(owners, prepend=-1))
        too_early = np.searchsorted(self._anchors, times[first_rows], side="right")
        counts = len(self._anchors) - too_early
        check_target_count(self.label, int(counts.sum()))
        from_the_end = np.arange(counts.sum()) - np.repeat(np.cumsum(counts), counts)
        return np.repeat(owners[first_rows], counts), self._anchors[from_the_end]

    def _aggregate(self, events: pl.DataFrame, first: Integers, after: Integers) -> pl.Series:
        aggregate = self._definition["aggregate"]
        if aggregate != "sum":
            counts = after - first
            by_name = {"count": counts, "any": counts > 0, "none": counts == 0}
            return pl.Series(by_name[aggregate], dtype=pl.Float64)
        position = self.label.source.value_names.index(column_key(self._definition["value_column"]))
        values = pl.concat([pl.Series([0.0]), events[f"value{position}"]], rechunk=True)
        totals = (part.cum_sum() for part in amounts.split(values))
        return amounts.joined(*(total.gather(after) - total.gather(first) for total in totals))

    def _classified(self, numbers: pl.Series) -> pl.Series:
        if "classes" not in self._definition:
            return numbers
        classes = sorted(self._definition["classes"], key=lambda each: each.get("min", -np.inf))
        # The lowest class is open below, so that a refund cannot leave a target without one.
        mins = [each["min"] for each in classes[1:]]
        names = pl.Series([each["class"] for each in classes])
        return names.gather(np.searchsorted(mins, numbers.to_numpy(), side="right"))


def _has_recent(
    events: Events,
    n_entities: int,
    owners: Integers,
    cutoffs: Integers,
    span: int | None,
    type_codes: list[int] | None = None,
) -> NDArray[np.bool_]:
    """Whether each entity had an event in the `span` before its cutoff, by what was known then."""

    def answer(known: pl.DataFrame, rows: Integers | slice) -> NDArray[np.bool_]:
        known = known.filter("opens")
        if type_codes is not None:
            known = known.filter(pl.col("type").is_in(type_codes))
        starts, own = starts_of(known, n_entities), owners[rows]
        found = partial(first_at_or_after, starts, known["time"].to_numpy(), own)
        return (starts[own] if span is None else found(cutoffs[rows] - span)) < found(cutoffs[rows])

    answers = answer(events.latest, slice(None))
    for rows, [known] in as_known([events], owners, cutoffs):
        answers[rows] = answer(known, rows)
    return answers


def check_target_count(label: Label, count: int) -> None:
    limit = settings.TESSERA_MAX_DERIVED_TARGETS
    if count > limit:
        raise JobFailure(
            "too_many_targets",
            f"The label {label.name!r} would have more than the limit of {limit:,} targets. "
            "Give it fewer anchors.",
            details={"label": label.id, "limit": limit},
        )


def _type_codes(label: Label, log: EventLog) -> list[int] | None:
    if "event_types" not in label.definition:
        return None
    codes = []
    for name in pl.Series(label.definition["event_types"]).str.to_lowercase():
        code = log.types["name"].index_of(name)
        if code is None:
            raise JobFailure(
                "event_type_not_found",
                f"The label {label.name!r} counts events of the type {name!r}, and its source has "
                "none. Define the label with the types as the files spell them.",
                details={"label": label.id},
            )
        codes.append(code)
    return codes
