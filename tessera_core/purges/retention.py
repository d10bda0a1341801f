"""Purges what has been archived for longer than the retention period, if one is set."""

import logging
import time
from typing import Any

from django.conf import settings
from django.db import transaction
from django.dispatch import receiver

from tessera_core.errors import Refusal
from tessera_core.jobs.relay import upkeep
from tessera_core.projects.access import Actor
from tessera_core.projects.models import Environment, Role
from tessera_core.purges.models import Purge
from tessera_core.purges.services import confirm_purge, draft_purge

logger = logging.getLogger(__name__)

CHECK_SECONDS = 3600.0
RETRY_SECONDS = 60.0
_next_check = 0.0


@receiver(upkeep)
def apply_retention(**_: Any) -> None:
    global _next_check
    if not settings.TESSERA_RETENTION_DAYS or time.monotonic() < _next_check:
        return
    _next_check = time.monotonic() + CHECK_SECONDS
    for environment in Environment.objects.order_by("id"):
        try:
            _purge_what_is_due(Actor("retention period", environment, Role.ADMIN))
        except Refusal as refusal:
            logger.warning("The retention period waits in %s. %s", environment.id, refusal.message)
            if refusal.reason != "file_missing":  # That one takes a person to mend.
                _next_check = time.monotonic() + RETRY_SECONDS


def _purge_what_is_due(actor: Actor) -> None:
    for failed in actor.visible(Purge.objects.filter(status=Purge.Status.FAILED)):
        confirm_purge(actor, failed.id)
    purge = draft_purge(actor, (), settings.TESSERA_RETENTION_DAYS)
    if purge.records:
        with transaction.atomic():
            purge.save()
            confirm_purge(actor, purge.id)
