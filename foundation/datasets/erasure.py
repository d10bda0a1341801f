"""Sources' and builds' part in a deletion."""

from typing import Any

from django.dispatch import receiver

from foundation.datasets.models import Dataset, Source
from foundation.entities.models import Deletion
from foundation.entities.services import add_part, add_upload, entities_deleted, upload_erased
from foundation.jobs.runner import Attempt
from foundation.uploads.models import Upload


@receiver(entities_deleted)
def queue_rewrites(deletion: Deletion, **_: Any) -> None:
    scope = {"environment": deletion.environment, "entity_type__in": deletion.applies_to}
    for source in Source.objects.filter(**scope):
        # Failed and withdrawn files too. Open ones are covered when they are completed, or expire.
        completed = Upload.objects.filter(source_id=source.id).exclude(status__in=Upload.OPEN)
        for upload in completed.exclude(storage_key="").select_related("synced"):
            add_upload(deletion, upload.id, source.reading_of(upload))
    for dataset in Dataset.objects.filter(**scope):
        if dataset.listed_reading:
            add_upload(deletion, dataset.split["upload_id"], dataset.listed_reading)
        if dataset.target_files.exists():
            add_part(deletion, dataset.id, "foundation.datasets.contents.erase_from_build")


@receiver(upload_erased)
def sync_again(upload: Upload, attempt: Attempt, **_: Any) -> None:
    from foundation.datasets.syncing import resync  # Loads polars.

    resync(upload, attempt)
