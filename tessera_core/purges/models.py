from django.db import models

from tessera_core.jobs.models import JobSubject


class Purge(JobSubject):
    """A preview of what would go and, once it is confirmed, the record of what went."""

    class Status(models.TextChoices):
        PREVIEW = "preview"
        RUNNING = "running"
        COMPLETED = "completed"
        FAILED = "failed"

    id_prefix = "prg"

    status = models.CharField(max_length=16, choices=Status, default=Status.PREVIEW)
    archived_days = models.PositiveIntegerField(null=True)
    include_reported = models.BooleanField()
    records = models.JSONField()
    kept = models.JSONField()
    report_ids = models.JSONField()
    file_count = models.PositiveIntegerField()
    size_bytes = models.BigIntegerField()
    # What its job has yet to discard.
    keys = models.JSONField(default=list)

    @property
    def can_be_confirmed(self) -> bool:
        return bool(self.records) and self.status in (self.Status.PREVIEW, self.Status.FAILED)
