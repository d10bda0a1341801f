"""Who is still there at a time, by a label's own rule, for a list that is to be acted on."""

from contextlib import ExitStack
from datetime import datetime, timedelta

import numpy as np
import polars as pl
from django.utils import timezone

from tessera_core.canonical import rfc3339, short_rfc3339
from tessera_core.datasets.events.archive import DAY, microseconds, moment_of
from tessera_core.datasets.events.log import EventLog, entities_of
from tessera_core.datasets.events.scanning import partitions_of
from tessera_core.datasets.events.windows import Windows
from tessera_core.datasets.models import Label
from tessera_core.datasets.target_sets import cutoff_offset
from tessera_core.jobs.failures import JobFailure
from tessera_core.jobs.runner import finish
from tessera_core.remedies import Remedy
from tessera_core.uploads.models import Upload

# Small shops have quiet days, and an export is seldom of this very hour.
_MOST_DAYS_BEHIND = 7


def active_entities(label: Label, at: datetime) -> pl.Series | None:
    """Those that the label would make targets then, by its source as it is now. None for all."""
    if label.active_days is None:
        return None
    uploads = Upload.objects.filter(source_id=label.source_id)
    for upload in uploads.filter(status=Upload.Status.SYNCING):
        finish(upload)
    files = label.source.synced_files()
    if not files:
        raise JobFailure(
            "source_has_no_data",
            f"The label {label.name!r} is for entities with a recent event, and its source has no "
            "file to tell them by. Add an export to it.",
            details={"source_id": label.source_id},
        )
    dates = {f.upload_id: rfc3339(f.upload.exported_at) for f in files if f.upload.exported_at}
    with ExitStack() as stack:
        log = EventLog(label.source, files, repeated_events="once", dates=dates, stack=stack)
        windows = Windows(label, log, built_at=timezone.now())
        stated = (microseconds(date) for date in dates.values())
        end = max([windows.end, *stated])
        if microseconds(at) - end > min(label.active_days, _MOST_DAYS_BEHIND) * DAY:
            raise _out_of_date(label, at, moment_of(end))
        found = []
        for buckets in partitions_of(log.row_count):
            stored = log.read(buckets)
            entities = entities_of(stored)
            events, count = log.events(stored, entities), len(entities)
            cutoffs = np.full(count, microseconds(at) + cutoff_offset(label))
            is_active = windows.is_active(events, count, np.arange(count), cutoffs)
            found.append(entities.filter(is_active))
    return pl.concat(found)


def _out_of_date(label: Label, at: datetime, end: datetime) -> JobFailure:
    return JobFailure(
        "events_out_of_date",
        f"The label {label.name!r} is for entities with an event in the {label.active_days:,} days "
        f"before, but the events of {label.source.name!r} end at {short_rfc3339(end)}, "
        f"{(at - end) // timedelta(days=1):,} days before this list. Add a newer export to it.",
        remedies=[Remedy("as_of", "Make the list as of the last event", {"as_of": rfc3339(end)})],
        details={"source_id": label.source_id},
    )
