"""Runs one attempt at a job, in a worker or inline."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from django.db import DatabaseError, connection, transaction
from django.utils import timezone
from django.utils.module_loading import import_string

from foundation.jobs import queue
from foundation.jobs.failures import JobFailure
from foundation.jobs.models import Job, JobSubject
from foundation.tables.violations import UnusableFile

logger = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 10.0


class Superseded(Exception):
    """The job timed out or went to another attempt, so this one must record nothing."""


@dataclass(frozen=True)
class Attempt:
    job: Job
    # Runs first in each of this attempt's transactions, and raises if it may not go on.
    fence: Callable[[], None] = lambda: None

    @transaction.atomic
    def report_progress(self, fraction: float, **fields: Any) -> None:
        """`fields` are the subject's, for what is worth showing before the job ends."""
        self._update(progress=fraction)
        if fields:
            queue.subject_of(self.job).update(**fields)

    @transaction.atomic
    def succeed(self, **fields: Any) -> None:
        """Ends the job and writes its result onto the subject, both or neither."""
        self._update(state=Job.State.SUCCEEDED, progress=1.0)
        queue.subject_of(self.job).update(**fields, updated_at=timezone.now())

    def _update(self, **fields: Any) -> None:
        self.fence()
        now = timezone.now()
        if not queue.as_read(self.job).filter(deadline__gt=now).update(heartbeat_at=now, **fields):
            raise Superseded


def run(job_id: int) -> None:
    """Does nothing unless the job is queued, so a repeated message is harmless."""
    job = queue.claim(job_id)
    if job is None:
        return
    try:
        with _heartbeat(job):
            import_string(job.handler)(queue.subject_of(job).get(), Attempt(job))
    except Superseded:
        logger.warning("Attempt %d at %s was superseded.", job.attempts, job)
    except JobFailure as failure:
        queue.fail(job, failure)
    except UnusableFile as error:
        queue.fail(job, JobFailure.of_file(error))
    except KeyboardInterrupt:
        # Otherwise the next command would wait for this one's heartbeat to go stale.
        queue.retry(job, or_else=JobFailure("interrupted", "The job was interrupted."))
        raise
    except Exception:
        logger.exception("Attempt %d at %s raised an error.", job.attempts, job)
        message = f"Tessera failed, not your input. The service log has the cause, under {job}."
        queue.retry(job, or_else=JobFailure("internal_error", message))


def finish(subject: JobSubject) -> None:
    """Runs the subject's job here, or waits for whoever has it, then reloads the subject."""
    if subject.job_id is None:
        return
    unfinished = Job.objects.filter(pk=subject.job_id, state__in=Job.UNFINISHED)
    while job := unfinished.first():
        queue.expire_overdue()
        if job.state == Job.State.QUEUED:
            run(job.pk)
        else:
            time.sleep(0.05)
            queue.recover_abandoned()
    subject.refresh_from_db()


@contextmanager
def _heartbeat(job: Job) -> Iterator[None]:
    finished = threading.Event()

    def beat() -> None:
        while not finished.wait(HEARTBEAT_SECONDS):
            try:
                queue.as_read(job).update(heartbeat_at=timezone.now())
            except DatabaseError:
                logger.warning("Could not record a heartbeat for %s.", job)
            finally:
                connection.close()

    threading.Thread(target=beat, name=f"heartbeat-{job.pk}", daemon=True).start()
    try:
        yield
    finally:
        finished.set()
