"""Runs one attempt at a job, in a worker or inline."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from typing import Any

from django.db import Error, connection, transaction
from django.utils import timezone
from django.utils.module_loading import import_string

from tessera_core.jobs import queue, tracing
from tessera_core.jobs.failures import JobFailure
from tessera_core.jobs.models import Job, JobSubject
from tessera_core.jobs.outages import DISK_FULL, outage_behind
from tessera_core.tables.violations import UnusableFile

logger = logging.getLogger(__name__)

HEARTBEAT_SECONDS = queue.PRESUMED_DEAD_AFTER.total_seconds() / 6
RECORDING_PATIENCE_SECONDS = 900

# The attempts that this process is running, those that one job runs for another included.
_held: dict[tuple[int, int], Job] = {}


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
    started = time.monotonic()
    with tracing.of_job(job), _holding(job):
        outcome = _attempt(job)
        seconds = round(time.monotonic() - started, 3)
        facts = {"handler": job.handler, "outcome": outcome, "seconds": seconds}
        logger.info("Attempt %d at %s ended.", job.attempts, job, extra={"facts": facts})


def _attempt(job: Job) -> str:
    """Returns how it ended, for the log."""
    try:
        import_string(job.handler)(queue.subject_of(job).get(), Attempt(job))
        return "succeeded"
    except Superseded:
        logger.warning("Attempt %d at %s was superseded.", job.attempts, job)
        return "superseded"
    except KeyboardInterrupt:
        # Otherwise the next command would wait for this one's heartbeat to go stale.
        queue.retry(job, or_else=JobFailure("interrupted", "The job was interrupted."))
        raise
    except (JobFailure, UnusableFile) as error:
        failure = JobFailure.of(error)
        record = partial(queue.fail, job, failure)
    except BaseException as error:
        if not isinstance(error, Exception) and not _is_panic(error):
            raise
        if outage := outage_behind(error):
            failure = JobFailure(outage.reason, outage.message)
            record = partial(queue.outlast_outage, job, or_else=failure)
            if outage.reason == DISK_FULL:  # Trying again would only fill it again.
                record = partial(queue.fail, job, failure)
        else:
            logger.exception("Attempt %d at %s raised an error.", job.attempts, job)
            message = f"Tessera failed, not your input. The service log has the cause, under {job}."
            failure = JobFailure("internal_error", message)
            record = partial(queue.retry, job, or_else=failure)
    _once_the_database_answers(record)
    return str(failure.record["reason"])


def _is_panic(error: BaseException) -> bool:
    """polars reports a fault of its own as a BaseException."""
    return type(error).__name__ == "PanicException"


def _once_the_database_answers(record: Callable[[], None]) -> None:
    """Left unrecorded, the attempt would later pass for one that had killed its worker."""
    give_up = time.monotonic() + RECORDING_PATIENCE_SECONDS
    while True:
        try:
            return record()
        except Error as error:
            if connection.in_atomic_block or time.monotonic() > give_up or not outage_behind(error):
                raise
            connection.close()
            time.sleep(1)


def hand_back_all() -> None:
    """For a process that is about to exit in the middle of its jobs."""
    for job in list(_held.values()):
        queue.hand_back(job)


def finish(subject: JobSubject) -> None:
    """Runs the subject's job here, or waits for whoever has it, then reloads the subject."""
    if subject.job_id is None:
        return
    unfinished = Job.objects.filter(pk=subject.job_id, state__in=Job.UNFINISHED)
    while job := unfinished.first():
        queue.expire_overdue()
        is_due = job.not_before is None or job.not_before <= timezone.now()
        if job.state == Job.State.QUEUED and is_due:
            run(job.pk)
        else:
            time.sleep(0.05)
            queue.recover_abandoned()
    subject.refresh_from_db()


def run_side_by_side(subjects: Sequence[JobSubject], threads: int) -> None:
    """Those of their jobs that nobody has taken. Only for work that outweighs a connection."""
    waiting, context = iter([each.job_id for each in subjects if each.job_id]), copy_context()

    def work() -> None:
        for job_id in waiting:
            run(job_id)

    def work_beside() -> None:
        with closing(connection):
            context.copy().run(work)

    others = [threading.Thread(target=work_beside, daemon=True) for _ in range(threads - 1)]
    for each in others:
        each.start()
    try:
        work()
        for each in others:
            each.join()
    except KeyboardInterrupt:
        hand_back_all()
        raise


@contextmanager
def _holding(job: Job) -> Iterator[None]:
    finished = threading.Event()

    def beat() -> None:
        while not finished.wait(HEARTBEAT_SECONDS):
            try:
                queue.as_read(job).update(heartbeat_at=timezone.now())
            except Error:
                with tracing.of_job(job):
                    logger.warning("Could not record a heartbeat for %s.", job)
            finally:
                connection.close()

    threading.Thread(target=beat, name=f"heartbeat-{job.pk}", daemon=True).start()
    _held[job.pk, job.attempts] = job
    try:
        yield
    finally:
        _held.pop((job.pk, job.attempts), None)
        finished.set()
