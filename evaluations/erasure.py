"""This app's parts in a deletion, and what a deletion means for an evaluation."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from django.db import transaction
from django.dispatch import receiver

from evaluations.inputs import Inputs
from evaluations.models import Artifact, Model, Run, Verification
from protocols.criteria import MODEL_ARM
from tessera_core.datasets.erasure import id_kind
from tessera_core.datasets.models import Dataset, Label
from tessera_core.entities import holders, services
from tessera_core.entities.holders import Erased, Holder, Order, find_holders, inputs_of
from tessera_core.entities.models import Change, Part
from tessera_core.entities.scope import IdKind, Reach, Scope
from tessera_core.jobs.failures import JobFailure
from tessera_core.uploads import storage


@receiver(find_holders)
def derived_records(environment_id: str, **_: Any) -> Iterator[Holder]:
    from evaluations.report.deletions import ReportsHolder  # Loads polars.

    if (artifacts := _Artifacts(environment_id)).stored.exists():
        yield artifacts
    labels = Label.objects.filter(environment=environment_id)
    if any(each.slice_columns or each.task == Label.Task.MULTICLASS for each in labels):
        yield ReportsHolder(environment_id)


class _Artifacts(Holder):
    """A fitted check holds no rows, but may hold an id as a category. Then it goes whole."""

    kinds = (IdKind(None, ()),)

    def __init__(self, environment_id: str) -> None:
        super().__init__("artifacts")
        of_environment = Artifact.objects.filter(evaluation__environment=environment_id)
        self.stored = of_environment.exclude(storage_key="")

    def inspect(self, ids: list[str], scope: Scope) -> Erased:
        return self._without(self._holding(ids, scope))

    def erase(self, order: Order) -> None:
        holding = self._holding(order.ids, order.scope)
        with transaction.atomic():
            order.record(self._without(holding))
            Artifact.objects.filter(pk__in=holding).delete()

    def _without(self, holding: list[int]) -> Erased:
        return Erased(Part.Outcome.REWRITTEN, len(holding)) if holding else Erased()

    def _holding(self, ids: list[str], scope: Scope) -> list[int]:
        from tessera_core.entities.matching import Wanted  # These load polars.
        from tessera_core.entities.spelling import as_series, canonical

        holding, wanted = [], Wanted(scope, ids)
        for dataset in Dataset.objects.filter(id__in=self.stored.values("evaluation__dataset")):
            reach = scope.reach(id_kind(dataset))
            if reach == Reach.NONE or not (named := set(wanted.within(reach))):
                continue
            for artifact in self.stored.filter(evaluation__dataset=dataset):
                stored = storage.StoredFile(artifact.storage_key, artifact.fingerprint)
                fitted = json.loads(storage.read_verified(stored, owner_id=artifact.evaluation_id))
                if not named.isdisjoint(canonical(as_series(set(_texts(fitted))))):
                    holding.append(artifact.pk)
        return holding


@inputs_of.register
def _of_run(run: Run) -> holders.JobInputs:
    return holders.JobInputs([each[-1] for each in _records(Inputs.of(run))], is_pinned=True)


@inputs_of.register
def _of_verification(verification: Verification) -> holders.JobInputs:
    return _of_run(verification.evaluation)


@inputs_of.register
def _of_model(model: Model) -> holders.JobInputs:
    return holders.JobInputs([model.upload_id, *filter(None, [model.dataset_id])])


def require_no_rewrite(inputs: Inputs) -> None:
    first_of_each = {record[-1]: record for record in reversed(_records(inputs))}
    for noun, record_id, _, subject_id in reversed(first_of_each.values()):
        services.require_no_rewrite(noun, record_id, subject_id=subject_id)


def inputs_as_requested(run: Run, id_of: Callable[[Inputs], str]) -> Inputs:
    """Fails a run whose inputs are no longer those that its id was derived from."""
    inputs, kind = Inputs.of(run), run._meta.verbose_name
    if erased := erased_input(run, inputs):
        noun, record_id = erased
        raise JobFailure(
            f"{noun}_rewritten_by_erasure",
            f"A deletion rewrote the {noun} {record_id} after this {kind} was requested. "
            "Request it again, to grade what remains under a new report id.",
            details={f"{noun}_id": record_id},
        )
    if requested := inputs.as_requested(run, id_of):
        return requested
    raise JobFailure(
        "inputs_changed", f"An input changed after this {kind} was requested. Request it again."
    )


def erased_input(run: Run, inputs: Inputs) -> tuple[str, str] | None:
    """The kind and id of the first input that an erasure has changed since it was pinned."""
    records = _records(inputs)
    changes = Change.objects.filter(subject_id__in={record[-1] for record in records})
    changed = set(changes.values_list("subject_id", "before"))
    for noun, record_id, pin, subject_id in records:
        if (subject_id, run.pins[pin]) in changed:
            return noun, record_id
    return None


def _records(inputs: Inputs) -> list[tuple[str, str, str, str]]:
    """Each input's kind, id and pin, and the id that it is erased under. Comparators are first."""
    return [
        *(("comparator", each.id, each.id, each.upload_id) for each in inputs.comparators),
        *([("model", inputs.model.id, MODEL_ARM, inputs.model.upload_id)] if inputs.model else []),
        *(("model", each.id, each.id, each.upload_id) for each in inputs.candidates),
        ("dataset", inputs.dataset.id, "dataset", inputs.dataset.id),
    ]


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(inner)
