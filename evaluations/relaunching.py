"""Asking again for an evaluation that failed, by its id."""

from evaluations.models import Evaluation
from evaluations.services import request_evaluation
from foundation.errors import FailedPrecondition
from foundation.projects.access import Actor


def relaunch_evaluation(actor: Actor, report_id: str) -> Evaluation:
    """The same evaluation, or a new one if an erasure or an upgrade has changed its inputs."""
    failed = actor.get(Evaluation.objects.defer("report_json"), report_id)
    if failed.status != Evaluation.Status.FAILED:
        raise FailedPrecondition(
            "not_failed", f"It is {failed.status}, and only a failed evaluation runs again."
        )
    return request_evaluation(
        actor,
        protocol_id=failed.protocol_id,
        model_id=failed.model_id,
        dataset_id=failed.dataset_id,
        comparator_ids=failed.comparator_ids,
        slots=failed.slots,
        seed=failed.seed,
    )
