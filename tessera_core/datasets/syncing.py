"""The job that admits a completed upload to its source, whole or not at all."""

import threading
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import asdict
from typing import IO, Any

import polars as pl
from django.conf import settings
from django.db import transaction

from tessera_core.datasets.events.archive import ArchiveWriter
from tessera_core.datasets.events.parsing import EventReader
from tessera_core.datasets.models import Source, SourceFile
from tessera_core.datasets.target_sets import TIME
from tessera_core.entities.coordination import after_erasures
from tessera_core.entities.rewriting import drop_deleted
from tessera_core.jobs.runner import Attempt
from tessera_core.tables.columns import offering_near_names
from tessera_core.tables.reader import Table
from tessera_core.tables.violations import UnusableFile
from tessera_core.uploads import storage
from tessera_core.uploads.models import Upload
from tessera_core.uploads.reading import read_upload_in_parts, reading_once, settle_upload_ahead

# More at once than there are cores would only hold more files in memory.
_READERS = threading.Semaphore(settings.TESSERA_RESERVED_CPUS)


@after_erasures
def sync(upload: Upload, attempt: Attempt) -> None:
    source = Source.objects.get(id=upload.source_id)
    with _READERS, reading_once([upload]), storage.drafts(upload) as files:
        drop_deleted(upload, source.reading_of(upload), source.entity_type, attempt)
        with offering_near_names(source.column_mapping):
            found = _describe(upload, source, files)
        with transaction.atomic():
            attempt.succeed(status=Upload.Status.SYNCED)
            SourceFile.objects.create(upload=upload, source=source, **found)


def resync(upload: Upload, attempt: Attempt) -> None:
    """Brings a synced file's counts and its parsed copy into line with an erasure."""
    stale = SourceFile.objects.filter(upload=upload).exclude(upload_version=upload.version)
    if file := stale.first():
        with _READERS, reading_once([upload]), storage.drafts(upload) as files:
            found = _describe(upload, file.source, files)
            with transaction.atomic():
                attempt.report_progress(0.9)
                stale.update(**found)


def survey_of(file: SourceFile) -> dict[str, Any]:
    """A file of events that an earlier release synced is surveyed when that is first needed."""
    if file.survey is not None:
        return dict(file.survey)
    with storage.spool() as spool:
        survey = read_again(file, spool) or {"tally": [], "order_columns": []}
    SourceFile.objects.filter(pk=file.pk, upload_version=file.upload_version).update(survey=survey)
    return survey


def read_again(file: SourceFile, spool: IO[bytes]) -> dict[str, Any] | None:
    """Archives a synced file afresh, and gives its survey. None if it would now be refused."""
    with _READERS, suppress(UnusableFile):
        reader, _ = _archive(file.upload, file.source, _Passes(file.upload, file.source), spool)
        return reader.findings
    return None


class _Passes:
    """Readings of one upload. The last to finish leaves its layout and its count of rows."""

    def __init__(self, upload: Upload, source: Source) -> None:
        self._upload = upload
        self._of_events = source.kind == Source.Kind.EVENTS
        self._decimal_mark = source.options.get("decimal_mark")
        self._recorded = source.reading_of(upload).layout
        self.found: dict[str, Any] = {"upload_version": upload.version, "row_count": 0}
        self.found["layout"] = self._recorded

    def read(self, columns: Sequence[str], consume: Callable[[Table], object]) -> None:
        def count(part: Table) -> None:
            part.decimal_mark = self._decimal_mark
            consume(part)
            self.found["row_count"] = part.first_row - 1 + part.row_count

        try:
            layout = read_upload_in_parts(
                self._upload, columns, count, layout=self._recorded, of_events=self._of_events
            )
            self.found["layout"] = asdict(layout)
        except UnusableFile as error:
            if not (error.reason == "no_rows" and self._recorded):  # Deletions may have left none.
                raise


def _describe(upload: Upload, source: Source, files: storage.Drafts) -> dict[str, Any]:
    passes = _Passes(upload, source)
    if source.kind == Source.Kind.TABLE:
        # A table's other columns belong to labels, which may come later. Builds check those.
        reading = source.reading_of(upload)
        passes.read(reading.mapped, lambda part: part.entity_ids(reading.name))
        if not reading.layout:
            passes.found["layout"] = settle_upload_ahead(upload, passes.found["layout"])
        return passes.found
    with storage.spool() as spool:
        reader, days = _archive(upload, source, passes, spool)
        stored = files.store(spool, prefix="events/")
    return {
        **passes.found,
        **reader.skipped,
        "survey": reader.findings,
        "first_event_at": days["first"].cast(TIME).min(),
        "last_event_at": days["last"].cast(TIME).max(),
        "events_key": stored.key,
        "events_fingerprint": stored.fingerprint,
    }


def _archive(
    upload: Upload, source: Source, passes: _Passes, spool: IO[bytes]
) -> tuple[EventReader, pl.DataFrame]:
    """Gives the reader, for what it found, and the archive's days."""
    reader = EventReader(source, upload, passes.read)
    with closing(ArchiveWriter(spool)) as archive:
        passes.read(reader.columns, lambda part: reader.read(part, archive))
        archive.add_tally(reader.survey.tally)
    return reader, archive.days
