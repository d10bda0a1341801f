"""All of a build's event sources as one history, and its features at given cutoffs."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from django.conf import settings
from numpy.typing import NDArray

from metrics_core.arrays import Integers
from tessera_core.datasets.events.log import EventLog
from tessera_core.datasets.events.ordering import in_order, starts_of
from tessera_core.datasets.events.versions import Events, as_known
from tessera_core.datasets.feature_view import compute_features, feature_names
from tessera_core.jobs.failures import JobFailure

MOST_FEATURED_TYPES = 16


class History:
    def __init__(self, logs: Sequence[EventLog], *, max_events: int) -> None:
        self._logs = logs
        self._max_events = max_events
        self._value_names = sorted({name for log in logs for name in log.source.value_names})
        # Beside other sources, one without types is a type of its own.
        has_types = len(logs) > 1 or logs[0].is_typed
        self._types = {log.source.id: _types_of(log) for log in logs}
        earliest = (
            pl.concat(self._types.values()).filter(pl.col("name") != "").sort("first", "name")
        )
        # The first to appear, not the most frequent, so that no later event changes the choice.
        featured = earliest["name"].unique(maintain_order=True).head(MOST_FEATURED_TYPES)
        self._type_names = sorted(featured) if has_types else []
        self.feature_names = feature_names(self._type_names, self._value_names)

    def features(
        self, events: Mapping[str, Events], entities: pl.Series, keys: pl.DataFrame
    ) -> pl.DataFrame:
        """`keys` (`entity` and `cutoff`, in that order) with a column for each feature."""
        self.check_size(keys.height)
        places = entities.to_frame("entity").with_row_index("place")
        found = keys.join(places, on="entity", how="left", maintain_order="left")["place"]
        owners, cutoffs = found.cast(pl.Int64).fill_null(-1).to_numpy(), keys["cutoff"].to_numpy()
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
