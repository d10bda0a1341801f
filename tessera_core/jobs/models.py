from django.db import models
from django.utils import timezone

from tessera_core.projects.models import ScopedRecord


class Job(models.Model):
    class State(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        SUCCEEDED = "succeeded"
        FAILED = "failed"

    UNFINISHED = (State.QUEUED, State.RUNNING)

    # A dotted path, so that the process that queues a job need not import what runs it.
    handler = models.CharField(max_length=200)
    subject_type = models.CharField(max_length=100)
    subject_id = models.CharField(max_length=32)
    state = models.CharField(max_length=16, choices=State, default=State.QUEUED, db_index=True)
    attempts = models.PositiveSmallIntegerField(default=0)
    # Those that a shutdown or an outage ended, which say nothing against the job.
    excused_attempts = models.PositiveSmallIntegerField(default=0)
    progress = models.FloatField(default=0.0)
    # A deletion made it start over, so further ones wait for it.
    was_overtaken = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)
    deadline = models.DateTimeField()
    not_before = models.DateTimeField(null=True)
    dispatched_at = models.DateTimeField(null=True)
    heartbeat_at = models.DateTimeField(null=True)
    request_id = models.CharField(max_length=36, blank=True)  # For the log.

    def __str__(self) -> str:
        return f"job {self.pk} for {self.subject_id}"


class Worker(models.Model):
    """A worker process that was ready for jobs when it was last seen."""

    name = models.CharField(max_length=300, primary_key=True)
    seen_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name


class JobSubject(ScopedRecord):
    """A record that a job settles. Each kind has its own `status`, and `failed` is one of them."""

    job = models.OneToOneField(Job, models.PROTECT, null=True, related_name="+")
    failure = models.JSONField(null=True)
    updated_at = models.DateTimeField(default=timezone.now)

    class Meta(ScopedRecord.Meta):
        abstract = True

    @property
    def progress(self) -> float | None:
        return self.job.progress if self.job and self.job.state in Job.UNFINISHED else None
