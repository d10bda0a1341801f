"""Score files' part in a deletion."""

from functools import partial
from typing import Any

from django.db.models import QuerySet
from django.dispatch import receiver

from comparators.models import ScoreFile
from tessera_core.entities.holders import JobInputs, Reader, find_readers, inputs_of, upload_erased
from tessera_core.jobs.runner import Attempt
from tessera_core.uploads.models import Upload


@receiver(find_readers)
def score_files(uploads: QuerySet[Upload], **_: Any) -> list[Reader]:
    return [
        Reader(each.upload_id, each.known_entity_type, each.reading, partial(_move, each))
        for each in ScoreFile.objects.filter(upload__in=uploads).order_by("id")
    ]


@receiver(upload_erased)
def validate_again(upload: Upload, attempt: Attempt, **_: Any) -> None:
    from comparators.scores import revalidate  # Loads polars.

    revalidate(upload, attempt)


@inputs_of.register
def _of_validation(score_file: ScoreFile) -> JobInputs:
    return JobInputs([score_file.upload_id])


def _move(score_file: ScoreFile, upload: Upload) -> None:
    ScoreFile.objects.filter(id=score_file.id).update(upload=upload)
