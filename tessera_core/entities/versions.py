"""An upload's versions: what deletions took out of it, and the uploads that share its file."""

from collections.abc import Iterable
from typing import NamedTuple

from django.db import transaction

from tessera_core.canonical import fingerprint
from tessera_core.entities.holders import Reader, readers_of
from tessera_core.entities.models import Change
from tessera_core.entities.reviews import hand_over
from tessera_core.entities.services import count_erasure, lock_environment
from tessera_core.projects.access import Actor
from tessera_core.projects.ids import new_id
from tessera_core.uploads import services as uploads
from tessera_core.uploads.models import Upload


class Removed(NamedTuple):
    rows: int
    entities: int
    files: int


def history(upload: Upload) -> list[Change]:
    """The changes that led to its content, oldest first. Bytes that were sent anew have none."""
    version, found = upload.version, []
    for change in Change.objects.filter(subject_id=upload.id).order_by("-pk"):
        if change.after == version:
            version = change.before
            found.append(change)
    return found[::-1]


def original_fingerprint(upload: Upload) -> str:
    changes = history(upload)
    return changes[0].before if changes else upload.fingerprint


def removed_from(files: Iterable[Upload]) -> Removed:
    """What deletions have cut from them."""
    changes = [change for upload in files for change in history(upload) if change.rows]
    entities = len({digest for change in changes for digest in change.digests})
    for change in changes:
        if not change.digests:  # The first release did not record whose rows they were.
            entities += min(change.rows, change.deletion.entity_count if change.deletion else 1)
    rows = sum(change.rows for change in changes)
    return Removed(rows, entities, len({change.subject_id for change in changes}))


def copy_into_source(actor: Actor, upload: Upload, source_id: str) -> Upload:
    """An open upload of the source's, with the same stored file. Call it in a transaction."""
    upload = uploads.lock(actor, upload.id)
    copy = uploads.copy_upload(actor, upload, source_id=source_id)
    inherit(copy, history(upload))
    if upload.is_open and types_of(upload) <= types_of(copy):
        hand_over(upload.id, copy.id)
    return copy


def inherit(heir: Upload, changes: list[Change]) -> None:
    for change in changes:
        change.pk, change.subject_id = None, heir.id
    Change.objects.bulk_create(changes)


def inherit_as_a_conversion(heir: Upload, upload: Upload) -> None:
    """For other bytes with the same rows, so that what deletions took is still counted."""
    changes = history(upload)
    for change in changes:
        change.before, change.after = (
            fingerprint(["converted", e]) for e in (change.before, change.after)
        )
    for change in changes[-1:]:
        change.after = heir.version
    inherit(heir, changes)


def move_out(upload: Upload, readers: list[Reader]) -> Upload:
    """Gives these readers an upload of their own, with the file as it is."""
    twin = Upload.objects.get(id=upload.id)
    twin.id, twin.job, twin.retired_key = new_id(Upload.id_prefix), None, ""
    twin.claims = len(readers)
    twin.save(force_insert=True)
    inherit(twin, history(upload))
    for reader in readers:
        assert reader.move
        reader.move(twin)
    return twin


def followers(upload: Upload) -> list[Upload]:
    """The open uploads that share this one's file and its entity types, and so are cut with it."""
    if upload.is_open:
        return []
    sharing = Upload.objects.filter(storage_key=upload.storage_key, status__in=Upload.OPEN)
    return [each for each in sharing if types_of(each) <= types_of(upload)]


def share_file(spare: Upload, kept: Upload) -> None:
    """Gives an open upload the file of one that began with the same bytes, in place of its own."""
    with transaction.atomic():
        lock_environment(kept.environment_id)
        for each in (kept, spare):
            each.refresh_from_db(from_queryset=Upload.objects.select_for_update())
        own_key = spare.storage_key
        if (
            not (spare.is_open and own_key and kept.storage_key)
            or own_key == kept.storage_key
            or not types_of(spare) <= types_of(kept)
            or original_fingerprint(spare) != original_fingerprint(kept)
        ):
            return
        follow(spare, kept)
        Upload.objects.filter(id=spare.id).update(retired_key=own_key)
        spare.refresh_from_db()
    uploads.release_file(own_key)


def follow(follower: Upload, upload: Upload) -> None:
    """Call it in a transaction that holds the upload's row."""
    names = ("storage_key", "fingerprint", "size_bytes", "kept_digests")
    unmoved = Upload.objects.filter(id=follower.id, storage_key=follower.storage_key)
    if unmoved.filter(status__in=Upload.OPEN).update(**{n: getattr(upload, n) for n in names}):
        Change.objects.filter(subject_id=follower.id).delete()
        changes = history(upload)
        if upload.version != follower.version and changes:
            changes[-1].turn = count_erasure(upload.environment_id)  # A job may be reading it.
        inherit(follower, changes)
        hand_over(follower.id, upload.id)


def types_of(upload: Upload) -> set[str | None]:
    return {reader.entity_type for reader in readers_of(upload)}
