from collections.abc import Collection
from datetime import datetime
from typing import IO, Any, Protocol, Unpack

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from tessera_core.canonical import rfc3339
from tessera_core.datasets.declarations import NewDataset, NewLabel, NewSource
from tessera_core.datasets.definitions import (
    check_definition,
    require_distinct_columns,
    require_no_outcome_as_feature,
)
from tessera_core.datasets.models import Dataset, Label, Source
from tessera_core.entities.services import require_erased
from tessera_core.errors import FailedPrecondition, InvalidArgument
from tessera_core.jobs.failures import require_ready
from tessera_core.jobs.queue import enqueue
from tessera_core.projects.access import Actor
from tessera_core.projects.archiving import bring_back, require_unpurged
from tessera_core.projects.models import Role
from tessera_core.uploads import services as uploads
from tessera_core.uploads.models import Upload

_MOST_NAMED = 20


@transaction.atomic
def create_source(actor: Actor, **fields: Unpack[NewSource]) -> Source:
    actor.require(Role.ANALYST)
    mapping = fields["column_mapping"]
    roles = [str(column) for role, column in mapping.items() if role != "values"]
    require_distinct_columns(roles + mapping.get("values", []), which="The mapped columns")
    fields.setdefault("options", {})
    source = Source.objects.create(environment=actor.environment, **fields)
    actor.audit("source.created", source.id)
    return source


def open_source_upload(actor: Actor, *, source_id: str, **fields: Any) -> Upload:
    source = _usable_source(actor, source_id)
    return uploads.open_upload(actor, source_id=source.id, **fields)


@transaction.atomic
def complete_upload(
    actor: Actor, upload_id: str, *, source_id: str | None = None, exported_at: str | None = None
) -> Upload:
    """Adds the upload's rows to its source. Completing it again can change only its date."""
    actor.require(Role.ANALYST)
    upload = uploads.lock(actor, upload_id)
    if source_id and upload.source_id not in ("", source_id):
        raise InvalidArgument(
            "source_mismatch", f"This upload belongs to the source {upload.source_id}."
        )
    if exported_at:
        upload.exported_at = datetime.fromisoformat(exported_at)
        upload.save(update_fields=["exported_at"])
        actor.audit("upload.dated", upload.id)
    if upload.source_id and not upload.is_open:
        return upload
    uploads.require_bytes(upload)
    source_id = upload.source_id or source_id
    if not source_id:
        raise FailedPrecondition(
            "upload_has_no_source",
            "Give the `source_id` to add this file to. A score file is not completed: "
            "register it as a comparator or a model.",
        )
    source = _usable_source(actor, source_id)
    bring_back(actor, source)  # Or a retention period would take the new file with it.
    upload.source_id = source.id
    upload.status = Upload.Status.SYNCING
    upload.updated_at = timezone.now()
    upload.save()
    enqueue(upload, "tessera_core.datasets.syncing.sync")
    actor.audit("upload.completed", upload.id)
    return upload


@transaction.atomic
def withdraw_upload(actor: Actor, upload_id: str) -> Upload:
    """Leaves a synced file out of later builds. Those already requested keep it."""
    actor.require(Role.ANALYST)
    upload = uploads.lock(actor, upload_id)
    if upload.status == Upload.Status.SYNCED:
        upload.status = Upload.Status.WITHDRAWN
        upload.updated_at = timezone.now()
        upload.save()
        actor.audit("upload.withdrawn", upload.id)
    if upload.status != Upload.Status.WITHDRAWN:
        raise FailedPrecondition(
            "upload_not_synced", f"This upload is {upload.current_status}, so no source holds it."
        )
    return upload


@transaction.atomic
def define_label(actor: Actor, **fields: Unpack[NewLabel]) -> Label:
    actor.require(Role.ANALYST)
    source = _usable_source(actor, fields["definition"]["source_id"])
    require_entity_type(source, fields["entity_type"])
    fields.setdefault("maturation_days", 0)
    label = Label(environment=actor.environment, source=source, **fields)
    check_definition(label)
    label.save()
    actor.audit("label.created", label.id)
    return label


