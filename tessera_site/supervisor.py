"""Keeps one worker process alive beside the embedded server."""

import logging
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.conf import settings
from django.db import DatabaseError, connection
from filelock import FileLock, Timeout

from foundation.errors import FailedPrecondition
from foundation.jobs.models import Worker

logger = logging.getLogger(__name__)

RESTART_SECONDS = 1.0


@contextmanager
def embedded_worker() -> Iterator[None]:
    # The worker takes over every running job when it starts, which is only right if it is alone.
    lock = FileLock(settings.TESSERA_DATA_DIR / "serve.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise FailedPrecondition(
            "data_folder_in_use",
            f"Another server is using {settings.TESSERA_DATA_DIR}. Stop it, or set "
            "TESSERA_DATA_DIR to another folder.",
        ) from None
    Worker.objects.all().delete()
    stopping = threading.Event()
    supervisor = threading.Thread(target=_supervise, args=(stopping,), daemon=True)
    supervisor.start()
    try:
        yield
    finally:
        stopping.set()
        supervisor.join()
        lock.release()


def _supervise(stopping: threading.Event) -> None:
    # -P keeps a folder named like one of our packages, in the working directory, off the path.
    command = [sys.executable, "-P", "-m", "tessera_site.worker"]
    while not stopping.is_set():
        # In a session of its own, Ctrl-C passes it by; leaving this block closes its pipe.
        with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as child:
            while child.poll() is None and not stopping.wait(0.1):
                pass
        with suppress(DatabaseError):
            Worker.objects.all().delete()
        connection.close()
        if not stopping.is_set():
            logger.error("The worker ended with status %d. Starting another.", child.returncode)
            stopping.wait(RESTART_SECONDS)
