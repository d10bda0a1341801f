"""The job that admits a completed upload to its source, whole or not at all."""

import threading
from collections import Counter
from contextlib import closing
from dataclasses import asdict
from typing import Any

from django.conf import settings
from django.db import transaction

from foundation.datasets.events.archive import ArchiveWriter
from foundation.datasets.events.parsing import mapped_columns, read_events
from foundation.datasets.models import Source, SourceFile
from foundation.datasets.target_sets import TIME
from foundation.jobs.runner import Attempt
from foundation.tables.reader import Table
from foundation.uploads import storage
from foundation.uploads.models import Upload
from foundation.uploads.reading import read_upload_in_parts

# More at once than there are cores would only hold more files in memory.
_READERS = threading.Semaphore(settings.TESSERA_RESERVED_CPUS)


def sync(upload: Upload, attempt: Attempt) -> None:
    source = Source.objects.get(id=upload.source_id)
    with _READERS, storage.drafts(upload) as files:
        if source.kind == Source.Kind.EVENTS:
            found = _archive_events(upload, source, files)
        else:
            found = _check_ids(upload, source)
        with transaction.atomic():
            attempt.succeed(status=Upload.Status.SYNCED)
            SourceFile.objects.create(upload=upload, source=source, **found)


def _check_ids(upload: Upload, source: Source) -> dict[str, Any]:
    """A table's other columns belong to labels, which may come later. Builds check those."""
    id_column = source.column_mapping["entity_id"]
    sizes = []
    layout = read_upload_in_parts(
        upload, [id_column], lambda part: sizes.append(len(part.entity_ids(id_column)))
    )
    return {"layout": asdict(layout), "row_count": sum(sizes)}


def _archive_events(upload: Upload, source: Source, files: storage.Drafts) -> dict[str, Any]:
    counts = Counter(row_count=0, rows_without_entity=0, rows_left_out=0)
    with storage.spool() as spool:
        with closing(ArchiveWriter(spool)) as archive:

            def add(part: Table) -> None:
                counts["row_count"] += part.row_count
                archive.add(read_events(source, part, counts))

            layout = read_upload_in_parts(upload, mapped_columns(source), add)
        stored = files.store(spool, prefix="events/")
    return {
        **counts,
        "layout": asdict(layout),
        "first_event_at": archive.days["first"].cast(TIME).min(),
        "last_event_at": archive.days["last"].cast(TIME).max(),
        "events_key": stored.key,
        "events_fingerprint": stored.fingerprint,
    }