@transaction.atomic
def start_build(actor: Actor, *, like_id: str = "", **terms: Unpack[NewDataset]) -> Dataset:
    actor.require(Role.ANALYST)
    entity_type, label_ids, split = terms["entity_type"], terms["label_ids"], terms["split"]
    labels = [actor.get(Label.objects.select_related("source"), each) for each in label_ids]
    for label in labels:
        require_entity_type(label, entity_type)
    require_no_outcome_as_feature(labels)
    event_sources = _event_sources(actor, entity_type, terms.get("event_source_ids"))
    sources = {*event_sources, *(label.source for label in labels)}
    pinned = {upload for source in sources for upload in _require_uploads(source)}
    of_events = {source.id for source in sources if source.kind == Source.Kind.EVENTS}
    event_files = [each for each in pinned if each.source_id in of_events]
    dates = _export_dates(event_files, terms.get("exported_at") or {})
    if split["method"] == "listed":
        pinned.add(uploads.claim(actor, split["upload_id"], claimant=Upload.Claimant.DATASET))
    settled = {
        "event_source_ids": [each.id for each in event_sources],
        "exported_at": dates or None,
    }
    dataset = Dataset.objects.create(
        environment=actor.environment, like_id=like_id, **{**terms, **settled}
    )
    dataset.uploads.set(pinned)
    enqueue(dataset, "tessera_core.datasets.building.build")
    actor.audit("dataset.created", dataset.id)
    return dataset


def export_targets(actor: Actor, dataset_id: str, *, split: str, format: str) -> IO[bytes]:
    dataset = actor.get(Dataset.objects.all(), dataset_id)
    require_ready(dataset)
    require_erased("dataset", dataset)
    from tessera_core.datasets.snapshots import targets_table  # Loads polars.
    from tessera_core.uploads.frames import download_of

    file = download_of(targets_table(dataset, split), file_format=format)
    actor.audit(f"dataset.{split}_exported", dataset.id)
    return file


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


def _usable_source(actor: Actor, source_id: str) -> Source:
    source = actor.get(Source.objects.all(), source_id)
    require_unpurged(source)
    return source


def _event_sources(actor: Actor, entity_type: str, ids: list[str] | None) -> list[Source]:
    """Those named, or else every one of this entity type that has data."""
    of_events = Source.objects.filter(kind=Source.Kind.EVENTS, purged_at=None)
    if ids is None:
        with_data = _completed_uploads().filter(environment=actor.environment).values("source_id")
        sources = list(actor.visible(of_events).filter(entity_type=entity_type, id__in=with_data))
        _require_no_file_twice(sources)
        return sources
    sources = [actor.get(Source.objects.all(), source_id) for source_id in ids]
    for source in sources:
        require_entity_type(source, entity_type)
        if source.kind != Source.Kind.EVENTS:
            raise InvalidArgument("source_kind_mismatch", f"{source.id} is not a source of events.")
    return sources


def _export_dates(files: Collection[Upload], given: dict[str, str]) -> dict[str, str]:
    """By upload id: the date given for the build, or else the upload's own."""
    dates = {each.id: rfc3339(each.exported_at) for each in files if each.exported_at}
    stated: dict[str, str] = {}
    for name, date in given.items():
        named = [each.id for each in files if name in (each.id, each.file_name)]
        if len(named) != 1 or stated.setdefault(named[0], date) != date:
            known = sorted(f"{each.file_name} ({each.id})" for each in files)
            raise InvalidArgument(
                "invalid_value",
                f"Give each export one date, by a name or id that is its own. {name!r} is not "
                f"that. The files of events are: {', '.join(known[:_MOST_NAMED]) or 'none'}.",
                field="exported_at",
            )
    return dates | stated


def _require_no_file_twice(sources: list[Source]) -> None:
    """Most likely one source was made to replace the other, and together they count double."""
    files = _completed_uploads().filter(source_id__in=[source.id for source in sources])
    owners: dict[str, str] = {}
    for file, source_id in files.values_list("fingerprint", "source_id"):
        if owners.setdefault(file, source_id) != source_id:
            raise FailedPrecondition(
                "file_in_two_sources",
                f"The event sources {owners[file]} and {source_id} hold the same file. Name those "
                "to use in `event_source_ids`, or withdraw the file from one.",
            )


def _completed_uploads() -> QuerySet[Upload]:
    # Those still syncing count: a build waits for them, rather than leave their rows out.
    return Upload.objects.filter(status__in=[Upload.Status.SYNCING, Upload.Status.SYNCED])


def _require_uploads(source: Source) -> list[Upload]:
    require_unpurged(source)
    found = list(_completed_uploads().filter(source_id=source.id))
    if not found:
        raise FailedPrecondition(
            "source_has_no_data",
            f"The source {source.name!r} has no synced file. "
            "Upload one with its `source_id`, and complete the upload.",
            source_id=source.id,
        )
    return found
