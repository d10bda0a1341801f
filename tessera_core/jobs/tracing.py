"""The request and the job that this thread is working for, which every log line names."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # Logging is set up before the models can load.
    from tessera_core.jobs.models import Job

_ids: ContextVar[Mapping[str, Any]] = ContextVar("ids")


def current() -> Mapping[str, Any]:
    return _ids.get({})


@contextmanager
def of(**ids: Any) -> Iterator[None]:
    token = _ids.set({name: value for name, value in ids.items() if value})
    try:
        yield
    finally:
        _ids.reset(token)


def of_job(job: "Job") -> AbstractContextManager[None]:
    return of(request_id=job.request_id, job_id=job.pk, subject_id=job.subject_id)
