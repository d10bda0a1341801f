from collections.abc import Sequence
from datetime import datetime
from typing import IO, Any, cast

from django.db import transaction
from django.utils import timezone

from comparators.models import ScoreFile
from evaluations.models import Evaluation, Model
from protocols.models import Protocol
from tessera_core.datasets.models import Label
from tessera_core.entities.services import require_erased
from tessera_core.errors import FailedPrecondition, InvalidArgument
from tessera_core.jobs.failures import require_ready
from tessera_core.jobs.queue import enqueue
from tessera_core.projects.access import Actor
from tessera_core.projects.archiving import require_unpurged
from tessera_core.projects.models import Role
from tessera_core.uploads.models import Upload
from tessera_core.uploads.services import claim
from tessera_core.uploads.storage import StoredFile
from tessera_flows.bakeoffs.declarations import IdFile
from tessera_flows.deliveries.declarations import FreshFile
from tessera_flows.deliveries.fresh import NewerFile, register_fresh_scores
from tessera_flows.deliveries.models import Delivery
from tessera_flows.deliveries.promotion import champions, labels_like

_HANDLER = "tessera_flows.deliveries.ranking.deliver"


@transaction.atomic
def request_delivery(
    actor: Actor,
    *,
    model_id: str,
    as_of: str,
    protocol_id: str | None = None,
    label_id: str | None = None,
    of_class: str = "",
    control: float | None = None,
    accepted: Sequence[str] = (),
    exclude: IdFile | None = None,
    **fresh: Any,
) -> Delivery:
    """`fresh` are the fields of a `FreshFile`, if the scores are not the model's own."""
    actor.require(Role.ANALYST)
    model = actor.get(Model.objects.all(), model_id)
    protocol = actor.get(Protocol.objects.all(), protocol_id) if protocol_id else None
    label, evaluation = _measured(model, protocol, label_id)
    require_class(model, label, of_class)
    scores: ScoreFile = model
    if "upload_id" in fresh:
        given = cast(FreshFile, fresh)
        scores = register_fresh_scores(actor, model, given, name="scores", as_of=as_of)
    elif any(fresh.values()):
        raise InvalidArgument(
            "options_without_file", "These options are for fresh scores. Give some, or no options."
        )
    elif label.numbers_rows:
        raise InvalidArgument(
            "scores_required", "The model was graded without ids. Give fresh scores that have them."
        )
    delivery = Delivery(
        environment=actor.environment,
        model=model,
        protocol=evaluation.protocol,
        evaluation=evaluation,
        label=label,
        of_class=of_class,
        as_of=datetime.fromisoformat(as_of),
        scores=scores,
        control=control or None,
        accepted=list(accepted),
    )
    if exclude:
        named = exclude.get("column_mapping", {}).get("entity_id")
        file = NewerFile(actor, exclude["upload_id"], "exclude")
        delivery.exclusions_column = named or file.id_column(scores.reading.name)
        delivery.exclusions = claim(actor, file.upload.id, claimant=Upload.Claimant.DATASET)
    delivery.save()
    enqueue(delivery, _HANDLER)
    actor.audit("delivery.created", delivery.id)
    if accepted:
        actor.audit("delivery.findings_accepted", delivery.id)
    return delivery


@transaction.atomic
def accept_findings(actor: Actor, delivery_id: str, names: Sequence[str]) -> Delivery:
    """Ranks a refused delivery again, from the files that it has."""
    actor.require(Role.ANALYST)
    delivery = actor.get(Delivery.objects.select_for_update(), delivery_id)
    require_unpurged(delivery)
    found = [each["name"] for each in delivery.findings] if delivery.failure else []
    if not (names and set(names) <= set(found)):
        raise InvalidArgument("invalid_value", "Choose among the findings that stopped this list.")
    _measured(delivery.model, delivery.protocol, delivery.label_id)  # It may have been retired.
    delivery.accepted += names
    delivery.status, delivery.failure = Delivery.Status.BUILDING, None
    delivery.save()
    enqueue(delivery, _HANDLER)
    actor.audit("delivery.findings_accepted", delivery.id)
    return delivery


@transaction.atomic
def withdraw_delivery(actor: Actor, delivery_id: str) -> Delivery:
    """Says that nobody was contacted from it, so that monitors leave it out."""
    actor.require(Role.ANALYST)
    delivery = actor.get(Delivery.objects.select_for_update(), delivery_id)
    if not delivery.withdrawn_at:
        delivery.withdrawn_at = delivery.updated_at = timezone.now()
        delivery.save(update_fields=["withdrawn_at", "updated_at"])
        actor.audit("delivery.withdrawn", delivery.id)
    return delivery


def download_delivery(actor: Actor, delivery_id: str, *, format: str) -> IO[bytes]:
    delivery = actor.get(Delivery.objects.all(), delivery_id)
    require_ready(delivery)
    if delivery.withdrawn_at:
        raise FailedPrecondition("delivery_withdrawn", "That list was withdrawn. Deliver another.")
    require_erased("delivery", delivery)
    from tessera_core.uploads.frames import download_of, frame_parts  # Loads polars.

    stored = StoredFile(delivery.storage_key, delivery.file_fingerprint)
    file = download_of(frame_parts(stored, owner_id=delivery.id), file_format=format)
    actor.audit("delivery.downloaded", delivery.id)
    return file


def require_class(model: Model, label: Label, of_class: str) -> None:
    columns = model.columns_for(label.id)
    classes = list(columns) if isinstance(columns, dict) else []
    if of_class not in (classes or [""]):
        remedy = f"Give as `class` one of: {', '.join(classes)}." if classes else "Give no `class`."
        raise InvalidArgument("class_required", remedy, field="class")


def only_label(labels: Sequence[Label], asked: str | None) -> Label:
    """`asked` is an id or a name."""
    found = [each for each in labels if asked in (None, each.id, each.name)]
    if len(found) != 1:
        choices = ", ".join(f"{each.name} ({each.id})" for each in labels)
        raise InvalidArgument(
            "label_required", f"Give as `label` one of: {choices}.", field="label"
        )
    return found[0]


def _measured(
    model: Model, protocol: Protocol | None, label_id: str | None
) -> tuple[Label, Evaluation]:
    """The label to rank, and the report that measured that list."""
    reigns = {each.label: each for each in champions().filter(model=model).order_by("label")}
    if not reigns:
        ended = "It was one, and has been retired. " if model.promotions.exists() else ""
        raise FailedPrecondition(
            "model_not_promoted", f"Only a champion is delivered. {ended}Promote it first."
        )
    if protocol is None:
        label = only_label(list(reigns), label_id)
        return label, reigns[label].evaluation
    reports = model.reports().filter(protocol=protocol).defer("report_json").order_by("updated_at")
    if not reports.exists():
        raise FailedPrecondition(
            "model_not_graded_by_protocol",
            "A delivery has the bands that were measured. Evaluate the model under this protocol.",
        )
    labels = list(Label.objects.filter(id__in=protocol.label_ids).order_by("id"))
    # An amount is ranked only when it is asked for, or is all that there is.
    usual = [] if label_id else [each for each in labels if each.task != Label.Task.REGRESSION]
    label = only_label(usual or labels, label_id)
    reign = champions().filter(model=model, label__in=labels_like(label)).first()
    if not reign:
        raise FailedPrecondition(
            "gate_not_passed",
            f"The model is the champion of other labels, and not of {label.name!r}. Promote it on "
            "a report about that one.",
            label=label.id,
        )
    return label, reports.filter(id=reign.evaluation_id).first() or reports.latest("updated_at")
