"""One source's events, as the files that a build has pinned give them."""

from collections.abc import Sequence
from contextlib import ExitStack

import polars as pl

from foundation.datasets.events import amounts
from foundation.datasets.events.archive import ArchiveReader
from foundation.datasets.events.ordering import in_order
from foundation.datasets.events.repeats import Repeats
from foundation.datasets.models import Source, SourceFile
from foundation.uploads.storage import StoredFile, open_verified

_STRAGGLERS = 0.001  # of all events
_SILENT_DAYS = 7


class EventLog:
    def __init__(
        self, source: Source, files: Sequence[SourceFile], *, repeated_events: str, stack: ExitStack
    ) -> None:
        self.source = source
        # The same file completed twice is one file.
        files = list({file.upload.fingerprint: file for file in files}.values())
        self.row_count = sum(file.event_row_count for file in files)
        self._archives = [
            ArchiveReader(
                stack.enter_context(
                    open_verified(
                        StoredFile(file.events_key, file.events_fingerprint),
                        owner_id=file.upload_id,
                    )
                )
            )
            for file in files
        ]
        named = pl.concat(archive.types for archive in self._archives)
        # A type's code is its row here.
        self.types = named.group_by("name").agg(pl.col("first").min()).sort("name")
        days = pl.concat(archive.days for archive in self._archives)
        self._days = days.group_by("day").agg(pl.sum("count"), pl.max("last")).sort("day")
        self.is_typed = "event_type" in source.column_mapping
        self._has_ids = "event_id" in source.column_mapping
        self._values = [f"value{position}" for position in range(len(source.value_names))]
        self.repeats = Repeats(source, repeated_events or ("once" if self._has_ids else ""))

    def end(self, *, by: int) -> int:
        """When the events stop, in microseconds.

        A row with a wrong year must not make unfinished horizons look complete, so neither events
        after `by` nor a few stragglers after a long silence count.
        """
        days = self._days.filter(pl.col("last") <= by)
        later = pl.sum("count") - pl.col("count").cum_sum()
        silence = pl.col("day").shift(-1) - pl.col("day")
        is_end = (later < _STRAGGLERS * pl.sum("count")) & (silence > _SILENT_DAYS).fill_null(True)
        return int(days.filter(is_end)["last"][0]) if days.height else by

    def read(self, buckets: Sequence[int]) -> list[pl.DataFrame]:
        """For each file, a row for each of its entities in these buckets, with lists of events."""
        empty = pl.DataFrame(schema=self._stored_schema())
        return [pl.concat([empty, *archive.frames(buckets)]) for archive in self._archives]

    def events(self, by_file: Sequence[pl.DataFrame], entities: pl.Series) -> pl.DataFrame:
        """`entity` (its place among `entities`), `time`, `type` and the values, in order.

        `opens` is false for a line that only adds its values to an earlier event.
        """
        rows = pl.concat(
            self._rows(nested, entities, number) for number, nested in enumerate(by_file)
        )
        rows = in_order(rows)
        if len(by_file) > 1:
            rows = self.repeats.settle(rows)
        rows = rows.drop("file")
        return self._merge_lines(rows) if self._has_ids else rows.with_columns(opens=True)

    def _stored_schema(self) -> dict[str, pl.DataType]:
        columns: dict[str, pl.DataType] = {"time": pl.Int64()}
        if self.is_typed:
            columns["type"] = pl.UInt16()
        if self._has_ids:
            columns["event_id"] = pl.String()
        columns |= dict.fromkeys(self._values, pl.Float64())
        return {"entity": pl.String(), **{name: pl.List(kind) for name, kind in columns.items()}}

    def _rows(self, nested: pl.DataFrame, entities: pl.Series, file: int) -> pl.DataFrame:
        places = entities.search_sorted(nested["entity"]).cast(pl.Int64)
        rows = nested.with_columns(entity=places).sort("entity", maintain_order=True)
        rows = rows.explode(rows.columns[1:])
        types = pl.lit(0, pl.UInt32)
        if self.is_typed:
            codes = self.types["name"].search_sorted(self._archives[file].types["name"])
            types = pl.lit(codes.gather(rows["type"]))
        lines = ["event_id"] if self._has_ids else []
        return rows.select(
            "entity",
            "time",
            types.alias("type"),
            *lines,
            *self._values,
            file=pl.lit(file, pl.UInt32),
        )

    def _merge_lines(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Rows of one entity and type that share an id are one event, at their first time.

        A later line keeps its own time, since its values were not known any sooner.
        """
        lines = rows.filter(pl.col("event_id").is_not_null())
        parts = {
            f"{name}_{half}": part
            for name in self._values
            for half, part in enumerate(amounts.split(lines[name]))
        }
        sums = (
            lines.with_columns(**parts)
            .group_by("entity", "type", "event_id", "time")
            .agg(pl.col(name).sum() for name in parts)
            .with_columns(opens=pl.col("time") == pl.min("time").over("entity", "type", "event_id"))
        )
        totals = {
            name: amounts.joined(sums[f"{name}_0"], sums[f"{name}_1"]) for name in self._values
        }
        single = rows.filter(pl.col("event_id").is_null()).drop("event_id").with_columns(opens=True)
        return in_order(pl.concat([single, sums.with_columns(**totals).select(single.columns)]))
