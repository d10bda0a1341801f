"""Champions: promoting a model, which retires the last one, and undoing that."""

from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.dispatch import receiver
from django.utils import timezone

from evaluations.models import Evaluation, Model, report_stored
from evaluations.report.schema import decode_report
from evaluations.report.wording import gate_sentence
from evaluations.services import request_evaluation
from tessera_core.datasets.models import Label
from tessera_core.declarations import UNKNOWN_TYPE
from tessera_core.entities.services import lock_environment
from tessera_core.errors import FailedPrecondition
from tessera_core.notifications.services import notify
from tessera_core.projects.access import Actor
from tessera_core.projects.archiving import require_unpurged
from tessera_core.projects.models import Role
from tessera_core.remedies import Remedy
from tessera_core.tables.columns import column_key
from tessera_flows.bakeoffs.models import MadeRecord
from tessera_flows.deliveries.models import Promotion

Status = Promotion.Status

_MODEL_FAULTS = ["model_coverage_gap", "model_lacks_class", "point_in_time_violation"]
_LONGEST_SUBJECT = 200


@transaction.atomic
def promote_model(
    actor: Actor, model_id: str, *, report_id: str | None = None, reason: str = ""
) -> Model:
    """Promotes on the named report, or else the latest.

    With no report yet it starts the automatic evaluation, and the promotion waits on that.
    """
    actor.require(Role.ADMIN)
    lock_environment(actor.environment.id)
    model = actor.get(Model.objects.select_for_update(), model_id)
    require_unpurged(model)
    if report_id:
        evaluation = actor.get(Evaluation.objects.all(), report_id)
        if evaluation.model_id != model.id:
            raise _gate_not_passed(evaluation, "That report is not about this model.")
    elif model.promoted:
        return model
    elif latest := model.reports().order_by("-updated_at").first():
        evaluation = latest
        failed = model.reports().filter(gate=Evaluation.Gate.FAILED).first()
        if failed and evaluation.allows_promotion:
            message = (
                f"{evaluation.id} allows it, but G1 failed in {failed.id}. To promote it all the "
                "same, promote it on the report that allows it, by its page or its `report_id`."
            )
            raise _gate_not_passed(failed, message)
    else:
        evaluation = _first_evaluation(actor, model)
        if evaluation.status == Evaluation.Status.RUNNING:
            if model.promotion_id != evaluation.id:
                model.promotion = evaluation
                model.save(update_fields=["promotion"])
                actor.audit("model.promotion_requested", model.id)
            return model
    _require_allowed(evaluation)
    if (lost := failed_verdict(evaluation, is_named=bool(report_id))) and not reason.strip():
        raise FailedPrecondition(
            "reason_required",
            f"The verdict of {lost.id} on this model is “{lost.title}”. To promote it all the "
            "same, give a `reason`, which is audited.",
            remedies=[Remedy("reason", "Say why", {"reason": "It costs less to run"}, True)],
            report_id=lost.id,
            field="reason",
        )
    _crown(actor, evaluation, reason.strip())
    return model


@transaction.atomic
def roll_back(actor: Actor, promotion_id: str) -> Promotion:
    """Brings back the champion that it replaced, if there was one."""
    promotion = _end(actor, promotion_id, Status.ROLLED_BACK)
    if earlier := promotion.previous:
        require_unpurged(earlier.model)
        Promotion.objects.create(
            environment=actor.environment,
            label=earlier.label,
            model=earlier.model,
            evaluation=earlier.evaluation,
            promoted_by=actor.name,
            reason=earlier.reason,
            previous=earlier.previous,
            is_restored=True,
        )
        Model.objects.filter(id=earlier.model_id).update(promotion=earlier.evaluation)
    successor = f"{earlier.model.name} is its champion again" if earlier else "it has none now"
    _tell(promotion, f"was rolled back as the champion of {promotion.label.name}, and {successor}")
    return promotion


@transaction.atomic
def retire(actor: Actor, promotion_id: str) -> Promotion:
    """Leaves the label with no champion."""
    promotion = _end(actor, promotion_id, Status.RETIRED)
    _tell(promotion, f"was retired as the champion of {promotion.label.name}, which has none now")
    return promotion


def labels_like(label: Label) -> list[str]:
    """Its id, with those that stand for it. Bake-offs make a label anew for each export."""
    made = MadeRecord.objects.filter(environment=label.environment_id).values("record_id")
    alike = Label.objects.filter(id__in=made, entity_type=label.entity_type, task=label.task)
    subjects = {each.id: _subject(each) for each in alike.select_related("source")}
    if label.id not in subjects:
        return [label.id]
    return [key for key, subject in subjects.items() if subject == subjects[label.id]]


