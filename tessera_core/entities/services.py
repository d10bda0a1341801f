from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any

from django.apps import apps
from django.db import transaction
from django.db.models import F, Q
from django.dispatch import receiver
from django.utils import timezone

from tessera_core.declarations import UNKNOWN_TYPE
from tessera_core.entities import crypto, ledger, scheduling
from tessera_core.entities.models import Deletion, Part, Progress, Tombstone
from tessera_core.errors import FailedPrecondition, InvalidArgument
from tessera_core.jobs.queue import enqueue
from tessera_core.jobs.relay import upkeep
from tessera_core.projects.access import Actor
from tessera_core.projects.models import Environment, Role, ScopedRecord
from tessera_core.uploads.models import Upload

if TYPE_CHECKING:
    import polars as pl

MOST_IDS = 10_000
PREVIEW_LIFETIME = timedelta(hours=1)
MOST_TYPES_NAMED = 10


@dataclass(frozen=True)
class Reading:
    """How one user of an upload finds the ids in it."""

    name: str
    mapped: Sequence[str]
    layout: dict[str, Any] | None


def delete_entities(
    actor: Actor,
    *,
    entity_type: str,
    entity_ids: Sequence[str | int],
    include_untyped: bool = False,
    validate_only: bool = False,
    awaits_confirmation: bool = False,
) -> Deletion:
    """With `validate_only` nothing changes, and the record says what would.

    One that `awaits_confirmation` keeps its ids for a while, for `confirm_deletion`.
    """
    from tessera_core.entities.spelling import likeness  # Loads polars.

    actor.require(Role.ADMIN)
    given, environment = _as_files_spell_them([*map(str, entity_ids)]), actor.environment
    ids = given.to_list()
    digests = set(crypto.tombstone_digests(environment.id, ids))
    deletion = Deletion(
        environment=environment,
        entity_type=entity_type,
        include_untyped=include_untyped,
        validate_only=validate_only,
        entity_count=len(digests),
        given_count=len(ids),
        encrypted_ids=crypto.encrypt(ids),
        turn=0,
    )
    with transaction.atomic():
        deletion.warning = _warning_for(deletion)
        if validate_only:
            deletion.save(force_insert=True)
            job = "preview_for_confirmation" if awaits_confirmation else "preview"
            enqueue(deletion, f"tessera_core.entities.completion.{job}")
        else:
            alike = set(crypto.tombstone_digests(environment.id, likeness(given)))
            deletion.likenesses = sorted(alike - digests)
            begin_deletion(deletion, digests)
            # Its job makes sure of this, but no worker may be running.
            transaction.on_commit(lambda: ledger.record(deletion), robust=True)
        actor.audit("deletion.previewed" if validate_only else "entities.deleted", deletion.id)
    return deletion


@transaction.atomic
def confirm_deletion(actor: Actor, preview_id: str, *, include_untyped: bool = False) -> Deletion:
    """Deletes the entities of a preview that awaits confirmation."""
    actor.require(Role.ADMIN)
    lock_environment(actor.environment.id)
    preview = actor.get(Deletion.objects.all(), preview_id)
    if not preview.can_be_confirmed:
        raise FailedPrecondition(
            "preview_not_open", "This preview does not hold its ids any more. Enter them again."
        )
    Deletion.objects.filter(id=preview.id).update(encrypted_ids="")
    return delete_entities(
        actor,
        entity_type=preview.entity_type,
        entity_ids=crypto.decrypt(preview.encrypted_ids),
        include_untyped=include_untyped or preview.include_untyped,
    )


@receiver(upkeep)
def forget_stale_previews(**_: Any) -> None:
    stale = Deletion.objects.filter(
        validate_only=True, updated_at__lte=timezone.now() - PREVIEW_LIFETIME
    ).exclude(Q(encrypted_ids="") | Q(status=Progress.RUNNING))
    if stale.exists():
        stale.update(encrypted_ids="")


def begin_deletion(deletion: Deletion, digests: Collection[str]) -> None:
    """Saves a new one, in a transaction. One that `reapplies` others has to find its ids first."""
    deletion.turn = count_erasure(deletion.environment_id)
    deletion.created_at = deletion.updated_at = timezone.now()  # It may have waited for its turn.
    deletion.save(force_insert=True)
    stone = partial(
        Tombstone,
        environment=deletion.environment,
        entity_type=deletion.entity_type,
        include_untyped=deletion.include_untyped,
        deletion=deletion,
    )
    # One that is there already can only come to reach further.
    on_conflict: dict[str, Any] = {"ignore_conflicts": True}
    if deletion.include_untyped:
        on_conflict = {"update_conflicts": True, "update_fields": ["include_untyped"]}
        on_conflict["unique_fields"] = ["environment", "entity_type", "digest"]
    Tombstone.objects.bulk_create([stone(digest=digest) for digest in digests], **on_conflict)
    enqueue(deletion, "tessera_core.entities.completion.complete")
    scheduling.place(deletion)


