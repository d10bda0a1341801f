"""Keeps erasures and everything else that touches entity data out of each other's way."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any

from django.db.models import Q

from foundation.entities import ledger, secrecy
from foundation.entities.models import Deletion, Part, Progress
from foundation.jobs import queue
from foundation.jobs.failures import JobFailure
from foundation.jobs.runner import Attempt, Superseded, finish
from foundation.projects.models import Environment

Handler = Callable[[Any, Attempt], None]


class Overtaken(Exception):
    """An erasure began after this job did, so what the job has read may include the erased."""


def after_erasures(handler: Handler) -> Handler:
    """For a job that reads or publishes entity data.

    It starts once the environment's deletions have ended, and starts over if one comes meanwhile.
    """

    @wraps(handler)
    def run(subject: Any, attempt: Attempt) -> None:
        counter = Environment.objects.filter(id=subject.environment_id).values_list(
            "erasures", flat=True
        )
        while True:
            seen = counter.get()

            def fence(seen: int = seen) -> None:
                if counter.select_for_update(no_key=True).get() != seen:
                    raise Overtaken

            await_deletions(subject.environment_id, before=seen + 1)
            try:
                return handler(queue.subject_of(attempt.job).get(), replace(attempt, fence=fence))
            except Superseded:
                raise
            except Exception:
                # Such as a file that was purged under it.
                if counter.get() == seen:
                    raise

    return run


def in_its_turn(handler: Callable[[Part, list[str], Attempt], None]) -> Handler:
    """For a deletion's part, which gets the ids once the deletions before its own have ended."""

    @wraps(handler)
    def run(part: Part, attempt: Attempt) -> None:
        await_deletions(part.environment_id, before=part.deletion.turn)
        handler(part, _ids_of(part.deletion), attempt)

    return run


def _ids_of(deletion: Deletion) -> list[str]:
    if deletion.reapplies:
        search = deletion.parts.get(subject_id=Part.SEARCH)
        finish(search)
        if search.failure:
            raise JobFailure("ids_not_recovered", "The search for the deleted entities failed.")
        deletion.refresh_from_db()
    return secrecy.decrypt(deletion.encrypted_ids)


def await_deletions(environment_id: str, *, before: int) -> None:
    earlier = Deletion.objects.filter(environment=environment_id, turn__lt=before)
    for deletion in earlier.filter(Q(status=Progress.RUNNING) | ~Q(encrypted_ids="")).order_by(
        "turn"
    ):
        finish(deletion)
        if deletion.encrypted_ids:  # Its own job died too often, and its parts may live on.
            ledger.record(deletion)
            for part in deletion.parts.all():
                finish(part)
            earlier.filter(id=deletion.id).update(encrypted_ids="")
