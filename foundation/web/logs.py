import logging
import re
import traceback
from typing import Any

_ID_IN_A_PATH = re.compile(r"(/entities/[^/\s]*/).*")


class WithoutEntityIds(logging.Formatter):
    """A deletion's path holds an id, and a library's error may quote a cell."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return _ID_IN_A_PATH.sub(r"\1…", super().formatMessage(record))

    def formatException(self, ei: Any) -> str:
        _, error, trace = ei
        frames = "".join(traceback.format_tb(trace))
        return f"Traceback:\n{frames}{type(error).__qualname__}{_harmless_text(error)}"


def _harmless_text(error: BaseException) -> str:
    """Only the machine and the database are quoted: neither ever sees a cell."""
    is_database = type(error).__module__ == "django.db.utils"
    return f": {error}" if is_database or isinstance(error, OSError | ImportError) else ""
