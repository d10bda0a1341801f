"""Case runs' part in a deletion. A case may be a person, and so may a group of cases."""

from typing import Any

from django.dispatch import receiver

from foundation.entities.models import Deletion
from foundation.entities.services import add_part, entities_deleted
from suites.models import CaseRun


@receiver(entities_deleted)
def queue_rewrites(deletion: Deletion, **_: Any) -> None:
    runs = CaseRun.objects.filter(
        environment=deletion.environment, entity_type__in=["", *deletion.applies_to]
    )
    for run_id in runs.exclude(storage_key="", upload__storage_key="").values_list("id", flat=True):
        add_part(deletion, run_id, "suites.keeping.erase_from_run")
