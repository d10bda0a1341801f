"""Score files' part in a deletion."""

from typing import Any

from django.dispatch import receiver

from comparators.models import ScoreFile
from foundation.entities.models import Deletion
from foundation.entities.services import add_upload, entities_deleted, upload_erased
from foundation.jobs.runner import Attempt
from foundation.uploads.models import Upload


@receiver(entities_deleted)
def queue_rewrites(deletion: Deletion, **_: Any) -> None:
    for score_file in ScoreFile.objects.filter(environment=deletion.environment):
        if score_file.known_entity_type in (None, *deletion.applies_to):
            add_upload(deletion, score_file.upload_id, score_file.reading)


@receiver(upload_erased)
def validate_again(upload: Upload, attempt: Attempt, **_: Any) -> None:
    from comparators.scores import revalidate  # Loads polars.

    revalidate(upload, attempt)
