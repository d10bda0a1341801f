"""The two errors that arise before Django sees a request: a body too large, and no room for one.

waitress answers the first in plain text and hangs up on the second, and has no setting for either.
The API promises its error envelope for both.
"""

import json
from copy import copy
from typing import Any, cast

from django.conf import settings
from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser
from waitress.task import ErrorTask
from waitress.utilities import Error

from tessera_core.errors import InvalidArgument, Refusal, ResourceExhausted, Unavailable
from tessera_core.jobs.outages import outage_behind
from tessera_core.web.envelope import envelope_of

# A bake-off's form brings its outcomes and its scores in one request.
LARGEST_FILES_IN_A_FORM = 4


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


def _is_form(request: Any) -> bool:
    return str(request.headers.get("CONTENT_TYPE", "")).startswith("multipart/form-data")


class _SpoolingParser(HTTPRequestParser):
    _spool: _Spool | None = None

    def parse_header(self, header_plus: bytes) -> None:
        super().parse_header(header_plus)
        if _is_form(self):
            self.adj = copy(self.adj)
            self.adj.max_request_body_size = LARGEST_FILES_IN_A_FORM * largest_body() + 1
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
            if _is_form(self.request):
                limit *= LARGEST_FILES_IN_A_FORM
                message = f"A form's files may have {limit:,} bytes in all. Use `tessera bakeoff`."
            refusal = ResourceExhausted("file_too_large", message, limit_bytes=limit)
        body = json.dumps(envelope_of(refusal)).encode()
        status = f"{error.code} {error.reason}"
        error.to_response = lambda ident: (status, [("Content-Type", "application/json")], body)
        super().execute()


class EnvelopingChannel(HTTPChannel):
    error_task_class = _EnvelopedError
    parser_class = _SpoolingParser
