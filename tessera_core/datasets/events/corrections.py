"""Events that several exports tell differently: which lines hold in the end, and which held when.

A line has `entity`, `time`, `type`, `event_id`, its values and its `file`, which is its export's
place. A row that `where` left out is a line of the type `LEFT_OUT`: it can correct another.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cache

import polars as pl

from tessera_core.canonical import rfc3339
from tessera_core.datasets.events.archive import DAY, ArchiveReader, end_of, microseconds, moment_of
from tessera_core.datasets.models import Source, SourceFile
from tessera_core.jobs.failures import JobFailure
from tessera_core.remedies import Remedy

_SECOND = 1_000_000
# Files added within this of each other were picked together, in no telling order.
_ONE_SITTING = timedelta(hours=1)
# A second export of the same events has most of them again, and many of those unchanged.
_LEAST_PRESENT, _LEAST_UNCHANGED = 1 / 2, 1 / 3

LEFT_OUT = 2**32 - 1
# Also the time of a left-out row that has none.
EARLIEST, LATEST = -(2**63), 2**63 - 1
NO_CHANGES = pl.DataFrame(schema=dict.fromkeys(["entity", "time", "changed_at"], pl.Int64))

_TIME, _TYPE = pl.col("time"), pl.col("type")


class EventExport:
    def __init__(self, file: SourceFile, archive: ArchiveReader, date: str | None) -> None:
        self.file = file
        self.archive = archive
        self.is_dated = date is not None
        days = pl.concat([archive.days, archive.left_out_days])
        # The times of its first and last rows, whether or not they count.
        self.first, self.last = days.select(
            pl.min("first").fill_null(0), pl.max("last").fill_null(-1)
        ).row(0)
        # Undated, it is taken to have been exported just after its rows stop.
        added = microseconds(file.upload.created_at)
        self.time = microseconds(date) if date else end_of(days, by=added) + _SECOND


@dataclass(frozen=True)
class Relation:
    """What the newer of two files does to the lines of an event that both have."""

    are_parts: bool  # of one export, so their lines add up
    corrects: bool  # the lines that it covers
    corrects_in_place: bool  # only those that it has at the same time
    is_reexport: bool  # by the look of their rows, whichever came first


def event_key() -> pl.Expr:
    return pl.struct("entity", "event_id").hash().alias("event")


class Corrections:
    """`sample` gives lines of two exports, for the same entities. `types` has each one's codes."""

    def __init__(
        self,
        source: Source,
        exports: Sequence[EventExport],
        types: Sequence[list[int]],
        sample: Callable[[int, int], pl.DataFrame],
    ) -> None:
        self._source = source
        self._exports = exports
        self._types = types
        self._sample = sample
        self._relation = cache(self._relate)
        self._unsettled: list[tuple[int, int, int]] = []  # two exports, and a count of events

    def disputed(self, lines: pl.DataFrame) -> pl.Series:
        """The key of each event whose files do not all have the same lines."""
        content = pl.col("content")
        shared = _versions(lines.filter(event_key().is_duplicated()))
        versions = shared.group_by("event").agg(differ=content.min() != content.max())
        return versions.filter("differ")["event"]

    def apply(self, lines: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Takes the lines of disputed events through the exports, from the oldest.

        Gives every line, held from `since` and before `until`, and a row for each corrected one.
        """
        content = [name for name in lines.columns if name != "file"]
        if not self._source.value_names:
            lines = lines.unique()  # With no values, a second line says nothing.
        copy = pl.int_range(pl.len()).over(*content, "file").alias("copy")
        lines = lines.with_columns(
            event_key(), line=pl.struct(*content, copy).hash(), since=pl.lit(EARLIEST, pl.Int64)
        )
        held = lines.clear()
        ended = held.with_columns(until=pl.lit(LATEST, pl.Int64))
        changes = [NO_CHANGES]
        for new in lines.sort("file").partition_by("file"):
            place = new["file"][0]
            time = pl.lit(self._exports[place].time, pl.Int64)
            old = held.join(new, on="event", how="semi")
            replaced, added = self._compare(old, new, place)
            ended = pl.concat([ended, replaced.with_columns(until=time)])
            # By time, since the rest of a corrected order may be in the export's next part.
            just_ended = ended.filter(pl.col("until") == time)
            moved = replaced.join(new, on=["event", "time"], how="anti")
            is_late = pl.col("is_late")
            in_place = _among(just_ended, "event", "time") | _among(moved, "event")
            for each in (replaced, added.filter(is_late & ~_among(just_ended, "event"))):
                changes.append(each.select("entity", "time", changed_at=time))
            added = added.with_columns(
                since=pl.when(is_late | in_place).then(time).otherwise("since")
            )
            file = pl.when(_among(new, "line")).then(place).otherwise("file").cast(pl.UInt32)
            held = held.join(replaced, on="line", how="anti").with_columns(file=file)
            held = pl.concat([held, added.select(held.columns)])
        every = pl.concat([ended, held.with_columns(until=pl.lit(LATEST, pl.Int64))])
        every = every.filter(_TYPE != LEFT_OUT).select(*content, "since", "until")
        return every, pl.concat(changes)

    def refuse_unsettled(self) -> None:
        """Call it once every line has been through `apply`."""
        if not self._unsettled:
            return
        pairs: Counter[tuple[int, int]] = Counter()
        for older, newer, count in self._unsettled:
            pairs[older, newer] += count
        pair = min(pairs)
        first, second = (self._exports[place].file.upload for place in pair)
        count = pairs[pair]
        raise JobFailure(
            "export_order_unknown",
            f"{first.file_name} and {second.file_name} of the source {self._source.name!r} "
            f"disagree about {count:,} event{'s' * (count != 1)}, and nothing shows that one "
            "corrects the other. Say when each was exported.",
            remedies=self._remedies(sorted(pairs)),
            details={
                "source_id": self._source.id,
                "upload_ids": [first.id, second.id],
                "n_disputed_events": count,
            },
        )

    def _compare(
        self, old: pl.DataFrame, new: pl.DataFrame, place: int
    ) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The old lines that the export replaces, and its own that are new, with `is_late`."""
        added = new.join(old, on="line", how="anti")
        replaced, late = [old.clear()], [added.clear()]
        for own in old.partition_by("file"):
            earlier = own["file"][0]
            if own.height == own.join(new, on="line", how="semi").height and not (
                added.join(own, on="event", how="semi").height
            ):
                continue
            relation, export = self._relation(earlier, place), self._exports[earlier]
            if relation.are_parts:
                continue
            gone = self._covered(own.join(new, on="line", how="anti"), new, added, place)
            # The older export would have had these, had they been there at the time.
            missed = added.filter(
                _among(own, "event", "type"),
                _TYPE != LEFT_OUT,
                _TIME.is_between(export.first, export.last),
            )
            is_replaced = pl.col("in_place") & relation.corrects_in_place | relation.corrects
            replaced.append(gone.filter(is_replaced).drop("in_place"))
            if relation.corrects:
                late.append(missed)
                continue
            matters = pl.col("in_place") | _among(added, "event") | relation.is_reexport
            open_events = gone.filter(~is_replaced & matters)["event"]
            if relation.is_reexport:
                open_events = pl.concat([open_events, missed["event"]])
            if len(open_events):
                self._unsettled.append((earlier, place, open_events.n_unique()))
        return pl.concat(replaced), added.with_columns(is_late=_among(pl.concat(late), "line"))

    def _covered(
        self, old: pl.DataFrame, new: pl.DataFrame, added: pl.DataFrame, place: int
    ) -> pl.DataFrame:
        """Those that the export would hold if they still stood. It has others `in_place` of some.

        Its rows' times bound what it covers, and so do its types: a file of refunds that names
        their orders' ids does not replace the orders.
        """
        export, left_out = self._exports[place], new.filter(_TYPE == LEFT_OUT)
        is_dropped = _among(left_out, "event", "time") | _among(
            left_out.filter(_TIME == EARLIEST), "event"
        )
        in_place = _among(new, "event", "time") | is_dropped | (_TIME == EARLIEST)
        has_successor = _among(new, "event", "type") | _among(left_out, "event") | in_place
        is_within = _TIME.is_between(export.first, export.last) & _TYPE.is_in(self._types[place])
        if export.first < export.last:
            # An export of so many rows may begin or end inside an order.
            is_within &= ~_TIME.is_in([export.first, export.last]) | _among(added, "event")
        is_covered = pl.when(_TYPE == LEFT_OUT).then(in_place).otherwise(is_within & has_successor)
        return old.with_columns(in_place=in_place).filter(is_covered | is_dropped)

    def _relate(self, *places: int) -> Relation:
        """Of an older and a newer export, by a sample of their events."""
        older, newer = (self._exports[place] for place in places)
        versions = _versions(self._sample(*places), _TIME.min(), pl.len().alias("lines"))
        old, new = (versions.filter(file=place) for place in places)
        has_lines = any((each["lines"] > 1).any() for each in (old, new))
        within = old.filter(pl.col("time").is_between(newer.first, newer.last))
        shared = within.join(new, on="event")
        unchanged = (shared["content"] == shared["content_right"]).sum()
        is_reexport = (
            shared.height > _LEAST_PRESENT * within.height
            and unchanged >= _LEAST_UNCHANGED * shared.height
        )
        # An export that was cut into files by its number of rows may be cut inside an order.
        is_cut = has_lines and older.last == newer.first and shared.height <= 1
        are_dated = older.is_dated and newer.is_dated
        # An export of an earlier period that is added on a later day may well have been made then.
        came_later = older.file.upload.created_at > newer.file.upload.created_at + _ONE_SITTING
        is_ordered = older.time < newer.time and (older.is_dated or not came_later)
        return Relation(
            are_parts=(is_cut and older.first < newer.first < newer.last)
            or (are_dated and not is_ordered and not is_reexport),
            corrects=is_ordered and (are_dated or is_reexport),
            corrects_in_place=is_ordered and not has_lines,
            is_reexport=is_reexport,
        )

    def _remedies(self, pairs: list[tuple[int, int]]) -> list[Remedy]:
        """Each dates every file, which leaves nothing to ask."""
        exports = self._exports
        names = Counter(self._source.files.values_list("upload__file_name", flat=True))
        uploads = [each.file.upload for each in exports]
        keys = [each.file_name if names[each.file_name] == 1 else each.id for each in uploads]
        disputing = sorted({place for pair in pairs for place in pair})
        start = (max(exports[place].time for place in disputing) // DAY + 1) * DAY

        def remedy(words: str, days: Sequence[int]) -> Remedy:
            # Files that were not in dispute keep their order, and so must not tie.
            times = {
                place: each.time + place * (not each.is_dated) for place, each in enumerate(exports)
            }
            times |= {place: start + day * DAY for place, day in zip(disputing, days, strict=True)}
            dates = {key: rfc3339(moment_of(times[place])) for place, key in enumerate(keys)}
            return Remedy("exported_at", words, {"exported_at": dates}, is_example=True)

        days = range(len(disputing))
        remedies = [
            remedy(f"Take {keys[disputing[-1]]} as the newest export", days),
            remedy(f"Take {keys[disputing[0]]} as the newest export", days[::-1]),
        ]
        if not any(self._relation(*pair).is_reexport for pair in pairs):
            remedies.append(remedy("Take them as parts of one export", [0] * len(days)))
        return remedies


def _versions(lines: pl.DataFrame, *more: pl.Expr) -> pl.DataFrame:
    """A row for each `event` and `file`, with a hash of its lines that ignores their order."""
    line = pl.struct(pl.exclude("entity", "event_id", "file")).hash() // 2**24
    hashed = lines.select(event_key(), "file", "time", content=line)
    return hashed.group_by("event", "file").agg(pl.sum("content"), *more)


def _among(lines: pl.DataFrame, *names: str) -> pl.Expr:
    """Whether a row agrees in these columns with one of the lines."""
    key = pl.struct(*names).hash()
    return key.is_in(lines.select(key).to_series().implode())
