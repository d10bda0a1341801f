"""Makes a bake-off's records through the ordinary services, or finds those that it made before."""

from collections.abc import Callable
from typing import Any, TypeVar

from django.db import transaction

from comparators.models import Comparator, ScoreFile
from comparators.services import note_entity_type, register_comparator
from evaluations.models import Model
from evaluations.services import register_model
from metrics_core import ENGINE_VERSION
from protocols.models import Protocol
from protocols.services import declare_protocol
from tessera_core.canonical import fingerprint
from tessera_core.datasets import services as datasets
from tessera_core.datasets.erasure import deleted_before
from tessera_core.datasets.models import Dataset, Label, Source
from tessera_core.declarations import UNKNOWN_TYPE
from tessera_core.entities.services import lock_environment
from tessera_core.entities.versions import copy_into_source, original_fingerprint, share_file
from tessera_core.jobs.failures import JobFailure
from tessera_core.jobs.models import JobSubject
from tessera_core.jobs.runner import finish
from tessera_core.projects.access import Actor
from tessera_core.projects.archivable import Archivable
from tessera_core.projects.archiving import reuse
from tessera_core.uploads.models import Upload
from tessera_flows.bakeoffs.files import InputFile
from tessera_flows.bakeoffs.models import MadeRecord

Subject = TypeVar("Subject", bound=JobSubject)
Made = TypeVar("Made", bound=Archivable)


