"""Score files' part in a deletion."""

from typing import Any

from django.dispatch import receiver

from comparators.models import ScoreFile
from foundation.entities.models import Deletion
from foundation.entities.services import add_upload, entities_deleted


@receiver(entities_deleted)
def queue_rewrites(deletion: Deletion, **_: Any) -> None:
    for score_file in ScoreFile.objects.filter(environment=deletion.environment):
        if score_file.known_entity_type in (None, deletion.entity_type):
            add_upload(
                deletion,
                score_file.upload_id,
                score_file.reading,
                refresher="comparators.scores.revalidate",
            )
