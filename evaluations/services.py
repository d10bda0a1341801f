"""Registering models and requesting their evaluations."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from django.db import transaction
from django.utils import timezone

from comparators.models import Comparator, ScoreFile
from comparators.services import note_entity_type, register_score_file
from evaluations.declarations import MOST_CANDIDATES, NewEvaluation
from evaluations.erasure import require_no_rewrite
from evaluations.inputs import Inputs, has_scores_for
from evaluations.models import Evaluation, Model, Run, Verification
from evaluations.runtime import Workload, require_within_budget
from protocols.models import Protocol
from tessera_core.canonical import rfc3339
from tessera_core.datasets.models import Dataset, Label
from tessera_core.datasets.services import require_entity_type
from tessera_core.declarations import fields_of
from tessera_core.errors import FailedPrecondition, InvalidArgument
from tessera_core.jobs.failures import require_ready
from tessera_core.jobs.queue import enqueue, expire_overdue
from tessera_core.projects.access import Actor
from tessera_core.projects.archiving import bring_back, require_unpurged
from tessera_core.projects.models import Role

Launched = TypeVar("Launched", bound=Run)


@transaction.atomic
def register_model(actor: Actor, *, dataset_id: str | None = None, **fields: Any) -> Model:
    """With a dataset, its automatic evaluation follows its validation."""
    dataset = actor.get(Dataset.objects.all(), dataset_id) if dataset_id else None
    model = register_score_file(actor, Model, dataset=dataset, **fields)
    if dataset:
        require_unpurged(dataset)
        require_entity_type(model, dataset.entity_type)
    for label_id in model.column_mapping.get("scores", ()):
        require_scores_for(model, actor.get(Label.objects.all(), label_id))
    return model


@transaction.atomic
def request_evaluation(actor: Actor, **request: Any) -> Evaluation:
    """Starts an evaluation: a baseline if there is no model, an automatic one if no protocol.

    It takes what `gather_inputs` does. A repeat returns the same evaluation, and relaunches it
    only if it failed.
    """
    inputs = gather_inputs(actor, **request)
    evaluation, started = launch(
        actor, Evaluation, inputs, Workload.of(inputs), id=inputs.report_id
    )
    if started:
        # A promotion that waited on a failed run is over, until an admin asks again.
        Model.objects.filter(promotion=evaluation).update(promotion=None)
    return evaluation


def relaunch_evaluation(actor: Actor, report_id: str) -> Evaluation:
    """The same evaluation, or a new one if an erasure or an upgrade has changed its inputs."""
    failed = actor.get(Evaluation.objects.defer("report_json"), report_id)
    return request_evaluation(actor, **request_of_failed(failed))


def request_of_failed(run: Run) -> dict[str, Any]:
    """What `gather_inputs` takes to run it again."""
    if run.status != Run.Status.FAILED:
        raise FailedPrecondition(
            "not_failed",
            f"It is {run.status}, and only a failed {run._meta.verbose_name} runs again.",
        )
    return request_of(run)


def request_of(run: Run) -> dict[str, Any]:
    return {name: getattr(run, name) for name in fields_of(NewEvaluation)}


def gather_inputs(
    actor: Actor,
    *,
    protocol_id: str | None = None,
    model_id: str | None = None,
    dataset_id: str | None = None,
    comparator_ids: Sequence[str] | None = None,
    slots: Mapping[str, str] | None = None,
    candidate_ids: Sequence[str] = (),
    in_full: bool = False,
    seed: int = 0,
) -> Inputs:
    """The records that a request names, once they are seen to be fit to grade together."""
    actor.require(Role.ANALYST)
    protocol = actor.get(Protocol.objects.all(), protocol_id) if protocol_id else None
    model = actor.get(Model.objects.all(), model_id) if model_id else None
    dataset_id = dataset_id or (model.dataset_id if model else None)
    if dataset_id is None:
        raise InvalidArgument(
            "dataset_required", "Give a `dataset_id`: the model was registered without one."
        )
    bound = _bind_slots(protocol, slots or {}) if protocol else {}
    candidates = _candidates(actor, model, candidate_ids)
    inputs = Inputs(
        dataset=actor.get(Dataset.objects.all(), dataset_id),
        protocol=protocol,
        model=model,
        comparators=_select_comparators(actor, protocol, comparator_ids, bound) if protocol else [],
        seed=seed,
        slots=bound,
        candidates=candidates,
        in_full=in_full and bool(candidates),
    )
    if protocol:
        require_applicable(protocol, inputs.dataset)
    require_no_rewrite(inputs)
    _require_gradable(inputs)
    return inputs


@transaction.atomic
def request_verification(actor: Actor, report_id: str) -> Verification:
    actor.require(Role.ANALYST)
    held = Evaluation.objects.select_for_update(no_key=True)  # A purge then sees this request.
    evaluation = actor.get(held.defer("report_json"), report_id)
    if evaluation.status != Evaluation.Status.SUCCEEDED:
        raise FailedPrecondition(
            "no_report", f"This evaluation is {evaluation.status}, so it has no report to verify."
        )
    verification = Verification.objects.create(environment=actor.environment, evaluation=evaluation)
    enqueue(verification, "evaluations.verifying.verify")
    actor.audit("report.verified", evaluation.id)
    return verification


def _candidates(actor: Actor, model: Model | None, ids: Sequence[str]) -> list[Model]:
    """With the model, in one order whichever of them is asked about."""
    if ids and not model:
        raise InvalidArgument("invalid_value", "`candidate_ids` go with a `model_id`.")
    wanted = sorted({model.id, *ids}) if model else []
    if len(wanted) > MOST_CANDIDATES:
        message = f"At most {MOST_CANDIDATES} models are judged together."
        raise InvalidArgument("too_many_candidates", message)
    if len(wanted) < 2:
        return []
    models = Model.objects.select_related("upload")
    found = actor.visible(models).in_bulk(wanted)
    return [found.get(each) or actor.get(models, each) for each in wanted]


def _bind_slots(protocol: Protocol, slots: Mapping[str, str]) -> dict[str, str]:
    """In the protocol's order."""
    for name in slots:
        if name not in protocol.terms["comparator_slots"]:
            raise InvalidArgument(
                "slot_not_declared", f"The protocol has no slot {name!r}.", slot=name
            )
    taken = set(protocol.comparator_ids)
    for name in protocol.terms["comparator_slots"]:
        if name not in slots:
            raise InvalidArgument(
                "slot_not_bound",
                f"The protocol has the slot {name!r}. Give its comparator's id in `slots`.",
                slot=name,
            )
        if slots[name] in taken:
            raise InvalidArgument(
                "comparator_bound_twice",
                f"{slots[name]} is already an arm. The slot {name!r} needs another comparator.",
                slot=name,
            )
        taken.add(slots[name])
    return {name: slots[name] for name in protocol.terms["comparator_slots"]}


