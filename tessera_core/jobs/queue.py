"""The life of a job's row. Every change is conditional, so racing processes agree."""

import logging
from datetime import datetime, timedelta
from typing import Any

from django.apps import apps
from django.conf import settings
from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from tessera_core.jobs import tracing
from tessera_core.jobs.failures import JobFailure
from tessera_core.jobs.models import Job, JobSubject

logger = logging.getLogger(__name__)

DEADLINE = timedelta(hours=6)
MAX_ATTEMPTS = 3
PRESUMED_DEAD_AFTER = timedelta(seconds=settings.TESSERA_WORKER_TIMEOUT_SECONDS)
PRESUMED_LOST_AFTER = timedelta(seconds=3)
# The pauses between attempts during an outage: about a quarter of an hour in all.
OUTAGE_PAUSES = [timedelta(seconds=min(2**doublings, 30)) for doublings in range(35)]


def enqueue(subject: JobSubject, handler: str) -> None:
    """Call it in the transaction that changes the subject: workers see both or neither."""
    subject.job = Job.objects.create(
        handler=handler,
        subject_type=subject._meta.label,
        subject_id=subject.id,
        deadline=timezone.now() + DEADLINE,
        request_id=tracing.current().get("request_id", ""),
    )
    subject.save(update_fields=["job"])


def subject_of(job: Job) -> QuerySet[Any]:
    model: type[JobSubject] = apps.get_model(job.subject_type)
    return model._default_manager.filter(id=job.subject_id, job=job)


def as_read(job: Job) -> QuerySet[Job]:
    """The job's row, provided that nobody has moved it on since it was read."""
    return Job.objects.filter(pk=job.pk, state=job.state, attempts=job.attempts)


def waiting() -> QuerySet[Job]:
    """The jobs that could start now, oldest first."""
    now = timezone.now()
    queued = Job.objects.filter(state=Job.State.QUEUED, deadline__gt=now)
    return queued.exclude(not_before__gt=now).order_by("pk")


def message_on_its_way() -> Q:
    return Q(dispatched_at__gte=timezone.now() - PRESUMED_LOST_AFTER)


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
    if job.attempts - job.excused_attempts < MAX_ATTEMPTS:
        as_read(job).update(state=Job.State.QUEUED, dispatched_at=None)
    else:
        fail(job, or_else)


def hand_back(job: Job, *, pause: timedelta = timedelta(0)) -> None:
    """Queues the job again without counting this attempt against it."""
    as_read(job).update(
        state=Job.State.QUEUED,
        dispatched_at=None,
        not_before=timezone.now() + pause,
        excused_attempts=F("excused_attempts") + 1,
    )


def postpone(job: Job, *, until: datetime) -> None:
    """For a job that has nothing to do yet. It is as if this attempt had never been."""
    as_read(job).update(
        state=Job.State.QUEUED, dispatched_at=None, not_before=until, attempts=F("attempts") - 1
    )


def outlast_outage(job: Job, *, or_else: JobFailure) -> None:
    if job.excused_attempts < len(OUTAGE_PAUSES):
        hand_back(job, pause=OUTAGE_PAUSES[job.excused_attempts])
    else:
        fail(job, or_else)


def recover_abandoned(*, silent_for: timedelta = PRESUMED_DEAD_AFTER) -> None:
    crashed = JobFailure(
        "worker_lost",
        f"The worker stopped during each of {MAX_ATTEMPTS} attempts. It may be short of memory.",
    )
    last_heard = timezone.now() - silent_for
    for job in Job.objects.filter(state=Job.State.RUNNING, heartbeat_at__lte=last_heard):
        with tracing.of_job(job):
            logger.warning("Attempt %d at %s lost its worker.", job.attempts, job)
        retry(job, or_else=crashed)


def expire_overdue() -> None:
    timeout = JobFailure(
        "timeout", f"The job did not finish in {DEADLINE // timedelta(hours=1)} hours."
    )
    # Every API request asks this, and the ORM takes far longer to word it than to run it.
    overdue = "SELECT id, state, attempts FROM jobs_job WHERE state IN (%s, %s) AND deadline <= %s"
    for job in Job.objects.raw(overdue, [*map(str, Job.UNFINISHED), timezone.now()]):
        fail(job, timeout)
