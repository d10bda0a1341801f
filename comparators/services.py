from typing import Any, TypeVar

from django.db import transaction
from django.utils import timezone

from comparators.declarations import LAST_TARGET
from comparators.models import Comparator, ScoreFile
from tessera_core.datasets.definitions import require_distinct_columns
from tessera_core.errors import FailedPrecondition, InvalidArgument
from tessera_core.jobs.queue import enqueue
from tessera_core.projects.access import Actor
from tessera_core.projects.archiving import require_unpurged
from tessera_core.projects.models import Role
from tessera_core.tables.columns import column_key
from tessera_core.uploads.models import Upload
from tessera_core.uploads.services import claim

Kind = TypeVar("Kind", bound=ScoreFile)

# These say when one file's rows were made, which is no truth about the next file.
_DATING_OPTIONS = ("as_of_value", "as_of_until", "as_of_grace_hours", "observed_at_value")


def lasting_options(options: dict[str, Any]) -> dict[str, Any]:
    """Those that also hold for a newer file of the same kind."""
    return {
        name: value
        for name, value in options.items()
        if name not in _DATING_OPTIONS or value == LAST_TARGET
    }


def register_comparator(actor: Actor, **fields: Any) -> Comparator:
    return register_score_file(actor, Comparator, **fields)


@transaction.atomic
def register_score_file(actor: Actor, kind: type[Kind], *, upload_id: str, **fields: Any) -> Kind:
    """Claims the upload and queues its validation."""
    actor.require(Role.ANALYST)
    score_file = kind(environment=actor.environment, **fields)
    score_file.options = score_file.options or {}
    if ("as_of" in score_file.column_mapping) == ("as_of_value" in score_file.options):
        raise InvalidArgument(
            "as_of_required",
            "Say when the scores were computed, in one way: map the `as_of` column, or give the "
            "option `as_of_value` for a file that has none.",
        )
    scores = {column_key(column) for column in score_file.score_columns}
    require_distinct_columns(
        [*score_file.key_columns, *scores], which="The id, the time and the score"
    )
    score_file.upload = claim(actor, upload_id, claimant=Upload.Claimant.COMPARATOR)
    score_file.save()
    enqueue(score_file, kind.validation_handler)
    actor.audit(f"{kind._meta.model_name}.registered", score_file.id)
    return score_file


def note_entity_type(score_file: ScoreFile, entity_type: str) -> None:
    """Call it in a transaction, when the file is about to be graded on that type."""
    if entity_type in score_file.graded_entity_types:  # None is ever taken away.
        return
    locked = ScoreFile.objects.select_for_update().get(id=score_file.id)
    if entity_type not in locked.graded_entity_types:
        locked.graded_entity_types.append(entity_type)
        locked.save(update_fields=["graded_entity_types"])


@transaction.atomic
def request_revalidation(actor: Actor, kind: type[ScoreFile], score_file_id: str) -> ScoreFile:
    """A ready file is left alone: evaluations may be reading it, and each read checks it anyway."""
    actor.require(Role.ANALYST)
    score_file = actor.get(kind._default_manager.select_for_update(), score_file_id)
    require_unpurged(score_file)
    if score_file.status != ScoreFile.Status.FAILED:
        raise FailedPrecondition(
            "not_failed", f"It is {score_file.status}, and only a failed file is validated again."
        )
    score_file.status = ScoreFile.Status.PENDING
    score_file.failure = None
    score_file.updated_at = timezone.now()
    score_file.save()
    enqueue(score_file, kind.validation_handler)
    actor.audit(f"{kind._meta.model_name}.revalidated", score_file.id)
    return score_file
