"""Promoting a model, which only the gate G1 allows."""

from django.db import transaction

from evaluations.models import Evaluation, Model
from evaluations.report.schema import decode_report
from evaluations.report.wording import gate_sentence
from evaluations.services import request_evaluation
from tessera_core.errors import FailedPrecondition
from tessera_core.projects.access import Actor
from tessera_core.projects.archiving import require_unpurged
from tessera_core.projects.models import Role

_MODEL_FAULTS = ["model_coverage_gap", "model_lacks_class", "point_in_time_violation"]


@transaction.atomic
def promote_model(actor: Actor, model_id: str, *, report_id: str | None = None) -> Model:
    """Promotes on the named report, or else the latest.

    With no report yet it starts the automatic evaluation, and the promotion waits on that.
    """
    actor.require(Role.ADMIN)
    model = actor.get(Model.objects.select_for_update(), model_id)
    require_unpurged(model)
    if report_id:
        evaluation = actor.get(Evaluation.objects.all(), report_id)
        if evaluation.model_id != model.id:
            raise _gate_not_passed(evaluation, "That report is not about this model.")
        _require_passed(evaluation)
    elif model.promoted:
        return model
    elif latest := model.reports().order_by("-updated_at").first():
        evaluation = latest
        _require_passed(evaluation)
        if failed := model.reports().filter(gate=Evaluation.Gate.FAILED).first():
            message = (
                f"G1 passed in {evaluation.id}, but failed in {failed.id}. To promote it all "
                "the same, promote it on the report that passed, by its page or its `report_id`."
            )
            raise _gate_not_passed(failed, message)
    elif unfit := model.evaluations.filter(failure__reason__in=_MODEL_FAULTS).first():
        raise _gate_not_passed(
            unfit, f"The model could not be graded. {(unfit.failure or {})['message']}"
        )
    elif model.dataset_id:
        evaluation = request_evaluation(actor, model_id=model.id)
        model.refresh_from_db(fields=["promotion"])
    else:
        raise FailedPrecondition(
            "gate_not_passed",
            "This model has no report, and no dataset to be evaluated on. Post a `dataset_id` to "
            "its `signals-evaluations`, then promote it.",
        )
    if model.promotion_id != evaluation.id:
        model.promotion = evaluation
        model.save(update_fields=["promotion"])
        actor.audit("model.promoted" if model.promoted else "model.promotion_requested", model.id)
    return model


def _require_passed(evaluation: Evaluation) -> None:
    if evaluation.gate == Evaluation.Gate.PASSED:
        return
    if evaluation.status != Evaluation.Status.SUCCEEDED:
        raise _gate_not_passed(evaluation, f"That evaluation is {evaluation.status}.")
    why = gate_sentence(decode_report(evaluation.basis, evaluation.report_json))
    raise _gate_not_passed(evaluation, f"{why} Only a report whose G1 passed allows promotion.")


def _gate_not_passed(evaluation: Evaluation, message: str) -> FailedPrecondition:
    return FailedPrecondition("gate_not_passed", message, report_id=evaluation.id)