def _subject(label: Label) -> tuple[str, str]:
    """Many a table calls its outcome `target`. With no entity type, its ids tell them apart."""
    ids = label.definition.get("entity_id_column") or label.source.column_mapping["entity_id"]
    return column_key(label.name), column_key(ids) if label.entity_type == UNKNOWN_TYPE else ""


def champions() -> QuerySet[Promotion]:
    return Promotion.objects.filter(status=Status.CHAMPION)


def failed_verdict(evaluation: Evaluation, *, is_named: bool = True) -> Evaluation | None:
    """Only naming a report that passed puts the model's other verdicts aside."""
    if evaluation.overall == "fail":
        return evaluation
    if evaluation.overall == "pass" and is_named:
        return None
    others = Evaluation.objects.filter(model=evaluation.model_id, overall="fail")
    return others.defer("report_json").first()


@receiver(report_stored)
def promote_if_it_waited(evaluation: Evaluation, **_: Any) -> None:
    if Model.objects.filter(promotion=evaluation).exists():
        evaluation.refresh_from_db()
        if evaluation.allows_promotion and not failed_verdict(evaluation):
            _crown(Actor.automatic(evaluation.environment), evaluation, "")


def _crown(actor: Actor, evaluation: Evaluation, reason: str) -> None:
    model, protocol = evaluation.model, evaluation.protocol
    assert model
    Model.objects.filter(id=model.id).update(promotion=evaluation)
    for file in evaluation.target_files.select_related("label").order_by("label_id"):
        if protocol and file.label_id not in protocol.terms["gating_labels"]:
            continue
        reigning = champions().filter(label__in=labels_like(file.label))
        previous = reigning.order_by("created_at").last()
        if previous and previous.evaluation_id == evaluation.id:
            continue
        reigning.update(status=Status.REPLACED, ended_at=timezone.now())
        promotion = Promotion.objects.create(
            environment=actor.environment,
            label=file.label,
            model=model,
            evaluation=evaluation,
            promoted_by=actor.name,
            reason=reason,
            previous=previous,
        )
        actor.audit("model.promoted", model.id)
        if reason:
            actor.audit("model.promoted_for_a_reason", f"{model.id}: {reason}"[:_LONGEST_SUBJECT])
        ousted = f", in place of {previous.model.name}" if previous else ""
        _tell(promotion, f"is the champion of {file.label.name}{ousted}")


def _end(actor: Actor, promotion_id: str, status: Promotion.Status) -> Promotion:
    actor.require(Role.ADMIN)
    lock_environment(actor.environment.id)
    promotion = actor.get(Promotion.objects.all(), promotion_id)
    if promotion.status != Status.CHAMPION:
        raise FailedPrecondition(
            "not_the_champion",
            f"That promotion of {promotion.model.name} has ended already. Name the champion's.",
        )
    promotion.status, promotion.ended_at = status, timezone.now()
    promotion.save()
    actor.audit(f"model.{status}", promotion.model_id)
    return promotion


def _tell(promotion: Promotion, news: str) -> None:
    notify(
        promotion.environment,
        "promotion",
        promotion.model_id,
        f"{promotion.model.name} {news}.",
        promotion_id=promotion.id,
        label_id=promotion.label_id,
        report_id=promotion.evaluation_id,
        status=promotion.status,
    )


def _first_evaluation(actor: Actor, model: Model) -> Evaluation:
    if unfit := model.evaluations.filter(failure__reason__in=_MODEL_FAULTS).first():
        raise _gate_not_passed(
            unfit, f"The model could not be graded. {(unfit.failure or {})['message']}"
        )
    if not model.dataset_id:
        raise FailedPrecondition(
            "gate_not_passed", "This model has no report yet. Evaluate it, then promote it."
        )
    evaluation = request_evaluation(actor, model_id=model.id)
    model.refresh_from_db(fields=["promotion"])
    return evaluation


def _require_allowed(evaluation: Evaluation) -> None:
    if evaluation.allows_promotion:
        return
    if evaluation.status != Evaluation.Status.SUCCEEDED:
        raise _gate_not_passed(evaluation, f"That evaluation is {evaluation.status}.")
    why = gate_sentence(decode_report(evaluation.basis, evaluation.report_json))
    rule = "Promotion needs G1 to pass or, where it was not evaluated, a verdict that passes."
    raise _gate_not_passed(evaluation, f"{why} {rule}")


def _gate_not_passed(evaluation: Evaluation, message: str) -> FailedPrecondition:
    return FailedPrecondition("gate_not_passed", message, report_id=evaluation.id)
