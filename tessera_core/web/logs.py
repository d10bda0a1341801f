"""Log lines, which name the request and the job that they belong to, and never an entity."""

import json
import logging
import re
import traceback
from datetime import UTC, datetime
from typing import Any

from django.http import HttpRequest

from tessera_core.jobs import tracing
from tessera_core.jobs.outages import causes, harmless_text

_ID_IN_A_PATH = re.compile(r"(/entities/[^/\s]*/).*", re.DOTALL)


def route_of(request: HttpRequest) -> str:
    """The name of the request's route. Its path may hold an entity's id or a sign-in token."""
    return request.resolver_match.view_name if request.resolver_match else "unmatched"


class WithoutEntityIds(logging.Formatter):
    """A deletion's path holds an id, and a library's error may quote a cell."""

    def formatException(self, ei: Any) -> str:
        return "\nCaused by: ".join(
            f"Traceback:\n{''.join(traceback.format_tb(each.__traceback__))}{harmless_text(each)}"
            for each in causes(ei[1])
        )

    def fields(self, record: logging.LogRecord) -> dict[str, Any]:
        message = record.getMessage()
        request = getattr(record, "request", None)
        if isinstance(request, HttpRequest) and request.path != "/":
            # Django's own lines end with the path, escaped.
            path = request.path.encode("unicode_escape").decode()
            message = message.replace(path, route_of(request))
        return {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _ID_IN_A_PATH.sub(r"\1…", message),
            **tracing.current(),
            **getattr(record, "facts", {}),
        }


class JsonLines(WithoutEntityIds):
    def format(self, record: logging.LogRecord) -> str:
        fields = self.fields(record) | {"process": record.process}
        if record.exc_info:
            fields["exception"] = self.formatException(record.exc_info)
        return json.dumps(fields, default=str)


class TextLines(WithoutEntityIds):
    def format(self, record: logging.LogRecord) -> str:
        time, level, name, message, *facts = self.fields(record).items()
        words = [time[1], level[1].upper(), f"{name[1]}:", message[1]]
        line = " ".join(words + [f"{key}={json.dumps(value, default=str)}" for key, value in facts])
        return f"{line}\n{self.formatException(record.exc_info)}" if record.exc_info else line
