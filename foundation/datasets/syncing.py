"""The job that admits a completed upload to its source, whole or not at all."""

import threading
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict
from typing import Any

from django.conf import settings
from django.db import transaction

from foundation.datasets.events.archive import ArchiveWriter
from foundation.datasets.events.parsing import read_events
from foundation.datasets.models import Source, SourceFile
from foundation.datasets.target_sets import TIME
from foundation.entities.rewriting import drop_deleted
from foundation.entities.turns import after_erasures
from foundation.jobs.runner import Attempt
from foundation.tables.reader import Table
from foundation.tables.violations import UnusableFile
from foundation.uploads import storage
from foundation.uploads.models import Upload
from foundation.uploads.reading import read_upload_in_parts

# More at once than there are cores would only hold more files in memory.
_READERS = threading.Semaphore(settings.TESSERA_RESERVED_CPUS)


@after_erasures
def sync(upload: Upload, attempt: Attempt) -> None:
    source = Source.objects.get(id=upload.source_id)
    with _READERS, storage.drafts(upload) as files:
        drop_deleted(upload, source.reading_of(upload), source.entity_type, attempt)
        found = _describe(upload, source, files)
        with transaction.atomic():
            attempt.succeed(status=Upload.Status.SYNCED)
            SourceFile.objects.create(upload=upload, source=source, **found)


def resync(upload: Upload, attempt: Attempt) -> None:
    """Brings a synced file's counts and its parsed copy into line with an erasure."""
    stale = SourceFile.objects.filter(upload=upload).exclude(upload_version=upload.version)
    if file := stale.first():
        with _READERS, storage.drafts(upload) as files:
            found = _describe(upload, file.source, files)
            with transaction.atomic():
                attempt.report_progress(0.9)
                stale.update(**found)


def _describe(upload: Upload, source: Source, files: storage.Drafts) -> dict[str, Any]:
    reading = source.reading_of(upload)
    found: dict[str, Any] = {
        "upload_version": upload.version,
        "layout": reading.layout,
        "row_count": 0,
    }

    def read(consume: Callable[[Table], object]) -> None:
        def count(part: Table) -> None:
            found["row_count"] += part.row_count
            consume(part)

        try:
            found["layout"] = asdict(
                read_upload_in_parts(
                    upload,
                    reading.mapped,
                    count,
                    layout=reading.layout,
                    of_events=source.kind == Source.Kind.EVENTS,
                )
            )
        except UnusableFile as error:
            if not (error.reason == "no_rows" and reading.layout):  # Deletions may have left none.
                raise

    if source.kind == Source.Kind.EVENTS:
        return _archive_events(upload, source, files, read) | found
    # A table's other columns belong to labels, which may come later. Builds check those.
    read(lambda part: part.entity_ids(reading.name))
    return found


def _archive_events(
    upload: Upload,
    source: Source,
    files: storage.Drafts,
    read: Callable[[Callable[[Table], object]], None],
) -> dict[str, Any]:
    counts = Counter(rows_without_entity=0, rows_left_out=0)
    with storage.spool() as spool:
        with closing(ArchiveWriter(spool)) as archive:
            read(lambda part: archive.add(read_events(source, upload, part, counts)))
        stored = files.store(spool, prefix="events/")
    return {
        **counts,
        "first_event_at": archive.days["first"].cast(TIME).min(),
        "last_event_at": archive.days["last"].cast(TIME).max(),
        "events_key": stored.key,
        "events_fingerprint": stored.fingerprint,
    }
