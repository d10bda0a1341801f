"""Applies again the deletions that the ledger has and the database has not seen through."""

import logging
import time
from collections import defaultdict
from typing import Any

from django.db import transaction
from django.dispatch import receiver

from tessera_core.entities import crypto, ledger
from tessera_core.entities.models import Deletion, Progress
from tessera_core.entities.services import begin_deletion, lock_environment
from tessera_core.errors import Refusal
from tessera_core.jobs.relay import upkeep
from tessera_core.projects.access import Actor
from tessera_core.projects.models import Environment

logger = logging.getLogger(__name__)

CHECK_SECONDS = 600.0
_next_check = 0.0


def reapply_deletions(*, even_if_tried: bool = False) -> list[Deletion]:
    """Starts one deletion for each environment and scope, so each file is read seldom.

    A deletion that failed is owed too. Unless `even_if_tried`, each is applied again only once.
    """
    # A full disk or an outage can fail one before it has reached the ledger.
    for deletion in Deletion.objects.filter(status=Progress.FAILED).exclude(encrypted_ids=""):
        ledger.record(deletion)
    recorded: dict[str, set[str]] = defaultdict(set)
    for environment_id, deletion_id in ledger.listed():
        recorded[environment_id].add(deletion_id)
    started = []
    # An environment that was made after the backup is gone, with everything in it.
    for environment in Environment.objects.filter(id__in=recorded).order_by("id"):
        if recorded[environment.id] - _settled(environment, even_if_tried):
            started += _reapply(environment, recorded[environment.id], even_if_tried)
    return started


@receiver(upkeep)
def catch_up(**_: Any) -> None:
    """As each worker starts, and now and then: the database may have been restored by any tool."""
    global _next_check
    if time.monotonic() < _next_check:
        return
    try:
        for deletion in reapply_deletions():
            logger.warning("%s applies again what the deletion ledger holds.", deletion.id)
    except Refusal as refusal:
        logger.error("Deleted entities may be back. %s", refusal.message)
    _next_check = time.monotonic() + CHECK_SECONDS


def _settled(environment: Environment, even_if_tried: bool) -> set[str]:
    settled = set()
    known = Deletion.objects.filter(environment=environment)
    for deletion_id, status, reapplies in known.values_list("id", "status", "reapplies"):
        if status != Progress.FAILED:
            settled.add(deletion_id)
        if status != Progress.FAILED or not even_if_tried:
            settled.update(reapplies)
    return settled


@transaction.atomic
def _reapply(environment: Environment, recorded: set[str], even_if_tried: bool) -> list[Deletion]:
    # Workers that start together take turns here, and only the first finds anything owed.
    lock_environment(environment.id)
    by_scope = defaultdict(list)
    for deletion_id in sorted(recorded - _settled(environment, even_if_tried)):
        entry = ledger.read(environment.id, deletion_id)
        by_scope[entry.entity_type, entry.include_untyped].append(entry)
    started = []
    for (entity_type, include_untyped), entries in by_scope.items():
        digests = {digest for entry in entries for digest in entry.digests}
        deletion = Deletion(
            environment=environment,
            entity_type=entity_type,
            include_untyped=include_untyped,
            entity_count=len(digests),
            encrypted_ids=crypto.encrypt([]),
            likenesses=sorted({digest for entry in entries for digest in entry.likenesses}),
            reapplies=[entry.deletion_id for entry in entries],
        )
        begin_deletion(deletion, digests)
        Actor.automatic(environment).audit("entities.deleted_again", deletion.id)
        started.append(deletion)
    return started
