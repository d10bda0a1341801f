"""The web server, its other processes, and in embedded mode the worker beside it."""

import gc
import logging
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from ipaddress import ip_address
from typing import Any

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import DatabaseError, connection
from django.urls import get_resolver
from filelock import FileLock, Timeout
from waitress import wasyncore
from waitress.proxy_headers import proxy_headers_middleware
from waitress.server import create_server

from tessera_core.entities import reapplying
from tessera_core.errors import FailedPrecondition
from tessera_core.jobs.models import Worker
from tessera_core.memory import stay_small
from tessera_site.backups import access
from tessera_site.body_errors import EnvelopingChannel, largest_body
from tessera_site.operations import request_counts
from tessera_site.operations.startup_checks import check_server
from tessera_site.shutdown import Stop

THREADS = 8
MOST_CONNECTIONS = 500  # Windows can wait on no more than 512.
# A connection that has just opened, or just been answered, may have a request on the wire.
QUIET_SECONDS = 0.25
logger = logging.getLogger(__name__)

RESTART_SECONDS = 1.0


def serve(*, host: str, port: int, announce: Callable[[str], None]) -> None:
    """Serves until interrupted. `announce` gets the address once it accepts connections."""
    check_server()
    # Or a restored database would serve the deleted, and the revoked, until a worker had started.
    access.catch_up()
    reapplying.catch_up()
    stop = Stop()
    with ExitStack() as children:
        if settings.TESSERA_EMBEDDED:
            children.enter_context(_embedded_worker(stop))
        listener = _listen(host, port)
        url = f"http://{answer_to(host)}:{listener.getsockname()[1]}"
        descriptor = listener.fileno()
        for _ in range(settings.TESSERA_WEB_PROCESSES - 1):
            arguments = ["web", str(descriptor), host]
            children.enter_context(_child(arguments, stop, descriptors=[descriptor]))
        connection.close()
        announce(url)
        answer_requests(listener, stop)


def answer_requests(listener: socket.socket, stop: Stop) -> None:
    """Until told to stop. Then it takes no more connections, and finishes what has begun."""
    logging.captureWarnings(True)
    stay_small()
    # waitress spools large bodies, and the system's folder for that may be small or shared.
    tempfile.tempdir = str(settings.TESSERA_DATA_DIR)
    sockets: dict[int, Any] = {}
    server: Any = create_server(
        _behind_proxies(get_wsgi_application()),
        map=sockets,
        sockets=[listener],
        threads=THREADS,
        ident="Tessera",
        max_request_body_size=largest_body() + 1,
        connection_limit=most_connections(),
        channel_timeout=settings.TESSERA_IDLE_SECONDS,
        cleanup_interval=1,
        recv_bytes=256 * 1024,
        clear_untrusted_proxy_headers=False,
    )
    server.channel_class = EnvelopingChannel
    get_resolver().reverse_dict  # noqa: B018 (loads every view now, not in the first request)
    gc.freeze()

    turn = partial(wasyncore.loop, timeout=0.1, use_poll=True, map=sockets, count=1)
    with request_counts.being_saved():
        while not stop.is_requested:
            connections = len(server.active_channels)
            turn()
            if len(server.active_channels) > connections and settings.TESSERA_WEB_PROCESSES > 1:
                time.sleep(0.001)  # Or one process takes a whole burst of connections.
        # waitress's own `run` and `close` would drop the requests in flight.
        server.del_channel()
        listener.close()
        while server.active_channels and not stop.is_due:
            for channel in list(server.active_channels.values()):
                _close_when_done(channel)
            turn()


def _close_when_done(channel: Any) -> None:
    begun = [each for each in (channel.request, *channel.requests) if each]
    for request in begun:
        request.headers["CONNECTION"] = "close"
    is_quiet = time.time() - channel.last_activity > QUIET_SECONDS
    if is_quiet and not (begun or channel.total_outbufs_len):
        channel.will_close = True


def most_connections() -> int:
    """Half of the files that a process may open are left for bodies, the store and the database."""
    files = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
    return MOST_CONNECTIONS if files < 0 else min(MOST_CONNECTIONS, files // 2)


def _behind_proxies(application: Any) -> Any:
    """Believes X-Forwarded-For and X-Forwarded-Proto, but only from a trusted proxy."""
    wary = proxy_headers_middleware(application)
    if not settings.TESSERA_TRUSTED_PROXIES:
        return wary
    trusting = proxy_headers_middleware(
        application,
        trusted_proxy="*",
        trusted_proxy_count=settings.TESSERA_PROXY_COUNT,
        trusted_proxy_headers={"x-forwarded-for", "x-forwarded-proto"},
    )

    def respond(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        peer = ip_address(environ["REMOTE_ADDR"])
        is_proxy = any(peer in network for network in settings.TESSERA_TRUSTED_PROXIES)
        answer: Iterable[bytes] = (trusting if is_proxy else wary)(environ, start_response)
        return answer

    return respond


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise FailedPrecondition(
            "cannot_listen",
            f"Cannot listen on {host} port {port}: {error.strerror}. Choose another with --port.",
        ) from None


def answer_to(host: str) -> str:
    """Allows the host name that the server was told to listen on, and returns it."""
    if host in ("0.0.0.0", "::"):
        return "localhost"
    name = f"[{host}]" if ":" in host else host
    settings.ALLOWED_HOSTS.append(name)
    return name


@contextmanager
def _embedded_worker(stop: Stop) -> Iterator[None]:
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
        with _child(["worker"], stop, after_each=_forget_the_worker):
            yield
    finally:
        lock.release()


@contextmanager
def _child(
    arguments: Sequence[str],
    stop: Stop,
    *,
    descriptors: Sequence[int] = (),
    after_each: Callable[[], None] = lambda: None,
) -> Iterator[None]:
    """Runs `tessera_site.child`, again whenever it dies, until the server stops."""
    # -P keeps a folder named like one of our packages, in the working directory, off the path.
    command = [sys.executable, "-P", "-m", "tessera_site.child", *arguments]
    variables = dict(os.environ)  # As they are before `stay_small`, which would slow a worker.

    def supervise() -> None:
        while not stop.is_requested:
            status = _run(command, variables, descriptors, stop)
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


def _run(
    command: Sequence[str], variables: dict[str, str], descriptors: Sequence[int], stop: Stop
) -> int:
    # In a session or a group of its own, Ctrl-C passes it by.
    apart: dict[str, Any] = {"start_new_session": True, "pass_fds": descriptors}
    if sys.platform == "win32":
        apart = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
    # Its pipe tells it when to stop, since on Windows a signal would kill it outright.
    with subprocess.Popen(
        command, env=variables, stdin=subprocess.PIPE, bufsize=0, **apart
    ) as process:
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
