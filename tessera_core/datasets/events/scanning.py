"""One pass over a build's events, a partition at a time, for derived targets and for features."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import polars as pl
from django.conf import settings
from numpy.typing import NDArray

from metrics_core.arrays import Integers
from tessera_core.datasets.events.archive import BUCKETS, bucket_of
from tessera_core.datasets.events.log import EventLog, entities_of, places_of
from tessera_core.datasets.events.ordering import in_order, starts_of
from tessera_core.datasets.events.versions import Events, as_known
from tessera_core.datasets.events.windows import Windows, check_target_count
from tessera_core.datasets.feature_view import compute_features, feature_names
from tessera_core.datasets.models import Dataset, Label, Source, SourceFile
from tessera_core.datasets.splits import with_mask
from tessera_core.datasets.target_sets import feature_keys
from tessera_core.jobs.failures import JobFailure
from tessera_core.jobs.parallel import in_parallel
from tessera_core.tables.id_order import by_entity_then

ROWS_PER_PARTITION = 2_000_000
DEFAULT_MAX_EVENTS = 1024
_NO_KEYS = pl.DataFrame(schema={"entity": pl.String, "cutoff": pl.Int64})

MOST_FEATURED_TYPES = 16


@dataclass(frozen=True)
class Scan:
    targets: dict[Label, pl.DataFrame]  # of each derived label, masked ones included
    features: pl.DataFrame | None  # for every target that is kept, of any label
    event_count: int
    changes: dict[str, pl.DataFrame]  # by source, the lines that a newer export corrected


def scan_events(
    dataset: Dataset,
    labels: Sequence[Label],
    table_targets: Mapping[Label, pl.DataFrame],
    report_progress: Callable[[float], None],
    files_of: Callable[[Source], list[SourceFile]],
) -> Scan:
    derived = [label for label in labels if label.is_derived]
    source_ids = {*dataset.event_source_ids, *(label.source_id for label in derived)}
    with ExitStack() as stack:
        logs = {
            source.id: EventLog(
                source,
                files_of(source),
                repeated_events=dataset.repeated_events,
                dates=dataset.exported_at or {},
                stack=stack,
            )
            for source in Source.objects.filter(id__in=source_ids).order_by("id")
        }
        keys = [feature_keys(label, targets) for label, targets in table_targets.items()]
        scanner = _Scanner(dataset, logs, derived, keys)
        partitions = partitions_of(sum(log.row_count for log in logs.values()))

        def after_each(done: list[Scan]) -> None:
            report_progress(len(done) / len(partitions))
            if scanner.history:
                scanner.history.check_size(
                    sum(len(part.features) for part in done if part.features is not None)
                )
            for label in derived:
                check_target_count(label, sum(part.targets[label].height for part in done))

        parts = in_parallel(scanner.scan, partitions, after_each)
        for log in logs.values():
            log.refuse_ambiguity()

    features = [part.features for part in parts if part.features is not None]
    return Scan(
        targets={
            label: by_entity_then(pl.concat(part.targets[label] for part in parts), "time")
            for label in derived
        },
        features=by_entity_then(pl.concat(features), "cutoff") if features else None,
        event_count=sum(part.event_count for part in parts),
        changes={key: pl.concat(part.changes[key] for part in parts) for key in logs},
    )


def partitions_of(rows: int) -> list[list[int]]:
    """Runs of buckets, each with few enough of so many rows to be held in memory."""
    count = min(BUCKETS, max(1, math.ceil(rows / ROWS_PER_PARTITION)))
    return [each.tolist() for each in np.array_split(range(BUCKETS), count)]


class _Scanner:
    def __init__(
        self,
        dataset: Dataset,
        logs: Mapping[str, EventLog],
        derived: Sequence[Label],
        table_keys: Sequence[pl.DataFrame],
    ) -> None:
        self._dataset = dataset
        self._logs = logs
        self._windows = [
            Windows(label, logs[label.source_id], built_at=dataset.created_at) for label in derived
        ]
        self._table_keys = pl.concat([_NO_KEYS, *table_keys])
        self._table_buckets = bucket_of(self._table_keys["entity"])
        featured = [log for log in logs.values() if log.source.id in dataset.event_source_ids]
        max_events = (dataset.window or {}).get("max_events_per_entity", DEFAULT_MAX_EVENTS)
        self.history = History(featured, max_events=max_events) if featured else None

    def scan(self, buckets: list[int]) -> Scan:
        stored = {source_id: log.read(buckets) for source_id, log in self._logs.items()}
        entities = entities_of(each for by_file in stored.values() for each in by_file)
        events = {key: log.events(stored.pop(key), entities) for key, log in self._logs.items()}

        targets = {}
        keys = [self._table_keys.filter(self._table_buckets.is_in(buckets))]
        for windows in self._windows:
            label = windows.label
            found = windows.targets(events[label.source_id], entities)
            targets[label] = with_mask(self._dataset, label, found)
            keys.append(feature_keys(label, targets[label]))
        features = None
        if self.history:
            wanted = by_entity_then(pl.concat(keys).unique(), "cutoff")
            features = self.history.features(events, entities, wanted)
        changes = {
            key: each.changes.with_columns(entity=entities.gather(each.changes["entity"]))
            for key, each in events.items()
        }
        return Scan(targets, features, sum(each.latest.height for each in events.values()), changes)


class History:
    def __init__(self, logs: Sequence[EventLog], *, max_events: int) -> None:
        self._logs = logs
        self._max_events = max_events
        self._value_names = sorted({name for log in logs for name in log.source.value_names})
        # Beside other sources, one without types is a type of its own.
        has_types = len(logs) > 1 or logs[0].is_typed
        self._types = {log.source.id: _types_of(log) for log in logs}
        named = pl.concat(self._types.values()).filter(pl.col("name") != "")
        earliest = named.sort("first", "name")
        # The first to appear, not the most frequent, so that no later event changes the choice.
        featured = earliest["name"].unique(maintain_order=True).head(MOST_FEATURED_TYPES)
        self._type_names = sorted(featured) if has_types else []
        self.feature_names = feature_names(self._type_names, self._value_names)

    def features(
        self, events: Mapping[str, Events], entities: pl.Series, keys: pl.DataFrame
    ) -> pl.DataFrame:
        """`keys` (`entity` and `cutoff`, in that order) with a column for each feature."""
        self.check_size(keys.height)
        owners = places_of(keys["entity"], entities).fill_null(-1).to_numpy()
        cutoffs = keys["cutoff"].to_numpy()
        sources = [events[log.source.id] for log in self._logs]
        matrix = self._matrix([each.latest for each in sources], len(entities), owners, cutoffs)
        for rows, known in as_known(sources, owners, cutoffs):
            matrix[rows] = self._matrix(known, len(entities), owners[rows], cutoffs[rows])
        return keys.hstack(pl.from_numpy(matrix, self.feature_names, orient="row"))

    def _matrix(
        self, events: Sequence[pl.DataFrame], n_entities: int, owners: Integers, cutoffs: Integers
    ) -> NDArray[np.float32]:
        frames = list(map(self._in_common_terms, self._logs, events))
        merged = in_order(pl.concat(frames)) if len(frames) > 1 else frames[0]

        def computed(rows: pl.DataFrame) -> NDArray[np.float32]:
            values = np.empty((len(self._value_names), rows.height))
            for position in range(len(values)):
                values[position] = rows[f"value{position}"].to_numpy()
            return compute_features(
                starts=starts_of(rows, n_entities),
                times=rows["time"].to_numpy(),
                types=rows["type"].to_numpy(),
                values=values,
                n_types=len(self._type_names),
                entities=owners,
                cutoffs=cutoffs,
                max_events=self._max_events,
            )

        matrix = computed(merged)
        if not merged["opens"].all():
            # A later line of an order adds to the sums, and is no event for anything else.
            others = [not name.startswith("sum_") for name in self.feature_names]
            matrix[:, others] = computed(merged.filter("opens"))[:, others]
        return matrix

    def check_size(self, rows: int) -> None:
        limit, width = settings.TESSERA_MAX_FEATURE_VALUES, len(self.feature_names)
        if rows * width > limit:
            raise JobFailure(
                "too_many_features",
                f"At {width} features a target, this build would pass the limit of {limit:,} "
                "feature values. It needs fewer targets, or fewer amounts and types of event.",
                details={"limit": limit},
            )

    def _in_common_terms(self, log: EventLog, events: pl.DataFrame) -> pl.DataFrame:
        codes = {name: code for code, name in enumerate(self._type_names)}
        recode = [codes.get(name, -1) for name in self._types[log.source.id]["name"]]
        own = log.source.value_names
        values = {
            f"value{position}": pl.col(f"value{own.index(name)}") if name in own else pl.lit(0.0)
            for position, name in enumerate(self._value_names)
        }
        types = pl.Series(recode, dtype=pl.Int16).gather(events["type"])
        return events.select("entity", "time", type=types, **values, opens="opens")


def _types_of(log: EventLog) -> pl.DataFrame:
    if log.is_typed:
        return log.types
    return pl.DataFrame({"name": log.source.name.lower(), "first": -(2**63)}, log.types.schema)