class RecordMaker:
    def __init__(self, actor: Actor, entity_type: str) -> None:
        self._actor = actor
        self._entity_type = entity_type

    def source(
        self, file: InputFile, *, kind: str, mapping: dict[str, Any], options: dict[str, Any]
    ) -> Source:
        """The uploads stay open, so that they can serve again with other columns or options."""
        fields: dict[str, Any] = {
            "name": file.name,
            "entity_type": self._entity_type,
            "kind": kind,
            "column_mapping": mapping,
            "options": options,
        }

        def make() -> Source:
            source = datasets.create_source(self._actor, **fields)
            for upload in file.uploads:
                copy = copy_into_source(self._actor, upload, source.id)
                datasets.complete_upload(self._actor, copy.id)
            return source

        def is_whole(source: Source) -> bool:
            held = _uploads_of(source)
            return len(held) == len(file.uploads) and all(
                each.storage_key and each.status in ("syncing", "synced") for each in held
            )

        made_from = [fields, _content(file.uploads)]
        if kind == Source.Kind.EVENTS:
            # Exports are dated by name. No key of the first release, which read them otherwise,
            # has this.
            made_from.append(
                sorted(
                    [original_fingerprint(each), each.file_name, str(each.exported_at)]
                    for each in file.uploads
                )
            )
        source = self._find_or_make(Source, made_from, make, is_whole)
        by_content = {original_fingerprint(each): each for each in _uploads_of(source)}
        for upload in file.uploads:
            share_file(upload, by_content.get(original_fingerprint(upload), upload))
        for upload in _uploads_of(source):
            try:
                settled(upload)
            except JobFailure as failure:
                if len(file.uploads) > 1:
                    failure.record["message"] = f"{upload.file_name}: {failure.record['message']}"
                raise
        return source

    def label(self, **fields: Any) -> Label:
        fields["entity_type"] = self._entity_type
        return self._find_or_make(
            Label, fields, lambda: datasets.define_label(self._actor, **fields)
        )

    def score_file(self, file: InputFile, mapping: dict[str, Any]) -> ScoreFile:
        """Registered, but perhaps not yet validated."""
        [upload] = file.uploads
        kind: Any = Model if file.part == "model" else Comparator
        register: Any = register_model if file.part == "model" else register_comparator
        fields = {"name": file.name, "column_mapping": mapping, "options": file.options}
        # At once, since a score file of no known type is cut by a deletion of any.
        of_type = {"graded_entity_types": [self._entity_type]}
        own_type = [] if self._entity_type == UNKNOWN_TYPE else [self._entity_type]

        def still_serves(held: ScoreFile) -> bool:
            is_own_type = set(held.graded_entity_types) <= {self._entity_type}
            return is_own_type and not held.failure and bool(held.upload.storage_key)

        with transaction.atomic():
            score_file: ScoreFile = self._find_or_make(
                kind,
                [fields, _content(file.uploads), *own_type],
                lambda: register(self._actor, upload_id=upload.id, **fields, **of_type),
                still_serves,
            )
            note_entity_type(score_file, self._entity_type)
        if score_file.upload_id != upload.id:
            share_file(upload, score_file.upload)
        return score_file

    def protocol(self, **fields: Any) -> Protocol:
        return self._find_or_make(Protocol, fields, lambda: declare_protocol(self._actor, **fields))

    def dataset(self, protocol: Protocol | None, **fields: Any) -> Dataset:
        """One for each protocol, so that a new protocol always comes before its data.

        With no protocol it is a preflight's trial build, which those of protocols may copy.
        """
        split, listed = dict(fields["split"]), None
        if "upload_id" in split:
            listed = self._actor.get(Upload.objects.all(), split["upload_id"])
            split["upload_id"] = _content([listed])
        pinned = Upload.objects.filter(source_id__in=fields["event_source_ids"]).order_by("id")
        terms = [fields | {"split": split}, [*pinned.values_list("id", "status")]]
        as_a_trial = [ENGINE_VERSION, *terms]

        def is_current(dataset: Dataset) -> bool:
            counts = dataset.manifest["labels"] if dataset.manifest else []
            hides_deletions = any(_hides_deletions(dataset, each) for each in counts)
            return not (dataset.failure or dataset.has_immature_targets or hides_deletions)

        def make() -> Dataset:
            trial = self._find(Dataset, as_a_trial) if protocol else None
            return datasets.start_build(
                self._actor,
                entity_type=self._entity_type,
                like_id=trial.id if trial else "",
                **fields,
            )

        made_from = [protocol.id, *terms] if protocol else as_a_trial
        dataset = self._find_or_make(Dataset, made_from, make, is_current)
        if listed:
            share_file(listed, Upload.objects.get(id=dataset.split["upload_id"]))
        return settled(dataset)

    @transaction.atomic
    def _find_or_make(
        self,
        kind: type[Made],
        made_from: Any,
        make: Callable[[], Made],
        still_serves: Callable[[Made], bool] = lambda record: True,
    ) -> Made:
        """Identical bake-offs that run at once take turns here, and only the first makes it."""
        lock_environment(self._actor.environment.id)
        record = self._find(kind, made_from)
        if record is None or not still_serves(record) or not reuse(self._actor, record):
            record = make()
            place = self._place(kind, made_from)
            MadeRecord.objects.update_or_create(**place, defaults={"record_id": record.id})
        return record

    def _find(self, kind: type[Made], made_from: object) -> Made | None:
        made = MadeRecord.objects.filter(**self._place(kind, made_from)).values("record_id")
        return self._actor.visible(kind._default_manager.filter(id__in=made)).first()

    def _place(self, kind: type[Made], made_from: object) -> dict[str, Any]:
        key = fingerprint([kind.__name__, made_from])
        return {"environment": self._actor.environment, "key": key}


def settled(subject: Subject) -> Subject:
    """The subject once its job has ended. Its failure is the bake-off's."""
    finish(subject)
    if subject.failure:
        raise JobFailure.of_record(subject.failure)
    return subject


def _hides_deletions(dataset: Dataset, counts: dict[str, Any]) -> bool:
    """The first release did not count what deletions took."""
    if "n_deleted_entities" in counts:
        return False
    return bool(deleted_before(dataset, Label.objects.get(id=counts["label"])))


def _uploads_of(source: Source) -> list[Upload]:
    return list(Upload.objects.filter(source_id=source.id).order_by("id"))


def _content(uploads: list[Upload]) -> list[list[str]]:
    """As they were sent, whatever deletions have cut since."""
    return sorted([original_fingerprint(upload), upload.format] for upload in uploads)
