"""A purge is previewed, then confirmed. Its job discards the files that the confirmation freed."""

import logging
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.core.files.storage import default_storage
from django.db import transaction
from django.dispatch import receiver
from django.utils import timezone

from tessera_core.entities.models import Deletion, Progress
from tessera_core.entities.services import lock_environment
from tessera_core.errors import FailedPrecondition, Refusal
from tessera_core.jobs.queue import enqueue
from tessera_core.jobs.relay import upkeep
from tessera_core.jobs.runner import Attempt
from tessera_core.projects import archiving
from tessera_core.projects.access import Actor
from tessera_core.projects.models import Environment, Role
from tessera_core.purges.models import Purge
from tessera_core.purges.planning import WHY, Plan
from tessera_core.remedies import Remedy
from tessera_core.uploads import storage
from tessera_core.uploads.references import forget_files, unreferenced

_REMEDIES = {
    "needed_by_report": Remedy(
        "reported_inputs",
        "Purge it all the same. The report stays, but can no longer be computed again.",
        {"include_reported": True},
    ),
    "no_files": Remedy(
        "purged_inputs", "Purge the archived records that it was made from.", {"with_inputs": True}
    ),
}
logger = logging.getLogger(__name__)

RETENTION_CHECK_SECONDS = 3600.0
RETENTION_RETRY_SECONDS = 60.0
_next_check = 0.0


def request_purge(
    actor: Actor,
    *,
    record_ids: Sequence[str] = (),
    archived_days: int | None = None,
    with_inputs: bool = False,
    include_reported: bool = False,
    validate_only: bool = False,
) -> Purge:
    """Of the named records, or of all that have been archived for so many days.

    Whatever is in use is left, and listed. If it was named, all but a preview is refused.
    """
    actor.require(Role.ADMIN)
    archiving.require_one_choice(record_ids, archived_days, "archived_days")
    named = archiving.require_records(actor, record_ids)
    purge = draft_purge(actor, named, archived_days, with_inputs, include_reported)
    with transaction.atomic():
        purge.save()
        if validate_only:
            return purge
        if named:
            _require_done_as_asked(purge)
        return confirm_purge(actor, purge.id)


def draft_purge(
    actor: Actor,
    named: Collection[str],
    archived_days: int | None,
    with_inputs: bool = False,
    include_reported: bool = False,
) -> Purge:
    """A preview that is not saved."""
    purge = Purge(
        environment=actor.environment,
        archived_days=archived_days,
        include_reported=include_reported,
    )
    plan = _plan(purge)
    if with_inputs:  # A named record then needs no file of its own.
        below = plan.lineage.below(named).keys() if named else plan.archived
        plan.choose(below, named=[each for each in named if plan.keys_of(each)])
    else:
        plan.choose(named or plan.archived, named=named)
    about = _descriptions([*plan.leaders, *plan.kept])
    purge.kept = [
        about[each]
        | {"reason": reason, "message": WHY[reason].format(by=by), "is_named": each in named}
        | ({"used_by": by} if by else {})
        for each, (reason, by) in plan.kept.items()
    ]
    purge.records, counted = [], set[str]()
    for leader in plan.leaders:
        keys = plan.keys_of(leader, plan.going)
        freed = {key for key in keys - counted if not plan.others_holding(key)}
        counted |= freed
        purge.records.append(
            about[leader]
            | {
                "part_ids": sorted(plan.going.intersection(plan.with_parts(leader)[1:])),
                "file_count": len(freed),
                "size_bytes": sum(map(_size, freed)),
                "shared_with": sorted({each for key in keys for each in plan.others_holding(key)}),
            }
        )
    purge.report_ids, purge.file_count = plan.report_ids, len(counted)
    purge.size_bytes = sum(each["size_bytes"] for each in purge.records)
    return purge


@transaction.atomic
def confirm_purge(actor: Actor, purge_id: str) -> Purge:
    """Purges exactly what the preview showed. Of a failed purge, it discards the files again."""
    actor.require(Role.ADMIN)
    # Deletions begin, and jobs publish, under this lock.
    lock_environment(actor.environment.id)
    purge = actor.get(Purge.objects.select_for_update(), purge_id)
    if purge.status in (Purge.Status.RUNNING, Purge.Status.COMPLETED):
        return purge
    if purge.status == Purge.Status.PREVIEW and purge.records:
        _free_files(actor, purge)
    purge.status, purge.failure, purge.updated_at = Purge.Status.RUNNING, None, timezone.now()
    purge.save()
    enqueue(purge, "tessera_core.purges.services.discard_files")
    return purge


