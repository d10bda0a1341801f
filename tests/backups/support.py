"""Deletions that a restore has forgotten."""

from django.db import transaction

from tessera_core.entities import ledger
from tessera_core.entities.models import Deletion
from tessera_core.entities.reapplying import reapply_deletions
from tests.erasure.world import settled


def forgotten_deletion(api, *ids, entity_type="customer"):
    """One that reached the ledger, and that a restore has taken out of the database."""
    with transaction.atomic():
        answer = api.create(f"entities/{entity_type}:batchDelete", {"entity_ids": list(ids)})
        ledger.record(Deletion.objects.get(id=answer["deletion_id"]))
        transaction.set_rollback(True)
    return answer["deletion_id"]


def reapplied(api, **options):
    return [settled(api, {"deletion_id": each.id}) for each in reapply_deletions(**options)]
