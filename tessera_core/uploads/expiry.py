"""Throws away the bytes of uploads that nobody used in time."""

from datetime import timedelta
from typing import Any

from django.db import transaction
from django.dispatch import receiver
from django.utils import timezone

from tessera_core.jobs.queue import enqueue
from tessera_core.jobs.relay import upkeep
from tessera_core.jobs.runner import Attempt
from tessera_core.uploads import storage
from tessera_core.uploads.models import Upload
from tessera_core.uploads.references import unreferenced

RETRY_AFTER = timedelta(minutes=10)
_PURGE = "tessera_core.uploads.expiry.purge"


@receiver(upkeep)
def queue_purges(**_: Any) -> None:
    expired = Upload.objects.filter(status__in=Upload.OPEN, expires_at__lte=timezone.now())
    _forget_failed_purges()
    waiting = expired.filter(job=None)
    for upload_id in waiting.values_list("id", flat=True):
        with transaction.atomic():
            if upload := waiting.select_for_update().filter(id=upload_id).first():
                enqueue(upload, _PURGE)


def _forget_failed_purges() -> None:
    """No deletion cuts an unused upload, so its bytes would otherwise stay for ever."""
    failed = Upload.objects.filter(
        status=Upload.Status.FAILED,
        job__handler=_PURGE,
        updated_at__lte=timezone.now() - RETRY_AFTER,
    )
    if failed.exists():
        failed.update(status=Upload.Status.UPLOADED, job=None, failure=None)


def purge(upload: Upload, attempt: Attempt) -> None:
    attempt.report_progress(0.5, storage_key="")  # So that it never names a file that is gone.
    shared = {upload.storage_key} - {""}  # It may be in another upload's folder.
    for key in unreferenced(storage.keys_under(f"{storage.folder_of(upload)}/") | shared):
        storage.discard(key)
    attempt.succeed()
