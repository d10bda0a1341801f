"""The parsed copy of one event file: a zip of Arrow frames, each of one bucket of entities.

A frame has a row for each entity, with its events in list columns, so that an id is handled once
and not once for each event. `types` holds the name and the first time of each type's code, and
`days` how many events each day has. With an event id, the rows that `where` left out have frames
and days of their own. `tally` is the survey's. Archives of the first release lack all three.
"""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import IO
from zipfile import ZipFile

import polars as pl
import pyarrow as pa

from tessera_core.datasets.entity_hash import unit_hash
from tessera_core.jobs.failures import JobFailure
from tessera_core.remedies import Remedy

# Stored archives depend on both, so neither may change.
BUCKETS = 128
_BUCKET_SEED = 2**63
MOST_TYPES = 10_000
_TYPES, _DAYS, _TALLY, _LEFT_OUT = "types", "days", "tally", "left_out_"
_NO_DAYS = pl.DataFrame(schema=dict.fromkeys(["day", "count", "first", "last"], pl.Int64))
_UNTHREADED = pa.ipc.IpcReadOptions(use_threads=False)
_STRAGGLERS = 0.001  # of all events
_SILENT_DAYS = 7
DAY = 86_400_000_000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def microseconds(moment: datetime | str) -> int:
    instant = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    return (instant - _EPOCH) // timedelta(microseconds=1)


def moment_of(time: int) -> datetime:
    return _EPOCH + timedelta(microseconds=time)


def end_of(days: pl.DataFrame, *, by: int) -> int:
    """When the events of these `days` stop, in microseconds.

    A row with a wrong year must not make unfinished horizons look complete, so neither events
    after `by` nor a few stragglers after a long silence count.
    """
    days = days.group_by("day").agg(pl.sum("count"), pl.max("last")).sort("day")
    days = days.filter(pl.col("last") <= by)
    later = pl.sum("count") - pl.col("count").cum_sum()
    silence = pl.col("day").shift(-1) - pl.col("day")
    is_end = (later < _STRAGGLERS * pl.sum("count")) & (silence > _SILENT_DAYS).fill_null(True)
    return int(days.filter(is_end)["last"][0]) if days.height else by


def bucket_of(entities: pl.Series) -> pl.Series:
    return (unit_hash(entities, _BUCKET_SEED) * BUCKETS).cast(pl.UInt8)


class ArchiveWriter:
    def __init__(self, file: IO[bytes]) -> None:
        self._zip = ZipFile(file, "w")
        self._types = pl.DataFrame(schema={"name": pl.String, "first": pl.Int64})
        self._parts = 0
        self._days = {"": [_NO_DAYS], _LEFT_OUT: [_NO_DAYS]}

    def add(self, events: pl.DataFrame) -> None:
        self._add(events, "")

    def add_left_out(self, rows: pl.DataFrame) -> None:
        self._add(rows, _LEFT_OUT)

    def add_tally(self, tally: pl.DataFrame) -> None:
        self._write(_TALLY, tally)

    def _add(self, events: pl.DataFrame, prefix: str) -> None:
        if events.is_empty():
            return
        time = pl.col("time")
        days = events.group_by(day=time // DAY).agg(
            count=pl.len(), first=time.min(), last=time.max()
        )
        self._days[prefix].append(days.drop_nulls().cast(pl.Int64))
        if "type" in events:
            events = events.with_columns(type=self._type_codes(events))
        by_entity = events.group_by("entity").agg(pl.all())
        by_entity = by_entity.with_columns(bucket=bucket_of(by_entity["entity"]))
        buckets = by_entity.partition_by("bucket", as_dict=True, include_key=False)
        for (bucket,), frame in buckets.items():
            self._write(f"{prefix}{bucket}/{self._parts}", frame)
        self._parts += 1

    @property
    def days(self) -> pl.DataFrame:
        return pl.concat(self._days[""])

    def close(self) -> None:
        self._write(_DAYS, self.days)
        self._write(_LEFT_OUT + _DAYS, pl.concat(self._days[_LEFT_OUT]))
        self._write(_TYPES, self._types)
        self._zip.close()

    def _type_codes(self, events: pl.DataFrame) -> pl.Series:
        names = events["type"].fill_null("")
        seen = events.group_by(name=names).agg(first=pl.col("time").min())
        merged = pl.concat([self._types, seen])
        self._types = merged.group_by("name", maintain_order=True).agg(pl.col("first").min())
        if self._types.height > MOST_TYPES:
            raise JobFailure(
                "too_many_event_types",
                f"The column of event types has over {MOST_TYPES:,} different values, so it cannot "
                "say what kind of event a row is.",
                remedies=[
                    Remedy("event_type", "Take all events as one type", {"event_type": None})
                ],
            )
        return names.cast(pl.Enum(self._types["name"])).to_physical().cast(pl.UInt16)

    def _write(self, name: str, frame: pl.DataFrame) -> None:
        # The oldest layout has plain strings, where views would drag other buckets' ids along.
        arrow = frame.write_ipc(None, compression="lz4", compat_level=pl.CompatLevel.oldest())
        self._zip.writestr(name, arrow.getvalue())


class ArchiveReader:
    def __init__(self, file: IO[bytes]) -> None:
        self._zip = ZipFile(file)
        self._members = defaultdict(list)
        for name in self._zip.namelist():
            self._members[name.partition("/")[0]].append(name)
        self.days = self._read(_DAYS)
        self.types = self._read(_TYPES).with_columns(pl.col("name").str.to_lowercase())

    @property
    def left_out_days(self) -> pl.DataFrame:
        name = _LEFT_OUT + _DAYS
        return self._read(name) if name in self._members else _NO_DAYS

    @property
    def tally(self) -> pl.DataFrame | None:
        return self._read(_TALLY) if _TALLY in self._members else None

    def frames(self, buckets: Iterable[int], *, left_out: bool = False) -> list[pl.DataFrame]:
        """One, or none if these buckets are empty."""
        prefix = _LEFT_OUT * left_out
        names = (name for each in buckets for name in self._members.get(f"{prefix}{each}", ()))
        # polars takes ten times as long to open a small frame, and a file has over a hundred.
        files = (pa.ipc.open_file(self._zip.read(name), options=_UNTHREADED) for name in names)
        tables = [each.read_all() for each in files]
        return [pl.DataFrame(pa.concat_tables(tables).combine_chunks())] if tables else []

    def _read(self, name: str) -> pl.DataFrame:
        return pl.read_ipc(self._zip.read(name))
