"""A worker's threads: a pool runs jobs, and a relay turns queued rows into messages."""

import logging
import threading
import time
from collections.abc import Callable
from datetime import timedelta

from django.db import connection
from django.dispatch import Signal
from django.utils import timezone

from tessera_core.jobs import queue, runner
from tessera_core.jobs.models import Job, Worker
from tessera_core.jobs.outages import harmless_text, outage_behind

logger = logging.getLogger(__name__)

POLL_SECONDS = 0.03
UPKEEP_SECONDS = min(5.0, runner.HEARTBEAT_SECONDS)
READY_WINDOW = queue.PRESUMED_DEAD_AFTER / 2

# Sent every few seconds by each worker, for apps that have periodic jobs to queue.
upkeep = Signal()


class WorkerPool:
    """The threads that run one worker's jobs.

    A message only wakes a thread, so none is held while a job runs: no broker times it out, and
    none waits behind a long job while another worker is idle. Threads rather than processes,
    because a fork after polars has run hangs, and the kernels release the GIL anyway.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._busy = 0
        self._is_closed = False
        self._lock = threading.Lock()

    @property
    def free(self) -> int:
        return 0 if self._is_closed else self._size - self._busy

    @property
    def is_idle(self) -> bool:
        return self._busy == 0

    def offer(self, job_id: int) -> bool:
        """Starts the job, if a thread is free."""
        with self._lock:
            if not self.free:
                return False
            self._busy += 1
        threading.Thread(target=self._work, args=(job_id,), daemon=True).start()
        return True

    def close(self) -> None:
        """Running jobs go on, and no more start."""
        with self._lock:
            self._is_closed = True

    def _work(self, job_id: int | None) -> None:
        try:
            while job_id is not None and not self._is_closed:
                runner.run(job_id)
                job_id = queue.waiting().values_list("pk", flat=True).first()
        except Exception as error:
            if not outage_behind(error):
                logger.exception("Could not run job %s.", job_id)
        finally:
            with self._lock:
                self._busy -= 1
            connection.close()


class Relay:
    def __init__(
        self,
        name: str,
        pool: WorkerPool,
        *,
        publish: Callable[[int], object],
        broker_answers: Callable[[], bool],
    ) -> None:
        self._name, self._pool = name, pool
        self._publish, self._broker_answers = publish, broker_answers
        self._stopped = threading.Event()
        self._signing = threading.Lock()
        self._in_touch_since: float | None = None

    def start(self) -> None:
        # Apart, so that a hung broker or store holds up neither deadlines nor recoveries.
        for step, pause in (
            (lambda: dispatch(self._publish, room=self._pool.free), POLL_SECONDS),
            (self._report_for_duty, UPKEEP_SECONDS),
            (self.keep_up, UPKEEP_SECONDS),
            (lambda: upkeep.send(Worker), UPKEEP_SECONDS),
        ):
            threading.Thread(target=self._repeat, args=(step, pause), daemon=True).start()

    def stop(self) -> None:
        with self._signing:
            self._stopped.set()
            Worker.objects.filter(name=self._name).delete()

    def keep_up(self) -> None:
        since, self._in_touch_since = self._in_touch_since, None
        Worker.objects.filter(seen_at__lt=timezone.now() - READY_WINDOW).delete()
        since = since or time.monotonic()
        # After an outage of the database every heartbeat is stale, those of the living too.
        if time.monotonic() - since > 2 * runner.HEARTBEAT_SECONDS:
            queue.recover_abandoned()
        queue.expire_overdue()
        self._in_touch_since = since

    def _report_for_duty(self) -> None:
        can_work = self._broker_answers()
        with self._signing:
            if can_work and not self._stopped.is_set():
                Worker.objects.update_or_create(
                    name=self._name, defaults={"seen_at": timezone.now()}
                )
            else:
                Worker.objects.filter(name=self._name).delete()

    def _repeat(self, step: Callable[[], object], pause: float) -> None:
        while not self._stopped.is_set():
            try:
                step()
                self._stopped.wait(pause)
            except Exception as error:
                # The rows are still there when the database or the broker comes back.
                facts = {"error": harmless_text(error)}
                logger.error("Could not relay jobs. Trying again shortly.", extra={"facts": facts})
                connection.close()
                self._stopped.wait(UPKEEP_SECONDS)


def dispatch(publish: Callable[[int], object], *, room: int) -> None:
    """Sends only as many messages as there are free threads, so a backlog stays in the rows."""
    if not room:
        return
    for job_id in queue.waiting().values_list("pk", flat=True)[:room]:
        unsent = queue.waiting().filter(pk=job_id).exclude(queue.message_on_its_way())
        if unsent.exists() and unsent.update(dispatched_at=timezone.now()):
            publish(job_id)


def deliver(job_id: int, pool: WorkerPool) -> None:
    """A worker with no free thread leaves the job to be sent again."""
    if not pool.offer(job_id):
        try:
            queue.waiting().filter(pk=job_id).update(dispatched_at=None)
        finally:
            connection.close()


def start_afresh() -> None:
    """For the only worker there is: its predecessor is gone, and so are that one's messages."""
    Worker.objects.all().delete()
    queue.recover_abandoned(silent_for=timedelta(0))
    Job.objects.filter(state=Job.State.QUEUED).update(dispatched_at=None)


def ready_workers() -> int:
    return Worker.objects.filter(seen_at__gte=timezone.now() - READY_WINDOW).count()
