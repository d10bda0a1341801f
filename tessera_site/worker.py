"""A worker process: Celery to receive messages, a pool to run the jobs, and a relay."""

import logging
import os
import socket
import threading
import time
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from django.conf import settings
from django.db import Error, connection

from tessera_core.jobs import runner
from tessera_core.jobs.relay import Relay, WorkerPool, deliver
from tessera_site.celery import app
from tessera_site.operations.probes import broker_fault
from tessera_site.shutdown import Stop

logger = logging.getLogger(__name__)

EXIT_CELERY_ENDED = 5


def run_worker(stop: Stop) -> NoReturn:
    # Loaded before the worker says that it is ready, so that no job has to wait for them.
    import_module("evaluations.running")
    import_module("tessera_core.datasets.building")
    logging.captureWarnings(True)

    pool = WorkerPool(settings.TESSERA_WORKER_THREADS)
    relay, consumer = _start(pool)
    while consumer.is_alive() and not stop.is_requested:
        time.sleep(0.05)
    status = 0 if stop.is_requested else EXIT_CELERY_ENDED
    stop.request(within=settings.TESSERA_SHUTDOWN_SECONDS)

    logger.info("The worker is stopping.")
    pool.close()
    connection.close()  # It has been idle since start-up.
    with suppress(Error):  # Its row and its heartbeats go stale by themselves.
        relay.stop()
    while not (pool.is_idle or stop.is_due):
        time.sleep(0.02)
    with suppress(Error):
        runner.hand_back_all()
    connection.close()
    os._exit(status)  # A thread in the middle of a kernel cannot be asked to stop.


def _start(pool: WorkerPool) -> tuple[Relay, threading.Thread]:
    app.set_default()  # Threads other than this one would otherwise get an app of their own.

    @app.task(name="tessera.run_job")  # type: ignore[untyped-decorator]
    def run_job(job_id: int) -> None:
        deliver(job_id, pool)

    name = f"{socket.gethostname()}:{os.getpid()}"
    relay = Relay(name, pool, publish=run_job.delay, broker_answers=lambda: not broker_fault())

    def on_ready(_: object) -> None:
        relay.start()
        logger.info("The worker is ready.", extra={"facts": {"threads": pool.free}})

    controller = app.WorkController(
        ready_callback=on_ready,
        without_mingle=True,
        without_gossip=True,
        without_heartbeat=True,
    )
    consumer = threading.Thread(target=controller.start, name="celery", daemon=True)
    consumer.start()
    return relay, consumer
