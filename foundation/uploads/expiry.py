"""Throws away the bytes of uploads that nobody used in time."""

from typing import Any

from django.db import transaction
from django.dispatch import receiver
from django.utils import timezone

from foundation.jobs.queue import enqueue
from foundation.jobs.relay import upkeep
from foundation.jobs.runner import Attempt
from foundation.uploads import storage
from foundation.uploads.models import Upload


@receiver(upkeep)
def queue_purges(**_: Any) -> None:
    expired = Upload.objects.filter(status__in=Upload.OPEN, expires_at__lte=timezone.now())
    waiting = expired.filter(job=None)
    for upload_id in waiting.values_list("id", flat=True):
        with transaction.atomic():
            if upload := waiting.select_for_update().filter(id=upload_id).first():
                enqueue(upload, "foundation.uploads.expiry.purge")


def purge(upload: Upload, attempt: Attempt) -> None:
    for key in storage.keys_under(f"{storage.folder_of(upload)}/"):
        storage.discard(key)
    attempt.succeed(storage_key="")
