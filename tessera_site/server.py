"""The web server, and in embedded mode the worker beside it."""

import json
import signal
import socket
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, cast

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from waitress.channel import HTTPChannel
from waitress.server import create_server
from waitress.task import ErrorTask

from foundation.errors import FailedPrecondition, InvalidArgument, Refusal, ResourceExhausted
from foundation.web.envelope import envelope_of
from tessera_site.supervisor import embedded_worker

THREADS = 8


def serve(*, host: str, port: int, announce: Callable[[str], None]) -> None:
    """Serves until interrupted. `announce` gets the address once it accepts connections."""
    with embedded_worker() if settings.TESSERA_EMBEDDED else nullcontext():
        listener = _listen(host, port)
        shown_host = _answer_to(host)
        server: Any = create_server(
            get_wsgi_application(),
            sockets=[listener],
            threads=THREADS,
            ident="Tessera",
            max_request_body_size=_largest_body() + 1,
        )
        server.channel_class = _Channel
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        announce(f"http://{shown_host}:{listener.getsockname()[1]}")
        server.run()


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


def _answer_to(host: str) -> str:
    """Allows the host name that the server was told to listen on, and returns it."""
    if host in ("0.0.0.0", "::"):
        return "localhost"
    name = f"[{host}]" if ":" in host else host
    settings.ALLOWED_HOSTS.append(name)
    return name


def _largest_body() -> int:
    return int(max(settings.TESSERA_MAX_SOURCE_FILE_BYTES, settings.TESSERA_MAX_SCORE_FILE_BYTES))


class _EnvelopedError(ErrorTask):
    """Puts what waitress itself refuses, before Django sees it, into the error envelope."""

    def execute(self) -> None:
        error = cast(Any, self.request).error
        refusal: Refusal = InvalidArgument("bad_request", f"{error.reason}: {error.body}")
        if error.code == ResourceExhausted.http_status:
            limit = _largest_body()
            message = f"No file may be larger than {limit:,} bytes. Split it into several."
            refusal = ResourceExhausted("file_too_large", message, limit_bytes=limit)
        body = json.dumps(envelope_of(refusal)).encode()
        status = f"{error.code} {error.reason}"
        error.to_response = lambda ident: (status, [("Content-Type", "application/json")], body)
        super().execute()


class _Channel(HTTPChannel):
    error_task_class = _EnvelopedError
