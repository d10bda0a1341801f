"""When a notification gets its next attempt.

It waits in its own row and not as a job, so no job's deadline ends it, however long no worker runs.
"""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet
from django.dispatch import receiver
from django.utils import timezone

from tessera_core.jobs import queue, runner
from tessera_core.jobs.models import Job
from tessera_core.jobs.relay import ready_workers, upkeep
from tessera_core.notifications.models import Notification

# From the start of each attempt to that of the next: nine attempts in about a day.
PAUSES = [timedelta(minutes=each) for each in (0.5, 2, 10, 30, 120, 240, 480, 600)]
_UNDER_WAY = Q(job__state__in=Job.UNFINISHED)


@receiver(upkeep)
def start_due(**_: Any) -> None:
    """One at a time to an address, and on half of the threads, so silent ones starve nothing."""
    busy = Notification.objects.filter(_UNDER_WAY)
    due = Notification.objects.filter(next_attempt_at__lte=timezone.now())
    ready = due.exclude(webhook__in=busy.values("webhook")).order_by("attempts", "created_at", "id")
    while (first := ready.first()) and busy.count() < max(1, settings.TESSERA_WORKER_THREADS // 2):
        start_attempt(first)


@transaction.atomic
def start_attempt(notification: Notification, *, is_last: bool = False) -> None:
    """Does nothing if another process has started one, or cancelled it, since it was read."""
    now, made = timezone.now(), notification.attempts
    as_read = Notification.objects.filter(id=notification.id, attempts=made)
    if as_read.exclude(next_attempt_at=None).update(
        status=Notification.Status.PENDING,
        failure=None,
        http_status=None,
        attempts=made + 1,
        next_attempt_at=None if is_last or made >= len(PAUSES) else now + PAUSES[made],
        updated_at=now,
    ):
        queue.enqueue(notification, "tessera_core.notifications.running.send")


def send_due_here() -> None:
    """Tries each once, for a process that has no worker beside it."""
    waiting = Q(next_attempt_at__lte=timezone.now()) | Q(status=Notification.Status.PENDING)
    due = Notification.objects.filter(waiting).select_related("job").order_by("created_at", "id")
    ids = list(due.values_list("id", flat=True))
    if not ids or ready_workers():
        return
    from tessera_core.notifications.network import NO_ANSWER

    queue.recover_abandoned()
    queue.expire_overdue()
    silent: list[str] = []  # Each of their other notifications would cost another timeout.
    for each in ids:
        if notification := due.filter(id=each).exclude(webhook__in=silent).first():
            if notification.progress is None:
                start_attempt(notification)
            runner.run(notification.job_id or 0)
            if Notification.objects.filter(id=each, failure__reason=NO_ANSWER).exists():
                silent.append(notification.webhook_id)


def cancel(notifications: QuerySet[Notification]) -> None:
    """Those of them that are still to be sent."""
    unsent = Q(next_attempt_at__isnull=False) | Q(status=Notification.Status.PENDING)
    notifications.filter(unsent).update(
        status=Notification.Status.CANCELLED, next_attempt_at=None, updated_at=timezone.now()
    )


def cancel_stale() -> None:
    """After a restore. The installation that was backed up has sent these, or given them up."""
    cancel(Notification.objects.filter(created_at__lt=timezone.now() - sum(PAUSES, timedelta())))
