from django.db import models

from tessera_core.jobs.models import JobSubject
from tessera_core.notifications.declarations import KINDS
from tessera_core.projects.models import ScopedRecord


class Webhook(ScopedRecord):
    """An address that notifications go to, of any kind."""

    class Status(models.TextChoices):
        ACTIVE = "active"
        REMOVED = "removed"

    id_prefix = "whk"

    kind = models.CharField(max_length=16, choices=[(each, each) for each in KINDS])
    name = models.CharField(max_length=100, blank=True)
    # A URL's path may be its password, as Slack's is, so this has only its host.
    shown_address = models.CharField(max_length=300)
    # Both are emptied when it is removed.
    encrypted_address = models.TextField()
    encrypted_secret = models.TextField(blank=True)
    events = models.JSONField(default=list)  # With none, it gets them all.
    status = models.CharField(max_length=16, choices=Status, default=Status.ACTIVE)


class Notification(JobSubject):
    """One event for one address. Each attempt is a job, and `status` is that of the latest."""

    class Status(models.TextChoices):
        PENDING = "pending"
        SUCCEEDED = "succeeded"
        FAILED = "failed"
        CANCELLED = "cancelled"

    id_prefix = "ntf"

    webhook = models.ForeignKey(Webhook, models.PROTECT, related_name="notifications")
    event = models.CharField(max_length=32)
    subject_id = models.CharField(max_length=32, db_index=True)
    text = models.TextField()
    data = models.JSONField(default=dict)
    status = models.CharField(max_length=16, choices=Status, default=Status.PENDING, db_index=True)
    attempts = models.PositiveSmallIntegerField(default=0)
    http_status = models.PositiveSmallIntegerField(null=True)
    # Set as an attempt begins, so that another follows however that one ends, unless it succeeds.
    next_attempt_at = models.DateTimeField(null=True, db_index=True)
