"""One source's events, as the files that a build has pinned give them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import polars as pl

from tessera_core.datasets.events import amounts
from tessera_core.datasets.events.archive import BUCKETS, ArchiveReader, end_of
from tessera_core.datasets.events.corrections import (
    EARLIEST,
    LATEST,
    LEFT_OUT,
    Corrections,
    EventExport,
    event_key,
)
from tessera_core.datasets.events.ordering import in_order, is_tied
from tessera_core.datasets.events.versions import Events, Revisions
from tessera_core.datasets.models import Source, SourceFile
from tessera_core.datasets.syncing import read_again
from tessera_core.jobs.failures import JobFailure
from tessera_core.remedies import Remedy
from tessera_core.uploads.storage import StoredFile, open_verified, spool

_SAMPLED_ROWS = 100_000  # of two files, to tell how they are related

_HOUR = 3_600_000_000
# Two exports of one hour make half of its rows repeats.
_OVERLAP_SHARE = 1 / 3
_FEWEST_TELLING_ROWS = 5
_WAYS = {
    "once": "Count them once, as the same events exported again",
    "each": "Count each, as different events",
}


@dataclass(frozen=True)
class Stored:
    """Some buckets of one file: a row for each entity, with lists of its events."""

    file: int
    nested: pl.DataFrame
    is_left_out: bool = False


def entities_of(stored: Iterable[Stored]) -> pl.Series:
    return pl.concat(each.nested["entity"] for each in stored).unique().sort()


def places_of(ids: pl.Series, entities: pl.Series) -> pl.Series:
    """Null for an id that is not among them."""
    places = entities.to_frame("entity").with_row_index("place")
    found = ids.to_frame("entity").join(places, on="entity", how="left", maintain_order="left")
    return found["place"].cast(pl.Int64)


def open_archive(file: SourceFile, *, stack: ExitStack, in_full: bool = False) -> ArchiveReader:
    """The first release kept no tally and no left-out rows. `in_full` reads the file for those."""
    stored = StoredFile(file.events_key, file.events_fingerprint)
    archive = ArchiveReader(stack.enter_context(open_verified(stored, owner_id=file.upload_id)))
    if in_full and archive.tally is None:
        fresh = stack.enter_context(spool())
        if read_again(file, fresh):
            return ArchiveReader(fresh)
    return archive


class EventLog:
    """`dates` says, by upload id, when some of the files were exported."""

    def __init__(
        self,
        source: Source,
        files: Sequence[SourceFile],
        *,
        repeated_events: str,
        dates: Mapping[str, str],
        stack: ExitStack,
    ) -> None:
        self.source = source
        self._has_ids = "event_id" in source.column_mapping
        may_correct = self._has_ids and len(files) > 1 and repeated_events != "each"
        # The same file completed twice is one file, of its latest date or else its first upload.
        by_date = sorted(files, key=lambda file: dates.get(file.upload_id, ""), reverse=True)
        self._exports: list[EventExport] = []
        for file in {each.upload.fingerprint: each for each in reversed(by_date)}.values():
            in_full = may_correct and bool(file.rows_left_out)
            archive = open_archive(file, stack=stack, in_full=in_full)
            self._exports.append(EventExport(file, archive, dates.get(file.upload_id)))
        self._exports.sort(key=lambda each: (each.time, each.file.upload.fingerprint))
        self._archives = [each.archive for each in self._exports]
        self.row_count = sum(each.file.event_row_count for each in self._exports)
        named = pl.concat(archive.types for archive in self._archives)
        # A type's code is its row here.
        self.types = named.group_by("name").agg(pl.col("first").min()).sort("name")
        self.is_typed = "event_type" in source.column_mapping
        self._codes = [self.types["name"].search_sorted(a.types["name"]) for a in self._archives]
        self._values = [f"value{position}" for position in range(len(source.value_names))]
        self._repeats = Repeats(source, repeated_events or ("once" if self._has_ids else ""))
        self._corrections = None
        if may_correct and len(self._exports) > 1:
            types = [each.to_list() if self.is_typed else [0] for each in self._codes]
            self._corrections = Corrections(source, self._exports, types, self._sample)

    def end(self, *, by: int) -> int:
        return end_of(pl.concat(archive.days for archive in self._archives), by=by)

    def read(self, buckets: Sequence[int], files: Iterable[int] | None = None) -> list[Stored]:
        empty = pl.DataFrame(schema=self._stored_schema())
        stored = []
        for file in files or range(len(self._archives)):
            frames = self._archives[file].frames
            stored.append(Stored(file, pl.concat([empty, *frames(buckets)])))
            if self._corrections and (left_out := frames(buckets, left_out=True)):
                stored.append(Stored(file, pl.concat(left_out), is_left_out=True))
        return stored

    def events(self, stored: Sequence[Stored], entities: pl.Series) -> Events:
        """An event's `entity` is its place among `entities`."""
        rows = pl.concat(self._rows(each, entities) for each in stored)
        if self._corrections is None:
            return Events(self._as_events(self._settled(rows)))
        has_id = pl.col("event_id").is_not_null()
        disputed = self._corrections.disputed(rows.filter(has_id))
        is_disputed = rows.select(has_id & event_key().is_in(disputed.implode())).to_series()
        plain = self._settled(rows.filter(~is_disputed, pl.col("type") != LEFT_OUT))
        revised, changes = self._corrections.apply(rows.filter(is_disputed))
        final = revised.filter(until=LATEST).select(plain.columns)
        latest = self._as_events(pl.concat([plain, final]))
        if changes.is_empty():
            return Events(latest)
        always = {"since": pl.lit(EARLIEST, pl.Int64), "until": pl.lit(LATEST, pl.Int64)}
        lines = pl.concat([plain.with_columns(**always), revised])
        lines = lines.join(changes, on="entity", how="semi")
        return Events(latest, Revisions(lines, changes, self._as_events))

    def refuse_ambiguity(self) -> None:
        """Call it once every bucket's events have been asked for."""
        self._repeats.refuse_overlap()
        if self._corrections:
            self._corrections.refuse_unsettled()

    def _settled(self, rows: pl.DataFrame) -> pl.DataFrame:
        rows = in_order(rows)
        return (self._repeats.settle(rows) if len(self._archives) > 1 else rows).drop("file")

    def _as_events(self, rows: pl.DataFrame) -> pl.DataFrame:
        return self._merge_lines(rows) if self._has_ids else rows.with_columns(opens=True)

    def _sample(self, *files: int) -> pl.DataFrame:
        rows = sum(self._exports[file].file.row_count for file in files)
        stored = self.read(range(min(BUCKETS, math.ceil(BUCKETS * _SAMPLED_ROWS / rows))), files)
        entities = entities_of(stored)
        return pl.concat(self._rows(each, entities) for each in stored).drop_nulls("event_id")

    def _stored_schema(self) -> dict[str, pl.DataType]:
        columns: dict[str, pl.DataType] = {"time": pl.Int64()}
        if self.is_typed:
            columns["type"] = pl.UInt16()
        if self._has_ids:
            columns["event_id"] = pl.String()
        columns |= dict.fromkeys(self._values, pl.Float64())
        return {"entity": pl.String(), **{name: pl.List(kind) for name, kind in columns.items()}}

    def _rows(self, stored: Stored, entities: pl.Series) -> pl.DataFrame:
        rows = stored.nested.with_columns(entity=places_of(stored.nested["entity"], entities))
        rows = rows.sort("entity", maintain_order=True).explode(rows.columns[1:])
        types = pl.lit(0, pl.UInt32)
        if stored.is_left_out:
            types = pl.lit(LEFT_OUT, pl.UInt32)
            nothing = dict.fromkeys(self._values, 0.0)
            rows = rows.with_columns(pl.col("time").fill_null(EARLIEST), **nothing)
        elif self.is_typed:
            types = pl.lit(self._codes[stored.file].gather(rows["type"]))
        others = [*(["event_id"] if self._has_ids else []), *self._values]
        file = pl.lit(stored.file, pl.UInt32)
        return rows.select("entity", "time", types.alias("type"), *others, file=file)

    def _merge_lines(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Rows of one entity and type that share an id are one event, at their first time.

        A later line keeps its own time, since its values were not known any sooner.
        """
        has_id = rows["event_id"].is_not_null()
        is_shared = has_id & rows.select(event_key().is_duplicated()).to_series()
        lines = rows.filter(is_shared)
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
        # An order's only line is rounded as a sum of several is.
        rounded = (
            amounts.joined(*amounts.split(rows[name])).zip_with(has_id, rows[name]).alias(name)
            for name in self._values
        )
        single = rows.with_columns(*rounded, opens=True).filter(~is_shared).drop("event_id")
        return in_order(pl.concat([single, sums.with_columns(**totals).select(single.columns)]))


class Repeats:
    def __init__(self, source: Source, count_as: str) -> None:
        self._source = source
        self._count_as = count_as  # "once", "each", or empty when the user has not said
        self._hours: list[pl.DataFrame] = []

    def settle(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Ordered rows with a `file`, less the repeats if those count once."""
        if self._count_as == "each":
            return rows
        repeated = _is_repeat(rows)
        if self._count_as == "once":
            return rows.filter(~repeated)
        hours = pl.DataFrame({"hour": rows["time"] // _HOUR, "repeats": repeated})
        self._hours.append(hours.group_by("hour").agg(pl.len(), pl.col("repeats").sum()))
        return rows

    def refuse_overlap(self) -> None:
        """Call it once every row has been settled."""
        if not self._hours:
            return
        hours = pl.concat(self._hours).group_by("hour").sum()
        overlapping = hours.filter(pl.col("repeats") >= _OVERLAP_SHARE * pl.col("len"))
        telling, total = int(overlapping["repeats"].sum()), int(hours["len"].sum())
        if telling and telling >= min(_FEWEST_TELLING_ROWS, _OVERLAP_SHARE * total):
            raise JobFailure(
                "overlapping_uploads",
                f"The files of the source {self._source.name!r} seem to overlap: {telling:,} rows "
                "are in more than one. Say whether they are the same events. If a later export has "
                "changed any, map an event id instead, or both versions will count.",
                remedies=[
                    Remedy("repeated_events", words, {"repeated_events": way})
                    for way, words in _WAYS.items()
                ],
                details={"source_id": self._source.id, "n_repeated_rows": telling},
            )


def _is_repeat(rows: pl.DataFrame) -> pl.Series:
    """The nth copy of a row in one file repeats the nth copy in an earlier file, if any."""
    tied = np.flatnonzero(is_tied(rows))
    content = [name for name in rows.columns if name != "file"]
    copies = rows[tied].with_columns(copy=pl.int_range(pl.len()).over(*content, "file"))
    repeated = np.zeros(rows.height, dtype=np.bool_)
    repeated[tied] = ~copies.select(pl.struct(*content, "copy").is_first_distinct()).to_series()
    return pl.Series(repeated)
