"""Tells a fault of the database, the store or the disk from a fault of the code."""

import errno
import logging
import os
import sqlite3
from collections.abc import Iterator

from django.db import InterfaceError, OperationalError

from tessera_core.errors import Unavailable

logger = logging.getLogger(__name__)

DISK_FULL = "disk_full"
RETRY_AFTER_SECONDS = 5

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_SQLITE_OUTAGES = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
# PostgreSQL's classes: connection, rollback (a deadlock), resources, shutdown, system error.
_POSTGRES_OUTAGES = ("08", "40", "53", "57", "58")


def outage_behind(error: BaseException) -> Unavailable | None:
    """What to tell the caller, if an outage caused this error. The operator's log gets it too."""
    chain = list(causes(error))
    if any(map(_is_out_of_room, chain)):
        outage = Unavailable(
            DISK_FULL, "The server is out of disk space. Request it again once there is room."
        )
    elif any(map(_is_database_outage, chain)):
        outage = Unavailable("database_unavailable", "The database is not answering. Try again.")
    elif any(map(_is_bucket_outage, chain)):
        outage = Unavailable("storage_unavailable", "The file store is not answering. Try again.")
    else:
        return None
    outage.facts["retry_after_seconds"] = RETRY_AFTER_SECONDS
    facts = {"reason": outage.reason, "error": ", from ".join(map(harmless_text, chain[:2]))}
    logger.warning("An outage stopped some work.", extra={"facts": facts})
    return outage


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, then the one that it came from, and so on."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def harmless_text(error: BaseException) -> str:
    """Only the machine, the database and the bucket are quoted: none is ever told of a cell."""
    kind = type(error)
    is_service = kind.__module__ in ("django.db.utils", "botocore.exceptions", "kombu.exceptions")
    # pyarrow raises a bare OSError, with no number, for a file that it cannot parse.
    is_machine = isinstance(error, ImportError) or getattr(error, "errno", None) is not None
    return f"{kind.__qualname__}: {error}" if is_service or is_machine else kind.__qualname__


def _is_out_of_room(error: BaseException) -> bool:
    if getattr(error, "errno", None) in _NO_ROOM or getattr(error, "sqlstate", "") == "53100":
        return True
    if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
        return True
    # polars passes on the system's words, but not its number.
    return any(f"{os.strerror(code)} (os error {code})" in str(error) for code in _NO_ROOM)


def _is_database_outage(error: BaseException) -> bool:
    if not isinstance(error, OperationalError):
        return isinstance(error, InterfaceError)
    # Both drivers also call it operational when a query is past one of their limits.
    if (code := getattr(error.__cause__, "sqlite_errorcode", None)) is not None:
        return code & 0xFF in _SQLITE_OUTAGES
    state = getattr(error.__cause__, "sqlstate", None)
    return error.__cause__ is not None and (state is None or state[:2] in _POSTGRES_OUTAGES)


def _is_bucket_outage(error: BaseException) -> bool:
    if not type(error).__module__.startswith(("boto", "s3transfer")):
        return False
    from botocore import exceptions

    if isinstance(error, exceptions.ClientError):
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        return bool(status >= 500 or status == 429)
    broken = exceptions.ConnectionError | exceptions.HTTPClientError
    return isinstance(error, broken | exceptions.IncompleteReadError) or hasattr(
        error,
        "last_exception",  # A download that ran out of retries.
    )
