"""A Celery worker with its relay. Run as a module, it is the embedded server's child."""

import os
import socket
import sys
import threading
import warnings
from importlib import import_module
from typing import Any

from celery.exceptions import SecurityWarning
from celery.signals import worker_ready

from tessera_site.startup import set_up_django


def run_worker() -> None:
    from foundation.jobs.relay import relay_forever
    from foundation.jobs.tasks import run_job
    from tessera_site.celery import app

    # Loaded before the worker says that it is ready, so that no job has to wait for them.
    import_module("evaluations.running")
    import_module("foundation.datasets.building")

    app.set_default()  # Threads other than this one would otherwise get an app of their own.
    name = f"{socket.gethostname()}:{os.getpid()}"

    def start_relay(**_: Any) -> None:
        threading.Thread(target=relay_forever, args=(name, run_job.delay), daemon=True).start()

    worker_ready.connect(start_relay, weak=False)
    app.Worker(quiet=True, without_mingle=True, without_gossip=True, without_heartbeat=True).start()


def _exit_with_parent() -> None:
    """Standard input is a pipe from the server, which closes however the server ends."""
    sys.stdin.buffer.read()
    os._exit(0)


def _run_embedded() -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    set_up_django()
    from foundation.jobs.relay import start_afresh

    # Celery's advice for root is to pass --uid, which this worker's user has no way to do.
    warnings.filterwarnings("ignore", category=SecurityWarning)
    start_afresh()
    run_worker()


if __name__ == "__main__":
    _run_embedded()
