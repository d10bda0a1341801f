"""Keeps a server's other processes alive: more web processes, and the embedded worker."""

import logging
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from django.conf import settings
from django.db import DatabaseError, connection
from filelock import FileLock, Timeout

from tessera_core.errors import FailedPrecondition
from tessera_core.jobs.models import Worker
from tessera_site.shutdown import Stop

logger = logging.getLogger(__name__)

RESTART_SECONDS = 1.0


@contextmanager
def embedded_worker(stop: Stop) -> Iterator[None]:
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
    _forget_the_worker()
    try:
        with child(["worker"], stop, after_each=_forget_the_worker):
            yield
    finally:
        lock.release()


@contextmanager
def child(
    arguments: Sequence[str],
    stop: Stop,
    *,
    descriptors: Sequence[int] = (),
    after_each: Callable[[], None] = lambda: None,
) -> Iterator[None]:
    """Runs `tessera_site.child`, again whenever it dies, until the server stops."""
    # -P keeps a folder named like one of our packages, in the working directory, off the path.
    command = [sys.executable, "-P", "-m", "tessera_site.child", *arguments]

    def supervise() -> None:
        while not stop.is_requested:
            status = _run(command, descriptors, stop)
            after_each()
            if not stop.is_requested:
                role = arguments[0]
                logger.error("A %s process ended with status %d. Starting another.", role, status)
                time.sleep(RESTART_SECONDS)

    supervisor = threading.Thread(target=supervise, daemon=True)
    supervisor.start()
    try:
        yield
    finally:
        if not stop.is_requested:
            stop.request(within=0)
        supervisor.join()


def _run(command: Sequence[str], descriptors: Sequence[int], stop: Stop) -> int:
    # In a session or a group of its own, Ctrl-C passes it by.
    apart: dict[str, Any] = {"start_new_session": True, "pass_fds": descriptors}
    if sys.platform == "win32":
        apart = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    # Its pipe tells it when to stop, since on Windows a signal would kill it outright.
    with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, **apart) as process:
        while process.poll() is None and not stop.is_requested:
            time.sleep(0.05)
        assert process.stdin
        with suppress(OSError):  # It has ended.
            process.stdin.write(b"\n")
        while process.poll() is None and not stop.is_due:
            time.sleep(0.02)
    return process.returncode


def _forget_the_worker() -> None:
    with suppress(DatabaseError):
        Worker.objects.all().delete()
    connection.close()
