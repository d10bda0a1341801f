import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import datetime, timedelta
from functools import partial
from os import SEEK_END
from typing import IO

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from tessera_core.errors import FailedPrecondition, InvalidArgument, ResourceExhausted
from tessera_core.projects.access import Actor
from tessera_core.projects.archiving import require_unpurged
from tessera_core.projects.models import Role
from tessera_core.tables.unpacking import Request
from tessera_core.uploads import storage
from tessera_core.uploads.models import Upload
from tessera_core.uploads.references import unreferenced
from tessera_core.uploads.unpacking import Unpacked, is_packed, name_of_part, unpack

LIFETIME = timedelta(hours=24)
# How many times larger than the largest upload its columns may be, once they are decoded.
MOST_EXPANSION = 16
_USES = {
    Upload.Claimant.COMPARATOR: "scores",
    Upload.Claimant.DATASET: "a list of ids",
    Upload.Claimant.CASE_RUN: "a case run",
}


@transaction.atomic
def open_upload(
    actor: Actor,
    *,
    file_name: str,
    format: str,
    source_id: str = "",
    is_for_source: bool = False,
    exported_at: datetime | str | None = None,
) -> Upload:
    actor.require(Role.ANALYST)
    if source_id and format == Upload.Format.JSONL:
        raise _only_for_case_runs()
    now = timezone.now()
    upload = Upload.objects.create(
        environment=actor.environment,
        file_name=file_name,
        format=format,
        source_id=source_id,
        is_for_source=is_for_source or bool(source_id),
        exported_at=exported_at,
        created_at=now,
        expires_at=now + LIFETIME,
    )
    actor.audit("upload.created", upload.id)
    return upload


def byte_limit(is_for_source: bool) -> int:
    if is_for_source:
        return int(settings.TESSERA_MAX_SOURCE_FILE_BYTES)
    return int(settings.TESSERA_MAX_SCORE_FILE_BYTES)


def decoded_byte_limit(is_for_source: bool) -> int:
    return min(MOST_EXPANSION * byte_limit(is_for_source), int(settings.TESSERA_MAX_DECODED_BYTES))


def unpack_within_limits(
    packed: IO[bytes], plain: IO[bytes], *, name: str, part: str | None, is_for_source: bool
) -> Unpacked:
    request = Request(part, byte_limit(is_for_source), decoded_byte_limit(is_for_source))
    packed.seek(0)
    with _spooled(packed) as file:  # It may be in memory, where no other process can read it.
        return unpack(file, plain, request, name=name, spool=storage.spool)


def receive_bytes(
    upload: Upload, *, stream: IO[bytes], size: int, part: str | None = None
) -> Upload:
    """Stores the file, in place of any sent before. Of an archive or a workbook, only its table.

    `part` is the sheet or member to read, where there are several.
    """
    require_open(upload)
    _check_size(upload, size)
    whole = nullcontext(stream) if stream.seekable() else _spooled(stream)
    with whole as file, storage.drafts(upload) as files:
        _require_size(file.seek(0, SEEK_END), size)
        name = upload.file_name
        if not is_packed(file, name=name, part=part):
            stored = files.store(file)
            _require_size(file.tell(), size)  # Something may still be writing it.
            return _attach(upload.id, stored, size)
        with storage.spool() as plain:
            table = unpack_within_limits(
                file, plain, name=name, part=part, is_for_source=upload.is_for_source
            )
            found = {"format": table.format, "file_name": name_of_part(name, part)}
            return _attach(upload.id, files.store(plain), table.size, **found)


@contextmanager
def _spooled(stream: IO[bytes]) -> Iterator[IO[bytes]]:
    with storage.spool() as spool:
        shutil.copyfileobj(stream, spool, storage.BLOCK_BYTES)
        spool.seek(0)
        yield spool


def _require_size(came: int, size: int) -> None:
    if came != size:
        fault = f"Only {came:,} of {size:,} bytes came." if came < size else "The file grew."
        raise InvalidArgument("upload_incomplete", f"{fault} Send it again.")


def copy_upload(actor: Actor, upload: Upload, *, source_id: str) -> Upload:
    """The two share one stored file. Call it in a transaction that has locked the upload."""
    require_usable(upload)
    copy = open_upload(
        actor,
        file_name=upload.file_name,
        format=upload.format,
        source_id=source_id,
        exported_at=upload.exported_at,
    )
    Upload.objects.filter(id=copy.id).update(kept_digests=upload.kept_digests)
    shared = storage.StoredFile(upload.storage_key, upload.fingerprint)
    return _attach(copy.id, shared, upload.size_bytes or 0)


@transaction.atomic
def abandon_upload(actor: Actor, upload_id: str) -> None:
    """Lets an upload that nothing has taken expire now, and throws its bytes away."""
    actor.require(Role.ANALYST)
    upload = lock(actor, upload_id)
    if upload.is_open and upload.storage_key:
        upload.expires_at = timezone.now()
        discard_bytes(upload)


