import logging
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import DatabaseError

from tessera_core.jobs.failures import JobFailure

logger = logging.getLogger(__name__)

INTERNAL_ERROR = "internal_error"


@contextmanager
def contained(stage: str) -> Iterator[None]:
    """Keeps a fault in one stage of a report from stopping the others.

    A fault of the machine or of a stored file still fails the run, which can be launched again,
    whereas a report is for ever.
    """
    try:
        yield
    except (JobFailure, OSError, MemoryError, DatabaseError):
        raise
    except Exception:
        logger.exception("A report's stage failed: %s.", stage)
