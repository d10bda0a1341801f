"""A source's files as exports: which is the newer, and whether it can correct the other."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

import polars as pl

from tessera_core.datasets.events.archive import ArchiveReader, end_of, microseconds
from tessera_core.datasets.models import SourceFile

_SECOND = 1_000_000
# Files added within this of each other were picked together, in no telling order.
_ONE_SITTING = timedelta(hours=1)
# A second export of the same events has most of them again, and many of those unchanged.
_LEAST_PRESENT, _LEAST_UNCHANGED = 1 / 2, 1 / 3


class Export:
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


def in_export_order(
    files: Sequence[SourceFile],
    dates: Mapping[str, str],
    open: Callable[[SourceFile], ArchiveReader],
) -> list[Export]:
    """The same file completed twice is one file, of its latest date or else its first upload."""
    by_date = sorted(files, key=lambda file: dates.get(file.upload_id, ""), reverse=True)
    distinct = {file.upload.fingerprint: file for file in reversed(by_date)}.values()
    exports = [Export(file, open(file), dates.get(file.upload_id)) for file in distinct]
    return sorted(exports, key=lambda each: (each.time, each.file.upload.fingerprint))


@dataclass(frozen=True)
class Relation:
    """What the newer of two files does to the lines of an event that both have."""

    are_parts: bool  # of one export, so their lines add up
    corrects: bool  # the lines that it covers
    corrects_in_place: bool  # only those that it has at the same time
    is_reexport: bool  # by the look of their rows, whichever came first


def relate(older: Export, newer: Export, old: pl.DataFrame, new: pl.DataFrame) -> Relation:
    """`old` and `new` have a row for each `event` of a sample: `time`, `lines` and `content`."""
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
        are_parts=(is_cut and older.first < newer.first and newer.first < newer.last)
        or (are_dated and not is_ordered and not is_reexport),
        corrects=is_ordered and (are_dated or is_reexport),
        corrects_in_place=is_ordered and not has_lines,
        is_reexport=is_reexport,
    )