def count_erasure(environment_id: str) -> int:
    """Moves the counter, and holds its row so that nothing publishes until the transaction ends."""
    environment = Environment.objects.filter(id=environment_id)
    environment.update(erasures=F("erasures") + 1)
    return environment.get().erasures


def lock_environment(environment_id: str) -> int:
    """Holds its row until the transaction ends, and returns the counter."""
    counter = Environment.objects.filter(id=environment_id).values_list("erasures", flat=True)
    return counter.select_for_update(no_key=True).get()


def would_cut(deletions: Sequence[Deletion], subject_ids: Collection[str]) -> bool:
    """Whether one of these subjects has rows that the deletions will take."""
    if not deletions:
        return False
    from tessera_core.entities.erasing import has_rows_to_cut  # Loads polars.

    return has_rows_to_cut(deletions, subject_ids)


def require_erased(noun: str, record: ScopedRecord) -> None:
    """Refuses to hand out a record that a deletion has yet to rewrite. It may read the record."""
    require_no_rewrite(noun, record.id, subject_id=record.id)
    if would_cut(list(scheduling.waiting(record.environment_id)), [record.id]):
        raise _not_yet_erased(noun, record.id, None)
    for deletion in scheduling.lost(record.environment_id):
        if would_cut([deletion], [record.id]):
            raise _not_yet_erased(noun, record.id, deletion)


def require_no_rewrite(noun: str, record_id: str, *, subject_id: str) -> None:
    """Refuses the use of a record that a deletion is rewriting, or failed to."""
    owed = Part.objects.filter(subject_id=subject_id, is_owed=True)
    if part := owed.select_related("deletion").order_by("-deletion__turn").first():
        failed = part.deletion if part.failure or part.deletion.failure else None
        raise _not_yet_erased(noun, record_id, failed)


def declared_entity_types(environment_id: str) -> list[str]:
    """Never the type of data that has none: deleting under it cuts case 21 with customer 21."""
    return sorted(_entity_types(environment_id) - {"", UNKNOWN_TYPE})


def _entity_types(environment_id: str) -> set[str]:
    found: set[str] = set()
    for model in apps.get_models():
        names = {field.name for field in model._meta.local_fields}
        if issubclass(model, ScopedRecord) and model is not Deletion and "entity_type" in names:
            records = model._default_manager.filter(environment=environment_id)
            found.update(records.values_list("entity_type", flat=True).distinct())  # type: ignore[misc]
    if Upload.objects.filter(environment=environment_id).exclude(storage_key="").exists():
        found.add("")  # Of no type yet.
    return found


def _warning_for(deletion: Deletion) -> str:
    """If its entity type looks like a slip. It is never refused: the files may be yet to come."""
    in_use = _entity_types(deletion.environment_id)
    others = sorted(in_use - {"", UNKNOWN_TYPE})
    if deletion.entity_type in in_use or (in_use and not others):
        return ""
    warning = f"Nothing in this environment has the entity type {deletion.entity_type!r}."
    if not others:
        return f"{warning} Check the environment, and that later files use this spelling."
    names = ", ".join(map(repr, others[:MOST_TYPES_NAMED]))
    return f"{warning} Files of {names} were left alone. If you meant one of those, delete again."


def _not_yet_erased(noun: str, record_id: str, failed: Deletion | None) -> FailedPrecondition:
    message = f"A deletion is rewriting the {noun} {record_id}. Ask again once it has completed."
    if failed:
        message = f"{failed.id} failed to rewrite the {noun} {record_id}. Repeat it."
    facts: dict[str, Any] = {f"{noun}_id": record_id}
    return FailedPrecondition(f"{noun}_rewritten_by_erasure", message, **facts)


def _as_files_spell_them(entity_ids: Sequence[str]) -> "pl.Series":
    import polars as pl  # The one id rule works on columns.

    from tessera_core.entities.spelling import canonical
    from tessera_core.tables.ids import read_entity_ids

    reading = read_entity_ids(pl.Series(entity_ids, dtype=pl.String))
    for fault, faulty in reading.faults.items():
        if faulty.any():
            place = int(faulty.fill_null(False).arg_true()[0])
            raise InvalidArgument(
                fault.reason,
                f"Id number {place + 1} is empty, or has lost digits, so no file can hold it.",
            )
    return canonical(reading.values)