def discard_bytes(upload: Upload) -> None:
    """Call it in a transaction, on an upload that nothing will read again."""
    if upload.storage_key:
        transaction.on_commit(partial(release_file, upload.storage_key), robust=True)
    upload.storage_key = ""
    upload.updated_at = timezone.now()
    upload.save()


def release_file(key: str) -> None:
    """Identical uploads may share a stored file, which goes with the last of them."""
    if unreferenced([key]):
        storage.discard(key)


def lock(actor: Actor, upload_id: str) -> Upload:
    """The upload, held until the transaction ends so that only one use of it can win."""
    return actor.get(Upload.objects.select_for_update(), upload_id)


def claim(actor: Actor, upload_id: str, *, claimant: Upload.Claimant) -> Upload:
    """Freezes the upload's bytes for the caller. A claimed upload can be claimed again."""
    upload = lock(actor, upload_id)
    if upload.source_id:
        raise _bound_to_ingestion(upload)
    require_usable(upload)
    if upload.status != Upload.Status.CLAIMED:
        upload.is_for_source = False
        _check_size(upload, upload.size_bytes or 0)
        upload.status = Upload.Status.CLAIMED
        upload.claimed_by = claimant
        upload.updated_at = timezone.now()
    upload.claims += 1
    upload.save()
    return upload


def claim_for_case_run(upload: Upload) -> None:
    """Freezes a locked upload for a reader that shares it with no one."""
    if upload.source_id:
        raise _bound_to_ingestion(upload)
    _require_content(upload)
    upload.status = Upload.Status.CLAIMED
    upload.claimed_by = Upload.Claimant.CASE_RUN
    upload.claims += 1
    upload.updated_at = timezone.now()
    upload.save()


def require_open(upload: Upload) -> None:
    require_unpurged(upload)
    if upload.status == Upload.Status.CLAIMED:
        use = _USES[Upload.Claimant(upload.claimed_by)]
        raise FailedPrecondition(
            f"upload_claimed_by_{upload.claimed_by}",
            f"This upload is registered as {use}, and cannot change. Create another upload.",
            upload_id=upload.id,
        )
    if not upload.is_open:
        raise _bound_to_ingestion(upload)
    if upload.is_expired:
        raise FailedPrecondition(
            "upload_expired",
            f"An upload lasts {LIFETIME // timedelta(hours=1)} hours unused. Create another.",
            upload_id=upload.id,
        )


def require_usable(upload: Upload) -> None:
    """Its bytes are there to be read, whether or not it has been claimed."""
    require_unpurged(upload)
    if upload.status != Upload.Status.CLAIMED or upload.claimed_by == Upload.Claimant.CASE_RUN:
        require_bytes(upload)


def require_bytes(upload: Upload) -> None:
    """It is open, and holds a file that can be kept."""
    _require_content(upload)
    if upload.format == Upload.Format.JSONL:
        raise _only_for_case_runs()


def _require_content(upload: Upload) -> None:
    require_open(upload)
    if not upload.storage_key:
        raise FailedPrecondition(
            "upload_has_no_bytes",
            "Nothing was uploaded. PUT the file to the `upload_url` first.",
            upload_id=upload.id,
        )


def _only_for_case_runs() -> InvalidArgument:
    return InvalidArgument(
        "unsupported_format",
        "JSON Lines is read only as a case run. Save this file as CSV or Parquet.",
    )


def _bound_to_ingestion(upload: Upload) -> FailedPrecondition:
    return FailedPrecondition(
        "upload_bound_to_ingestion",
        "This upload belongs to a source. Create another; for scores or test ids, give it no "
        "`source_id` and do not complete it.",
        upload_id=upload.id,
    )


def _check_size(upload: Upload, size: int) -> None:
    if size <= 0:
        raise InvalidArgument("empty_file", "The request had no body. Send the file's bytes.")
    limit = byte_limit(upload.is_for_source)
    if size > limit:
        raise ResourceExhausted(
            "file_too_large",
            f"{upload.file_name} is over the limit of {limit:,} bytes for "
            f"{'outcomes and events' if upload.is_for_source else 'scores and test ids'}. "
            "Leave out the columns that are not needed, or save it as Parquet.",
            limit_bytes=limit,
        )


@transaction.atomic
def _attach(upload_id: str, stored: storage.StoredFile, size: int, **found: str) -> Upload:
    upload = Upload.objects.select_for_update().get(id=upload_id)
    require_open(upload)  # It may have been claimed while the bytes arrived.
    if upload.storage_key:
        transaction.on_commit(partial(release_file, upload.storage_key), robust=True)
    upload.status = Upload.Status.UPLOADED
    upload.storage_key = stored.key
    upload.fingerprint = stored.fingerprint
    upload.size_bytes = size
    for name, value in found.items():
        setattr(upload, name, value)
    upload.updated_at = timezone.now()
    upload.save()
    return upload
