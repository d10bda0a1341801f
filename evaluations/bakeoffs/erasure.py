"""The uploads that finished bake-offs copied, and left open so that they could serve again."""

from typing import Any

from django.db import transaction
from django.dispatch import receiver

from evaluations.bakeoffs.models import Bakeoff
from foundation.entities.models import Deletion, Part, Progress
from foundation.entities.services import add_part, entities_deleted
from foundation.entities.turns import in_its_turn
from foundation.jobs.runner import Attempt
from foundation.projects.access import Actor
from foundation.uploads.models import Upload
from foundation.uploads.services import abandon_upload


@receiver(entities_deleted)
def queue_purges(deletion: Deletion, **_: Any) -> None:
    bakeoffs = Bakeoff.objects.filter(
        environment=deletion.environment, request__entity_type__in=deletion.applies_to
    )
    used = Upload.objects.filter(status=Upload.Status.UPLOADED, bakeoffs__in=bakeoffs).exclude(
        storage_key=""
    )
    spare = used.exclude(bakeoffs__status=Bakeoff.Status.RUNNING)
    for upload_id in spare.values_list("id", flat=True).distinct():
        add_part(deletion, upload_id, "evaluations.bakeoffs.erasure.purge_if_it_holds")


@in_its_turn
def purge_if_it_holds(part: Part, ids: list[str], attempt: Attempt) -> None:
    from foundation.tables.cutting import cut_rows  # Loads polars.
    from foundation.uploads.reading import bytes_of, limits_of

    upload = Upload.objects.get(id=part.subject_id)
    holds = False
    if upload.is_open and upload.storage_key:
        found = cut_rows(
            bytes_of(upload),
            file_format=upload.format,
            id_columns=[],
            ids=ids,
            limits=limits_of(upload),
        )
        holds = found.needs_review
    with transaction.atomic():
        attempt.succeed(
            status=Progress.COMPLETED,
            outcome=Part.Outcome.PURGED if holds else Part.Outcome.UNTOUCHED,
        )
        if holds:
            abandon_upload(Actor.automatic(part.environment), upload.id)
