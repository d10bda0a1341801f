"""The threads of one worker process.

A message only wakes a thread, so none is held while a job runs: no broker times it out, and none
waits behind a long job while another worker is idle. Threads rather than processes, because a fork
after polars has run hangs, and the kernels release the GIL anyway.
"""

import logging
import threading

from django.db import connection

from tessera_core.jobs import queue, runner
from tessera_core.jobs.outages import outage_behind

logger = logging.getLogger(__name__)


class Crew:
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
