"""The job that admits a completed upload to its source, whole or not at all."""

import threading
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import asdict
from typing import IO, Any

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
from tessera_core.tables.table import Table
from tessera_core.tables.violations import UnusableFile
from tessera_core.uploads import storage
from tessera_core.uploads.models import Upload
from tessera_core.uploads.reading import laid_out, read_upload_in_parts, reading_once

# More at once than there are cores would only hold more files in memory.
_READERS = threading.Semaphore(settings.TESSERA_RESERVED_CPUS)


@after_erasures
def sync(upload: Upload, attempt: Attempt) -> None:
    source = Source.objects.get(id=upload.source_id)
    with _READERS, reading_once([upload]), storage.drafts(upload) as files:
        drop_deleted(upload, source.reading_of(upload), source.entity_type, attempt)
        with offering_near_names(source.column_mapping):
            found = _Passes(upload, source).describe(files)
        with transaction.atomic():
            attempt.succeed(status=Upload.Status.SYNCED)
            SourceFile.objects.create(upload=upload, source=source, **found)


def resync(upload: Upload, attempt: Attempt) -> None:
    """Brings a synced file's counts and its parsed copy into line with an erasure."""
    stale = SourceFile.objects.filter(upload=upload).exclude(upload_version=upload.version)
    if file := stale.first():
        with _READERS, reading_once([upload]), storage.drafts(upload) as files:
            found = _Passes(upload, file.source).describe(files)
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
        return _Passes(file.upload, file.source).archive(spool)
    return None


class _Passes:
    """Readings of one upload, which leave the fields of its `SourceFile` in `_found`."""

    def __init__(self, upload: Upload, source: Source) -> None:
        self._upload = upload
        self._source = source
        self._reading = source.reading_of(upload)
        self._of_events = source.kind == Source.Kind.EVENTS
        self._found: dict[str, Any] = {"row_count": 0, "layout": self._reading.layout}

    def describe(self, files: storage.Drafts) -> dict[str, Any]:
        found, reading = self._found, self._reading
        found["upload_version"] = self._upload.version
        if self._of_events:
            with storage.spool() as spool:
                found["survey"] = self.archive(spool)
                stored = files.store(spool, prefix="events/")
            return found | {"events_key": stored.key, "events_fingerprint": stored.fingerprint}
        # A table's other columns belong to labels, which may come later. Builds check those.
        self._read(reading.mapped, lambda part: part.entity_ids(reading.name))
        if not reading.layout:
            found["layout"] = asdict(laid_out(self._upload, [], found["layout"]).settle_ahead())
        return found

    def archive(self, spool: IO[bytes]) -> dict[str, Any]:
        """Writes the parsed copy, and gives the survey."""
        reader = EventReader(self._source, self._upload, self._read)
        with closing(ArchiveWriter(spool)) as archive:
            self._read(reader.columns, lambda part: reader.read(part, archive))
            archive.add_tally(reader.survey.tally)
        self._found.update(
            reader.skipped,
            first_event_at=archive.days["first"].cast(TIME).min(),
            last_event_at=archive.days["last"].cast(TIME).max(),
        )
        return reader.findings

    def _read(self, columns: Sequence[str], consume: Callable[[Table], object]) -> None:
        """The last reading to finish leaves its layout and its count of rows."""

        def count(part: Table) -> None:
            part.decimal_mark = self._source.options.get("decimal_mark")
            consume(part)
            self._found["row_count"] = part.first_row - 1 + part.row_count

        recorded = self._reading.layout
        try:
            layout = read_upload_in_parts(
                self._upload, columns, count, layout=recorded, of_events=self._of_events
            )
            self._found["layout"] = asdict(layout)
        except UnusableFile as error:
            if not (error.reason == "no_rows" and recorded):  # Deletions may have left none.
                raise
