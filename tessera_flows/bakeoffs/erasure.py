"""Bake-offs' part in a deletion: their uploads stay open, so that they can serve again."""

from typing import Any

from django.db.models import QuerySet
from django.dispatch import receiver

from tessera_core.entities.holders import JobInputs, Reader, find_readers, inputs_of
from tessera_core.uploads.models import Upload
from tessera_flows.bakeoffs.models import Bakeoff


@receiver(find_readers)
def bakeoffs(uploads: QuerySet[Upload], **_: Any) -> list[Reader]:
    using = Bakeoff.objects.filter(uploads__in=uploads.filter(status__in=Upload.OPEN))
    return [
        Reader(upload_id, request["entity_type"], None, is_done=status != Bakeoff.Status.RUNNING)
        for upload_id, request, status in using.values_list("uploads", "request", "status")
    ]


@inputs_of.register
def _of_bakeoff(bakeoff: Bakeoff) -> JobInputs:
    """A preflight reads the files itself. A run leaves that to the jobs that it starts."""
    return JobInputs(list(bakeoff.uploads.values_list("id", flat=True)) if bakeoff.is_check else [])
