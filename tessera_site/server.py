"""The web server, its other processes, and in embedded mode the worker beside it."""

import gc
import logging
import socket
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from ipaddress import ip_address
from typing import Any

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import connection
from django.urls import get_resolver
from waitress import wasyncore
from waitress.proxy_headers import proxy_headers_middleware
from waitress.server import create_server

from tessera_core.entities import reapplying
from tessera_core.errors import FailedPrecondition
from tessera_site.backups import access
from tessera_site.connections import Connection, largest_body, make_room, most_connections
from tessera_site.operations import request_counts
from tessera_site.operations.startup_checks import check_server
from tessera_site.shutdown import Stop
from tessera_site.supervisor import child, embedded_worker

THREADS = 8


def serve(*, host: str, port: int, announce: Callable[[str], None]) -> None:
    """Serves until interrupted. `announce` gets the address once it accepts connections."""
    check_server()
    # Or a restored database would serve the deleted, and the revoked, until a worker had started.
    access.catch_up()
    reapplying.catch_up()
    stop = Stop()
    with ExitStack() as children:
        if settings.TESSERA_EMBEDDED:
            children.enter_context(embedded_worker(stop))
        listener = _listen(host, port)
        url = f"http://{answer_to(host)}:{listener.getsockname()[1]}"
        descriptor = listener.fileno()
        for _ in range(settings.TESSERA_WEB_PROCESSES - 1):
            arguments = ["web", str(descriptor), host]
            children.enter_context(child(arguments, stop, descriptors=[descriptor]))
        connection.close()
        announce(url)
        answer_requests(listener, stop)


def answer_requests(listener: socket.socket, stop: Stop) -> None:
    """Until told to stop. Then it takes no more connections, and finishes what has begun."""
    logging.captureWarnings(True)
    # waitress spools large bodies, and the system's folder for that may be small or shared.
    tempfile.tempdir = str(settings.TESSERA_DATA_DIR)
    sockets: dict[int, Any] = {}
    most = most_connections()
    server: Any = create_server(
        _behind_proxies(get_wsgi_application()),
        map=sockets,
        sockets=[listener],
        threads=THREADS,
        ident="Tessera",
        max_request_body_size=largest_body() + 1,
        connection_limit=most,
        recv_bytes=256 * 1024,
        clear_untrusted_proxy_headers=False,
    )
    server.channel_class = Connection
    get_resolver().reverse_dict  # noqa: B018 (loads every view now, not in the first request)
    gc.freeze()

    def turn() -> None:
        make_room(server.active_channels.values(), most=most)
        connections = len(server.active_channels)
        wasyncore.loop(timeout=0.1, use_poll=True, map=sockets, count=1)
        if len(server.active_channels) > connections and settings.TESSERA_WEB_PROCESSES > 1:
            time.sleep(0.001)  # Or one process takes a whole burst of connections, and keeps them.

    with request_counts.being_saved():
        while not stop.is_requested:
            turn()
        server.del_channel()
        listener.close()
        server.accepting = False
        while server.active_channels and not stop.is_due:
            for each in list(server.active_channels.values()):
                each.close_if_quiet(time.time())
            turn()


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
