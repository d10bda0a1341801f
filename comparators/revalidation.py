"""Another try for a score file that failed: after a limit was raised, say, or a worker died."""

from django.db import transaction
from django.utils import timezone

from comparators.models import ScoreFile
from foundation.errors import FailedPrecondition
from foundation.jobs.queue import enqueue
from foundation.projects.access import Actor
from foundation.projects.models import Role


@transaction.atomic
def request_revalidation(actor: Actor, kind: type[ScoreFile], score_file_id: str) -> ScoreFile:
    """A ready file is left alone: evaluations may be reading it, and each read checks it anyway."""
    actor.require(Role.ANALYST)
    score_file = actor.get(kind._default_manager.select_for_update(), score_file_id)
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
