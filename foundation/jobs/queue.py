"""The life of a job's row. Every change is conditional, so racing processes agree."""

from datetime import timedelta
from typing import Any

from django.apps import apps
from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from foundation.jobs.failures import JobFailure
from foundation.jobs.models import Job, JobSubject

DEADLINE = timedelta(hours=6)
MAX_ATTEMPTS = 3
PRESUMED_DEAD_AFTER = timedelta(seconds=60)
PRESUMED_LOST_AFTER = timedelta(seconds=60)


def enqueue(subject: JobSubject, handler: str) -> None:
    """Call it in the transaction that changes the subject: workers see both or neither."""
    subject.job = Job.objects.create(
        handler=handler,
        subject_type=subject._meta.label,
        subject_id=subject.id,
        deadline=timezone.now() + DEADLINE,
    )
    subject.save(update_fields=["job"])


def subject_of(job: Job) -> QuerySet[Any]:
    model: type[JobSubject] = apps.get_model(job.subject_type)
    return model._default_manager.filter(id=job.subject_id, job=job)


def as_read(job: Job) -> QuerySet[Job]:
    """The job's row, provided that nobody has moved it on since it was read."""
    return Job.objects.filter(pk=job.pk, state=job.state, attempts=job.attempts)


def due_for_dispatch() -> QuerySet[Job]:
    lost = Q(dispatched_at__lt=timezone.now() - PRESUMED_LOST_AFTER)
    return Job.objects.filter(Q(dispatched_at=None) | lost, state=Job.State.QUEUED).order_by("pk")


@transaction.atomic
def claim(job_id: int) -> Job | None:
    now = timezone.now()
    claimed = Job.objects.filter(pk=job_id, state=Job.State.QUEUED, deadline__gt=now).update(
        state=Job.State.RUNNING, attempts=F("attempts") + 1, heartbeat_at=now, progress=0.0
    )
    return Job.objects.get(pk=job_id) if claimed else None


@transaction.atomic
def fail(job: Job, failure: JobFailure) -> None:
    if as_read(job).update(state=Job.State.FAILED):
        subject_of(job).update(status="failed", failure=failure.record, updated_at=timezone.now())


def retry(job: Job, *, or_else: JobFailure) -> None:
    """The cap keeps a job that kills its worker from doing so for ever."""
    if job.attempts < MAX_ATTEMPTS:
        as_read(job).update(state=Job.State.QUEUED, dispatched_at=None)
    else:
        fail(job, or_else)


def recover_abandoned(*, silent_for: timedelta = PRESUMED_DEAD_AFTER) -> None:
    crashed = JobFailure(
        "worker_lost",
        f"The worker stopped during each of {MAX_ATTEMPTS} attempts. It may be short of memory.",
    )
    last_heard = timezone.now() - silent_for
    for job in Job.objects.filter(state=Job.State.RUNNING, heartbeat_at__lte=last_heard):
        retry(job, or_else=crashed)


def expire_overdue() -> None:
    timeout = JobFailure(
        "timeout", f"The job did not finish in {DEADLINE // timedelta(hours=1)} hours."
    )
    for job in Job.objects.filter(state__in=Job.UNFINISHED, deadline__lte=timezone.now()):
        fail(job, timeout)