def discard_files(purge: Purge, attempt: Attempt) -> None:
    """A job starts only after the commit that queued it, which is the one that freed its files."""
    storage.sweep(unreferenced(purge.keys))
    attempt.succeed(status=Purge.Status.COMPLETED, keys=[])


@receiver(upkeep)
def apply_retention(**_: Any) -> None:
    """Purges what has been archived for longer than the retention period, if one is set."""
    global _next_check
    if not settings.TESSERA_RETENTION_DAYS or time.monotonic() < _next_check:
        return
    _next_check = time.monotonic() + RETENTION_CHECK_SECONDS
    for environment in Environment.objects.order_by("id"):
        try:
            _purge_what_is_due(Actor("retention period", environment, Role.ADMIN))
        except Refusal as refusal:
            logger.warning("The retention period waits in %s. %s", environment.id, refusal.message)
            if refusal.reason != "file_missing":  # That one takes a person to mend.
                _next_check = time.monotonic() + RETENTION_RETRY_SECONDS


def _purge_what_is_due(actor: Actor) -> None:
    for failed in actor.visible(Purge.objects.filter(status=Purge.Status.FAILED)):
        confirm_purge(actor, failed.id)
    purge = draft_purge(actor, (), settings.TESSERA_RETENTION_DAYS)
    if purge.records:
        with transaction.atomic():
            purge.save()
            confirm_purge(actor, purge.id)


def _free_files(actor: Actor, purge: Purge) -> None:
    shown = {n for each in purge.records for n in (each["record_id"], *each["part_ids"])}
    for rows in archiving.rows_of([*shown, *purge.report_ids]):
        # Waits for any request that is just starting to use one.
        list(rows.select_for_update(no_key=True).only("id"))
    running = actor.visible(Deletion.objects.filter(status=Progress.RUNNING)).first()
    if running:
        raise FailedPrecondition(
            "deletion_running",
            f"The deletion {running.id} may be rewriting these files. Purge once it has completed.",
        )
    plan = _plan(purge)
    plan.choose(shown)
    if plan.going != shown or not set(plan.report_ids) <= set(purge.report_ids):
        raise FailedPrecondition(
            "preview_outdated",
            "Some of these records have been used, brought back or purged since the preview. "
            "Nothing was purged. Ask for another.",
        )
    stored = storage.keys_under(f"{purge.environment_id}/")
    if lost := storage.records_missing_a_file(purge.environment_id, stored) - shown:
        raise FailedPrecondition(
            "file_missing",
            f"The stored file of {min(lost)} is gone, so the database may be older than the "
            "store. Restore that file from a backup, or purge that record too.",
            id=min(lost),
        )
    # Listed now, since a purged case run can be read again, and then writes to the same folder.
    leftovers = (key for key in stored if not shown.isdisjoint(key.split("/")))
    purge.keys = sorted({*leftovers, *(key for each in plan.leaders for key in plan.keys_of(each))})
    forget_files(shown)
    now = timezone.now()
    for rows in archiving.rows_of([*shown, *plan.report_ids]):
        rows.update(purged_at=now)
    for each in purge.records:
        kind = plan.lineage.nodes[each["record_id"]].kind
        actor.audit(f"{kind._meta.model_name}.purged", each["record_id"])
    actor.audit("purge.confirmed", purge.id)


def _plan(purge: Purge) -> Plan:
    cutoff = None if purge.archived_days is None else archiving.days_ago(purge.archived_days)
    return Plan(purge.environment_id, cutoff=cutoff, include_reported=purge.include_reported)


def _require_done_as_asked(purge: Purge) -> None:
    """Each named record must go. Of their inputs some may stay, but not all."""
    if stuck := [each for each in purge.kept if each["is_named"] or not purge.records]:
        first, reasons = stuck[0], {each["reason"] for each in stuck}
        raise FailedPrecondition(
            first["reason"],
            f"The {first['kind']} {first['record_id']} cannot be purged. {first['message']}",
            remedies=[remedy for reason, remedy in _REMEDIES.items() if reason in reasons],
            **{name: first[name] for name in ("record_id", "used_by") if name in first},
        )


def _descriptions(record_ids: Collection[str]) -> dict[str, dict[str, Any]]:
    about = {}
    for rows in archiving.rows_of(record_ids):
        names = {field.name for field in rows.model._meta.fields} & {"name", "file_name"}
        for record_id, *name in rows.values_list("id", *names):
            kind = archiving.noun_of(rows.model)
            about[record_id] = {"record_id": record_id, "kind": kind, "name": "".join(name)}
    return about


def _size(key: str) -> int:
    with suppress(FileNotFoundError):
        return default_storage.size(key)
    return 0