def _select_comparators(
    actor: Actor, protocol: Protocol, chosen: Sequence[str] | None, slots: Mapping[str, str]
) -> list[Comparator]:
    declared = [*protocol.comparator_ids, *slots.values()]
    chosen = declared if chosen is None else [*chosen, *slots.values()]
    for comparator_id in chosen:
        if comparator_id not in declared:
            raise InvalidArgument(
                "comparator_not_declared",
                f"The protocol does not declare {comparator_id}.",
                comparator_id=comparator_id,
            )
    if not (chosen or protocol.terms["reference_checks"]):
        raise InvalidArgument(
            "no_criteria", "With no comparator and no reference check there is nothing to measure."
        )
    return [actor.get(Comparator.objects.all(), each) for each in declared if each in chosen]


def require_applicable(protocol: Protocol, dataset: Dataset) -> None:
    if protocol.created_at >= dataset.created_at:
        raise FailedPrecondition(
            "protocol_after_data",
            "The protocol was declared after this dataset was built, so it could have been chosen "
            "to suit the data. Build a dataset now, and evaluate on that.",
            protocol_created_at=rfc3339(protocol.created_at),
            dataset_created_at=rfc3339(dataset.created_at),
        )
    for label_id in protocol.label_ids:
        if label_id not in dataset.label_ids:
            raise FailedPrecondition(
                "label_not_in_dataset",
                f"The dataset lacks the protocol's label {label_id}. Build one that has it.",
                label=label_id,
            )


def _require_gradable(inputs: Inputs) -> None:
    require_ready(inputs.dataset)
    for score_file in inputs.all_score_files:
        require_ready(score_file)
        require_entity_type(score_file, inputs.dataset.entity_type)
    for model in inputs.models:
        for file in inputs.target_files or inputs.dataset.target_files.all():
            require_scores_for(model, file.label)


def require_scores_for(model: ScoreFile, label: Label) -> None:
    if not has_scores_for(model, label):
        needed = "a column for each class" if label.task == Label.Task.MULTICLASS else "one column"
        raise InvalidArgument(
            "model_lacks_label",
            f"The {label.task} label {label.name!r} needs {needed} of the model's scores. "
            f"Map `scores` for {label.id}.",
            label=label.id,
        )


def fields_of_run(inputs: Inputs, workload: Workload) -> dict[str, Any]:
    now = timezone.now()
    return {
        "basis": inputs.basis,
        "protocol": inputs.protocol,
        "dataset": inputs.dataset,
        "model": inputs.model,
        "comparator_ids": inputs.comparator_ids,
        "slots": inputs.slots,
        "candidate_ids": inputs.candidate_ids,
        "in_full": inputs.in_full,
        "claim": inputs.claim,
        "seed": inputs.seed,
        "pins": inputs.pins,
        "estimated_seconds": workload.estimated_seconds,
        "created_at": now,
        "updated_at": now,
    }


def launch(
    actor: Actor, kind: type[Launched], inputs: Inputs, workload: Workload, *, id: str, **more: Any
) -> tuple[Launched, bool]:
    """The run with this id, and whether it was started just now: it was new, or had failed."""
    expire_overdue()
    run, created = kind._default_manager.select_for_update().get_or_create(
        id=id, environment=actor.environment, defaults=fields_of_run(inputs, workload) | more
    )
    bring_back(actor, run)
    if created:
        require_within_budget(workload)  # A refusal rolls the row back.
    elif run.status == Run.Status.FAILED:
        run.dataset = inputs.dataset  # It may be a fresh build of the same content.
        run.status = Run.Status.RUNNING
        run.failure = run.purged_at = None
        run.updated_at = timezone.now()
        run.save()
    else:
        return run, False
    for score_file in sorted(inputs.all_score_files, key=lambda each: each.id):
        note_entity_type(score_file, inputs.dataset.entity_type)
    run.target_files.set(inputs.target_files)
    enqueue(run, kind.handler)
    actor.audit(f"{kind._meta.model_name}.{'launched' if created else 'relaunched'}", run.id)
    return run, True
