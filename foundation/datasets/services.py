from typing import Any, Protocol

from django.db import transaction
from django.utils import timezone

from foundation.datasets.models import Dataset, Label, Source
from foundation.errors import FailedPrecondition, InvalidArgument
from foundation.jobs.queue import enqueue
from foundation.projects.access import Actor
from foundation.projects.models import Role
from foundation.uploads import services as uploads
from foundation.uploads.models import Upload


@transaction.atomic
def create_source(
    actor: Actor,
    *,
    name: str,
    entity_type: str,
    kind: str,
    column_mapping: dict[str, str],
    options: dict[str, str] | None = None,
) -> Source:
    actor.require(Role.ANALYST)
    source = Source.objects.create(
        environment=actor.environment,
        name=name,
        entity_type=entity_type,
        kind=kind,
        column_mapping=column_mapping,
        options=options or {},
    )
    actor.audit("source.created", source.id)
    return source


def open_source_upload(actor: Actor, *, source_id: str, file_name: str, format: str) -> Upload:
    source = actor.get(Source.objects.all(), source_id)
    return uploads.open_upload(actor, file_name=file_name, format=format, source_id=source.id)


@transaction.atomic
def complete_upload(actor: Actor, upload_id: str, *, source_id: str | None = None) -> Upload:
    """Adds the upload's rows to its source. Completing it again changes nothing."""
    actor.require(Role.ANALYST)
    upload = uploads.lock(actor, upload_id)
    if source_id and upload.source_id not in ("", source_id):
        raise InvalidArgument(
            "source_mismatch", f"This upload belongs to the source {upload.source_id}."
        )
    if upload.job_id:
        return upload
    uploads.require_bytes(upload)
    source_id = upload.source_id or source_id
    if not source_id:
        raise FailedPrecondition(
            "upload_has_no_source",
            "Give the `source_id` to add this file to. A score file is not completed: "
            "register it as a comparator or a model.",
        )
    upload.source_id = actor.get(Source.objects.all(), source_id).id
    upload.status = Upload.Status.SYNCING
    upload.updated_at = timezone.now()
    upload.save()
    enqueue(upload, "foundation.datasets.syncing.sync")
    actor.audit("upload.completed", upload.id)
    return upload


@transaction.atomic
def define_label(
    actor: Actor,
    *,
    name: str,
    entity_type: str,
    task: str,
    definition: dict[str, str],
    maturation_days: int = 0,
    positive_value: str | float | bool | None = None,
) -> Label:
    actor.require(Role.ANALYST)
    source = actor.get(Source.objects.all(), definition["source_id"])
    require_entity_type(source, entity_type)
    id_column = source.column_mapping["entity_id"]
    if definition["entity_id_column"].casefold() != id_column.casefold():
        raise InvalidArgument(
            "entity_id_column_mismatch",
            f"The source identifies its entities by {id_column!r}, so `entity_id_column` must too.",
        )
    if positive_value is not None and task != Label.Task.BINARY:
        raise InvalidArgument("invalid_value", "Only a binary label has a `positive_value`.")
    label = Label.objects.create(
        environment=actor.environment,
        name=name,
        entity_type=entity_type,
        task=task,
        source=source,
        definition=definition,
        positive_value=positive_value,
        maturation_days=maturation_days,
    )
    actor.audit("label.created", label.id)
    return label


@transaction.atomic
def start_build(
    actor: Actor,
    *,
    entity_type: str,
    label_ids: list[str],
    split: dict[str, Any],
    window: dict[str, Any] | None = None,
) -> Dataset:
    actor.require(Role.ANALYST)
    pinned: set[Upload] = set()
    for label_id in label_ids:
        label = actor.get(Label.objects.all(), label_id)
        require_entity_type(label, entity_type)
        pinned.update(_completed_uploads(label))
    if split["method"] == "listed":
        pinned.add(uploads.claim(actor, split["upload_id"], claimant=Upload.Claimant.DATASET))
    dataset = Dataset.objects.create(
        environment=actor.environment,
        entity_type=entity_type,
        label_ids=label_ids,
        split=split,
        window=window,
    )
    dataset.uploads.set(pinned)
    enqueue(dataset, "foundation.datasets.building.build")
    actor.audit("dataset.created", dataset.id)
    return dataset


class AboutEntities(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def entity_type(self) -> str: ...


def require_entity_type(record: AboutEntities, entity_type: str) -> None:
    """A record that names no entity type suits any."""
    if record.entity_type not in ("", entity_type):
        raise InvalidArgument(
            "entity_type_mismatch",
            f"{record.id} is about the entity type {record.entity_type!r}, not {entity_type!r}.",
        )


def _completed_uploads(label: Label) -> list[Upload]:
    # Those still syncing count: the build waits for them, rather than leave their rows out.
    completed = [Upload.Status.SYNCING, Upload.Status.SYNCED]
    found = list(Upload.objects.filter(source_id=label.source_id, status__in=completed))
    if not found:
        raise FailedPrecondition(
            "source_has_no_data",
            f"The source of the label {label.name!r} has no synced file. "
            "Upload one with its `source_id`, and complete the upload.",
            source_id=label.source_id,
        )
    return found
