"""A thread in each worker that turns queued rows into messages, and tends the other rows."""

import logging
import time
from collections.abc import Callable
from datetime import timedelta

from django.db import connection
from django.dispatch import Signal
from django.utils import timezone

from foundation.jobs import queue
from foundation.jobs.models import Job, Worker

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.03
UPKEEP_SECONDS = 5.0
READY_WINDOW = timedelta(seconds=30)

# Sent every few seconds by each worker, for apps that have periodic jobs to queue.
upkeep = Signal()


def relay_forever(worker_name: str, publish: Callable[[int], object]) -> None:
    next_upkeep = 0.0
    while True:
        try:
            if time.monotonic() >= next_upkeep:
                keep_up(worker_name)
                next_upkeep = time.monotonic() + UPKEEP_SECONDS
            dispatch(publish)
            time.sleep(POLL_SECONDS)
        except Exception:
            # The rows are still there when the database or the broker comes back.
            logger.exception("Could not relay jobs. Trying again shortly.")
            connection.close()
            time.sleep(UPKEEP_SECONDS)


def dispatch(publish: Callable[[int], object]) -> None:
    for job_id in queue.due_for_dispatch().values_list("pk", flat=True):
        if queue.due_for_dispatch().filter(pk=job_id).update(dispatched_at=timezone.now()):
            publish(job_id)


def keep_up(worker_name: str) -> None:
    now = timezone.now()
    Worker.objects.update_or_create(name=worker_name, defaults={"seen_at": now})
    Worker.objects.filter(seen_at__lt=now - READY_WINDOW).delete()
    queue.recover_abandoned()
    queue.expire_overdue()
    upkeep.send(Worker)


def start_afresh() -> None:
    """For the only worker there is: its predecessor is gone, and so are that one's messages."""
    Worker.objects.all().delete()
    queue.recover_abandoned(silent_for=timedelta(0))
    Job.objects.filter(state=Job.State.QUEUED).update(dispatched_at=None)


def jobs_can_run() -> bool:
    return Worker.objects.filter(seen_at__gte=timezone.now() - READY_WINDOW).exists()
