"""A client's connection, as waitress holds it before Django sees a request."""

import json
import os
import time
from collections.abc import Collection
from typing import Any, cast

from django.conf import settings
from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser
from waitress.task import ErrorTask
from waitress.utilities import Error

from tessera_core.errors import InvalidArgument, Refusal, ResourceExhausted, Unavailable
from tessera_core.jobs.outages import outage_behind
from tessera_core.web.envelope import envelope_of

# A connection that has just opened, or just been answered, may have a request on the wire.
QUIET_SECONDS = 0.25
STALLED_SECONDS = 2.0
MOST_CONNECTIONS = 500  # Windows can wait on no more than 512.


def most_connections() -> int:
    """Half of the files that a process may open are left for bodies, the store and the database."""
    files = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
    return MOST_CONNECTIONS if files < 0 else min(MOST_CONNECTIONS, files // 2)


def largest_body() -> int:
    return int(max(settings.TESSERA_MAX_SOURCE_FILE_BYTES, settings.TESSERA_MAX_SCORE_FILE_BYTES))


class _Outage(Error):
    code = Unavailable.http_status
    reason = "Service Unavailable"

    def __init__(self, refusal: Unavailable) -> None:
        super().__init__(refusal.message)
        self.refusal = refusal


class _Spool:
    """A body's buffer. Out of room, it lets the rest go by, so that the client gets an answer."""

    def __init__(self, buffer: Any) -> None:
        self._buffer = buffer
        self.outage: Unavailable | None = None

    def append(self, data: bytes) -> None:
        try:
            if self.outage is None:
                self._buffer.append(data)
        except OSError as error:
            self.outage = outage_behind(error)
            if self.outage is None:
                raise
            self.close()

    def close(self) -> None:
        try:
            self._buffer.close()
        except OSError:  # Closing flushes, and there is still no room.
            if self.outage is None:
                raise

    def __len__(self) -> int:
        return len(self._buffer)

    def getfile(self) -> Any:
        return self._buffer.getfile()


class _Request(HTTPRequestParser):
    _spool: _Spool | None = None

    def parse_header(self, header_plus: bytes) -> None:
        super().parse_header(header_plus)
        if self.body_rcv is not None:
            receiver = cast(Any, self.body_rcv)
            self._spool = receiver.buf = _Spool(receiver.buf)

    def received(self, data: bytes) -> int:
        consumed = super().received(data)
        if self.completed and self._spool is not None and self._spool.outage:
            self.error = _Outage(self._spool.outage)
        return consumed


class _EnvelopedError(ErrorTask):
    """Puts what waitress itself refuses into the error envelope."""

    def execute(self) -> None:
        error = cast(Any, self.request).error
        refusal: Refusal = InvalidArgument("bad_request", f"{error.reason}: {error.body}")
        if isinstance(error, _Outage):
            refusal = error.refusal
        elif error.code == ResourceExhausted.http_status:
            limit = largest_body()
            message = f"No file may be larger than {limit:,} bytes. Split it into several."
            refusal = ResourceExhausted("file_too_large", message, limit_bytes=limit)
        body = json.dumps(envelope_of(refusal)).encode()
        status = f"{error.code} {error.reason}"
        error.to_response = lambda ident: (status, [("Content-Type", "application/json")], body)
        super().execute()


class Connection(HTTPChannel):
    error_task_class = _EnvelopedError
    parser_class = _Request
    _answered_at = 0.0

    def service(self) -> None:
        if not self.server.accepting:  # The server is stopping, so this answer is the last.
            cast(Any, self.requests[0]).headers["CONNECTION"] = "close"
        self._answered_at = float("inf")
        try:
            super().service()
        finally:
            self._answered_at = time.time()

    @property
    def spare_from(self) -> float:
        """The time after which it may be closed to make room for another."""
        if self.requests:
            return float("inf")
        if self.total_outbufs_len or (self.request and self.request.headers_finished):
            return self.last_activity + STALLED_SECONDS
        # Headers that trickle in do not count as activity.
        return max(self.creation_time, self._answered_at) + QUIET_SECONDS

    def writable(self) -> bool:
        # The thread that answers sends what it can. Offering to help it only makes the loop spin.
        is_being_answered = self.requests and not (self.will_close or self.close_when_flushed)
        if is_being_answered and self.total_outbufs_len < self.adj.outbuf_high_watermark:
            return False
        return super().writable()

    def close_if_quiet(self, now: float) -> None:
        is_in_use = self.request is not None or self.requests or self.total_outbufs_len
        if not is_in_use and now - self.last_activity > QUIET_SECONDS:
            self.will_close = True


def make_room(connections: Collection[Connection], *, most: int) -> None:
    """Near the limit, closes those that have been idle longest, so that they keep nobody out."""
    if len(connections) > 0.95 * most:
        now = time.time()
        for each in sorted(connections, key=lambda each: each.spare_from)[: most // 10]:
            if each.spare_from < now:
                each.handle_close()
