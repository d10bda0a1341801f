"""Keeps erasures and the jobs that read what they rewrite out of each other's way."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from tessera_core.entities import scheduling
from tessera_core.entities.holders import inputs_of
from tessera_core.entities.models import Change, Deletion, Part
from tessera_core.entities.services import lock_environment, would_cut
from tessera_core.jobs import queue, runner
from tessera_core.jobs.failures import JobFailure
from tessera_core.jobs.models import Job
from tessera_core.jobs.runner import Attempt, Superseded
from tessera_core.projects.models import Environment
from tessera_core.uploads.models import Upload

Handler = Callable[[Any, Attempt], None]


class Overtaken(Exception):
    """A rewrite began after this job did, so what the job has read may include the erased."""


def after_erasures(handler: Handler) -> Handler:
    """For a job that reads or publishes entity data, and whose subject has `inputs_of`.

    It waits while a deletion is rewriting one of its inputs, and starts over if one begins to.
    """

    @wraps(handler)
    def run(subject: Any, attempt: Attempt) -> None:
        environment_id, is_repeat = subject.environment_id, False
        _let_deletions_go_first(subject)
        while True:
            seen = _await_rewrites(subject, of_anything=is_repeat)
            was_busy = scheduling.under_way(scheduling.waiting(environment_id)).exists()
            subject = queue.subject_of(attempt.job).get()
            ids = _input_ids(subject)

            def fence(seen: int = seen, ids: list[str] | None = ids) -> None:
                is_later = lock_environment(environment_id) != seen
                if is_later and _is_rewritten(environment_id, ids, since=seen):
                    raise Overtaken

            try:
                return handler(subject, replace(attempt, fence=fence))
            except Superseded:
                raise
            except Exception:
                # Such as a file that was purged under it, or a refusal by a job that it asked for.
                if not (was_busy or _is_rewritten(environment_id, None, since=seen)):
                    raise
            queue.as_read(attempt.job).update(was_overtaken=True)
            is_repeat = True

    return run


def _input_ids(subject: Any) -> list[str] | None:
    inputs = inputs_of(subject)
    return None if inputs is None else list(inputs.subject_ids)


def _is_rewritten(environment_id: str, ids: list[str] | None, *, since: int) -> bool:
    parts = Part.objects.filter(environment=environment_id, turn__gt=since)
    changes = Change.objects.filter(turn__gt=since)
    if ids is None:
        uploads = Upload.objects.filter(environment=environment_id).values("id")
        return parts.exists() or changes.filter(subject_id__in=uploads).exists()
    return any(each.filter(subject_id__in=ids).exists() for each in (parts, changes))


def _await_rewrites(subject: Any, *, of_anything: bool) -> int:
    """Returns the erasure counter as it was when none was under way."""
    counter = Environment.objects.filter(id=subject.environment_id).values_list(
        "erasures", flat=True
    )
    waiting = scheduling.waiting(subject.environment_id)
    while True:
        seen = counter.get()
        if not waiting.exists():
            return seen
        if not scheduling.under_way(waiting, None if of_anything else _input_ids(subject)).exists():
            return seen
        _help(waiting)


def await_begun_deletions(environment_id: str, attempt: Attempt) -> None:
    """A file that is read while a deletion waits loses entities that other files still have.

    A job that is about to put such files together has the deletion end first, whatever its pace.
    """
    waiting, job = scheduling.waiting(environment_id), queue.as_read(attempt.job)
    begun = list(waiting.exclude(found_positions=[]).values_list("id", flat=True))
    if not begun:
        return
    had_right_of_way = job.filter(was_overtaken=True).update(was_overtaken=False)
    while waiting.filter(id__in=begun).exists():
        _help(waiting)
    job.update(was_overtaken=bool(had_right_of_way))


def _let_deletions_go_first(subject: Any) -> None:
    """A verdict is for good, so it does not pass a waiting deletion that would change it."""
    environment_id, inputs = subject.environment_id, inputs_of(subject)
    if not (inputs and inputs.is_pinned):
        return
    waiting = scheduling.waiting(environment_id)
    earlier = [] if scheduling.must_yield(environment_id) else list(waiting)
    if would_cut(earlier, inputs.subject_ids):
        ahead = waiting.filter(turn__lte=earlier[-1].turn)
        while ahead.exists() and not scheduling.must_yield(environment_id):
            _help(waiting)
    for deletion in scheduling.lost(environment_id):
        if would_cut([deletion], inputs.subject_ids):
            message = f"{deletion.id} failed before it had rewritten these inputs. Repeat it."
            raise JobFailure("erasure_incomplete", message)


def _help(waiting: QuerySet[Deletion]) -> None:
    """Runs the pass here, whatever its pace, unless someone else has it or an outage paused it."""
    queue.expire_overdue()
    jobs = list(Job.objects.filter(pk__in=waiting.values("job")).order_by("pk"))
    now = timezone.now()
    if jobs and not any(
        job.state == Job.State.RUNNING or (job.excused_attempts and (job.not_before or now) > now)
        for job in jobs
    ):
        runner.run(jobs[0].pk)
    else:
        queue.recover_abandoned()
    time.sleep(0.02)
