from datetime import datetime
from typing import IO

from django.db import transaction

from comparators.models import ScoreFile
from comparators.services import lasting_options, register_score_file
from evaluations.models import Evaluation, Model
from protocols.models import Protocol
from tessera_core.datasets.models import Label
from tessera_core.declarations import ReadingOptions
from tessera_core.entities.services import require_erased
from tessera_core.errors import FailedPrecondition, InvalidArgument
from tessera_core.jobs.failures import require_ready
from tessera_core.jobs.queue import enqueue
from tessera_core.projects.access import Actor
from tessera_core.projects.models import Role
from tessera_core.uploads.storage import StoredFile
from tessera_flows.deliveries.models import Delivery, FreshScores


@transaction.atomic
def request_delivery(
    actor: Actor,
    *,
    model_id: str,
    protocol_id: str,
    as_of: str,
    upload_id: str | None = None,
    options: ReadingOptions | None = None,
    label_id: str | None = None,
    of_class: str = "",
) -> Delivery:
    actor.require(Role.ANALYST)
    model = actor.get(Model.objects.all(), model_id)
    protocol = actor.get(Protocol.objects.all(), protocol_id)
    if not model.promoted:
        raise FailedPrecondition(
            "model_not_promoted", "Only a promoted model is delivered. Promote it first."
        )
    if not model.reports().filter(protocol=protocol).exists():
        raise FailedPrecondition(
            "model_not_graded_by_protocol",
            "A delivery has the bands that were measured. Evaluate the model under this protocol.",
        )
    if options and not upload_id:
        raise InvalidArgument(
            "options_without_file", "These options are for fresh scores. Give some, or no options."
        )
    label = _ranked_label(model, protocol, label_id, of_class)
    passed = model.reports().filter(gate=Evaluation.Gate.PASSED, target_files__label=label)
    if not any(
        gating is None or label.id in gating
        for gating in passed.values_list("protocol__declared_terms__gating_labels", flat=True)
    ):
        raise FailedPrecondition(
            "gate_not_passed",
            f"The model was promoted on other labels: it has not passed G1 on {label.name!r}.",
            label=label.id,
        )
    delivery = Delivery.objects.create(
        environment=actor.environment,
        model=model,
        protocol=protocol,
        label=label,
        of_class=of_class,
        as_of=datetime.fromisoformat(as_of),
        scores=_fresh_scores(actor, model, upload_id, as_of, options or {}) if upload_id else model,
    )
    enqueue(delivery, "tessera_flows.deliveries.ranking.deliver")
    actor.audit("delivery.created", delivery.id)
    return delivery


def download_delivery(actor: Actor, delivery_id: str, *, format: str) -> IO[bytes]:
    delivery = actor.get(Delivery.objects.all(), delivery_id)
    require_ready(delivery)
    require_erased("delivery", delivery)
    from tessera_core.uploads.frames import download_of, frame_parts  # Loads polars.

    stored = StoredFile(delivery.storage_key, delivery.file_fingerprint)
    file = download_of(frame_parts(stored, owner_id=delivery.id), file_format=format)
    actor.audit("delivery.downloaded", delivery.id)
    return file


def _ranked_label(model: Model, protocol: Protocol, label_id: str | None, of_class: str) -> Label:
    rankable = Label.objects.filter(id__in=protocol.label_ids).exclude(task=Label.Task.REGRESSION)
    labels = list(rankable.filter(id=label_id) if label_id else rankable)
    if len(labels) != 1:
        choices = ", ".join(rankable.values_list("id", flat=True)) or "it has none"
        raise InvalidArgument(
            "label_required",
            f"Give as `label` one of the protocol's binary or multiclass labels: {choices}.",
        )
    columns = model.columns_for(labels[0].id)
    classes = list(columns) if isinstance(columns, dict) else []
    if of_class not in (classes or [""]):
        remedy = f"Give as `class` one of: {', '.join(classes)}." if classes else "Give no `class`."
        raise InvalidArgument("class_required", remedy)
    return labels[0]


def _fresh_scores(
    actor: Actor, model: Model, upload_id: str, as_of: str, given: ReadingOptions
) -> ScoreFile:
    options = lasting_options(model.options)
    if "as_of" not in model.column_mapping:
        options["as_of_value"] = as_of
    return register_score_file(
        actor,
        FreshScores,
        name=model.name,
        upload_id=upload_id,
        column_mapping=model.column_mapping,
        options={**options, **given},
        entity_type=model.known_entity_type or "",
    )
