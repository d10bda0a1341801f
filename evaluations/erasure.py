"""This app's parts in a deletion, and what a deletion means for an evaluation."""

import json
from collections.abc import Iterator
from typing import Any

from django.db import transaction
from django.dispatch import receiver

from evaluations.inputs import Inputs
from evaluations.models import Artifact, Delivery, Run
from foundation.datasets.models import Label
from foundation.entities.models import Change, Deletion, Part, Progress
from foundation.entities.services import add_part, entities_deleted, require_erased
from foundation.entities.turns import in_its_turn
from foundation.jobs.failures import JobFailure
from foundation.jobs.runner import Attempt
from foundation.uploads import storage
from protocols.criteria import MODEL_ARM


@receiver(entities_deleted)
def queue_rewrites(deletion: Deletion, **_: Any) -> None:
    deliveries = Delivery.objects.filter(
        environment=deletion.environment, label__entity_type__in=deletion.applies_to
    )
    for delivery_id in deliveries.exclude(storage_key="").values_list("id", flat=True):
        add_part(deletion, delivery_id, "evaluations.deliveries.ranking.erase_from_delivery")
    if _artifacts(deletion).exists():
        add_part(deletion, "artifacts", "evaluations.erasure.erase_artifacts")
    labels = Label.objects.filter(environment=deletion.environment)
    if any(each.slice_columns or each.task == Label.Task.MULTICLASS for each in labels):
        add_part(deletion, "reports", "evaluations.report.cells.flag_reports")


@in_its_turn
def erase_artifacts(part: Part, ids: list[str], attempt: Attempt) -> None:
    """A fitted check holds no rows, but may hold an id as a category. It is never needed again."""
    holding = []
    for artifact in _artifacts(part.deletion):
        stored = storage.StoredFile(artifact.storage_key, artifact.fingerprint)
        fitted = json.loads(storage.read_verified(stored, owner_id=artifact.evaluation_id))
        if not set(ids).isdisjoint(_texts(fitted)):
            holding.append(artifact.pk)
    with transaction.atomic():
        outcome = Part.Outcome.REWRITTEN if holding else Part.Outcome.UNTOUCHED
        attempt.succeed(status=Progress.COMPLETED, outcome=outcome, rows_removed=len(holding))
        Artifact.objects.filter(pk__in=holding).delete()


def require_no_rewrite(inputs: Inputs) -> None:
    for noun, record_id, _, subject_id in _records(inputs):
        require_erased(noun, record_id, subject_id=subject_id)


def require_as_requested(run: Run, inputs: Inputs, *, current_id: str) -> None:
    """Fails a run whose inputs are no longer those that its id was derived from."""
    kind = run._meta.verbose_name
    if erased := erased_input(run, inputs):
        noun, record_id = erased
        raise JobFailure(
            f"{noun}_rewritten_by_erasure",
            f"A deletion rewrote the {noun} {record_id} after this {kind} was requested. "
            "Request it again, to grade what remains under a new report id.",
            details={f"{noun}_id": record_id},
        )
    if current_id != run.id:
        raise JobFailure(
            "inputs_changed",
            f"An input or the engine changed after this {kind} was requested. Request it again.",
        )


def erased_input(run: Run, inputs: Inputs) -> tuple[str, str] | None:
    """The kind and id of the first input that an erasure has changed since it was pinned."""
    for noun, record_id, pin, subject_id in _records(inputs):
        if Change.objects.filter(subject_id=subject_id, before=run.pins[pin]).exists():
            return noun, record_id
    return None


def _records(inputs: Inputs) -> list[tuple[str, str, str, str]]:
    """Each input's kind, id and pin, and the id that it is erased under. Comparators are first."""
    return [
        *(("comparator", each.id, each.id, each.upload_id) for each in inputs.comparators),
        *([("model", inputs.model.id, MODEL_ARM, inputs.model.upload_id)] if inputs.model else []),
        ("dataset", inputs.dataset.id, "dataset", inputs.dataset.id),
    ]


def _artifacts(deletion: Deletion) -> Any:
    return Artifact.objects.filter(
        evaluation__environment=deletion.environment,
        evaluation__dataset__entity_type__in=deletion.applies_to,
    )


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(inner)
