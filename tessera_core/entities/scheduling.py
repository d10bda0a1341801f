"""When an environment's waiting deletions get their pass, so that a trickle starves nothing."""

from datetime import datetime, timedelta

from django.db.models import Max, QuerySet
from django.utils import timezone

from tessera_core.entities.models import Deletion, Progress
from tessera_core.jobs import queue
from tessera_core.jobs.models import Job

# Deletions that keep coming faster than this are gathered, for a while.
QUIET, LONGEST_GATHERING = timedelta(seconds=0.25), timedelta(seconds=5)
# Beside other jobs, passes take at most a fifth of the time.
REST_FACTOR, SHORTEST_REST, LONGEST_REST = 4, timedelta(seconds=2), timedelta(minutes=1)
# How long deletions wait for a job that one of them has already made start over.
LONGEST_YIELD = timedelta(hours=1)
LOOK_AGAIN = timedelta(seconds=1)
# One job leads each pass. The others only wake in case it has failed.
STAND_BY = timedelta(seconds=10)


def waiting(environment_id: str) -> QuerySet[Deletion]:
    running = Deletion.objects.filter(environment=environment_id, status=Progress.RUNNING)
    return running.filter(validate_only=False).order_by("turn")


def lost(environment_id: str) -> QuerySet[Deletion]:
    """Those whose job failed before it had been through the files. The next pass takes them in."""
    failed = Deletion.objects.filter(environment=environment_id, status=Progress.FAILED)
    return failed.filter(validate_only=False).exclude(encrypted_ids="").order_by("turn")


def place(deletion: Deletion) -> None:
    """Says when a new deletion's job may start. Call it with the environment locked."""
    now = timezone.now()
    of_environment = Deletion.objects.filter(environment=deletion.environment_id)
    rested = now
    if _is_beside_other_jobs():
        rested = of_environment.aggregate(until=Max("rest_until"))["until"] or now
    first = waiting(deletion.environment_id).only("job", "created_at")[0]
    if first.id == deletion.id:
        _start(deletion.job_id, None if deletion.reapplies or rested <= now else rested)
        return
    _start(deletion.job_id, max(now, rested) + STAND_BY)
    if now < first.created_at + LONGEST_GATHERING:
        _start(first.job_id, max(now + QUIET, rested))


def end_pass(last: Deletion, began: datetime) -> None:
    """Wakes the deletions that came meanwhile. Call it once the pass's jobs have ended."""
    now = timezone.now()
    rested = now + min(max(REST_FACTOR * (now - began), SHORTEST_REST), LONGEST_REST)
    Deletion.objects.filter(id=last.id).update(rest_until=rested)
    if following := waiting(last.environment_id).first():
        _start(following.job_id, rested if _is_beside_other_jobs() else now)


def must_yield(environment_id: str) -> bool:
    """Whether a job is on its second try. Nothing waits once it has begun to cut, or is overdue."""
    overtaken = Job.objects.filter(state=Job.State.RUNNING, was_overtaken=True)
    if not any(queue.subject_of(job).filter(environment=environment_id) for job in overtaken):
        return False
    deletions = waiting(environment_id)
    overdue = deletions.filter(created_at__lte=timezone.now() - LONGEST_YIELD)
    return not (overdue.exists() or under_way(deletions).exists())


def under_way(
    deletions: QuerySet[Deletion], subject_ids: list[str] | None = None
) -> QuerySet[Deletion]:
    """Those that have begun to rewrite these subjects, or any. After a restore, all are suspect."""
    subjects = {} if subject_ids is None else {"parts__subject_id__in": subject_ids}
    rewriting = deletions.filter(parts__turn__gt=0, **subjects).values("id")
    return deletions.filter(id__in=rewriting) | deletions.exclude(reapplies=[])


def _is_beside_other_jobs() -> bool:
    unfinished = Job.objects.filter(state__in=Job.UNFINISHED)
    return unfinished.exclude(subject_type=Deletion._meta.label).exists()


def _start(job_id: int | None, at: datetime | None) -> None:
    # One that an outage has paused keeps its pause.
    jobs = Job.objects.filter(pk=job_id or 0, state=Job.State.QUEUED, excused_attempts=0)
    jobs.update(not_before=at)
