"""Stored files. Each is written once under a new key, and checked whenever it is read."""

import hashlib
from dataclasses import dataclass
from typing import IO

from django.core.files import File
from django.core.files.storage import default_storage

from foundation.jobs.failures import JobFailure
from foundation.projects.ids import new_id
from foundation.projects.models import ScopedRecord


@dataclass(frozen=True)
class StoredFile:
    key: str
    fingerprint: str


def store(owner: ScopedRecord, content: IO[bytes]) -> StoredFile:
    content.seek(0)
    fingerprint = hashlib.file_digest(content, "sha256").hexdigest()  # type: ignore[call-overload]
    folder = f"{owner.environment_id}/{owner._meta.model_name}s/{owner.id}"
    return StoredFile(
        default_storage.save(f"{folder}/{new_id('file')}", File(content)), fingerprint
    )


def read_verified(file: StoredFile, *, owner_id: str) -> bytes:
    try:
        with default_storage.open(file.key) as stored:
            data: bytes = stored.read()
    except FileNotFoundError:
        raise JobFailure(
            "file_missing",
            f"The stored file of {owner_id} is gone. Restore it from a backup, or upload it anew.",
            details={"id": owner_id},
        ) from None
    if hashlib.sha256(data).hexdigest() != file.fingerprint:
        raise JobFailure(
            "file_fingerprint_mismatch",
            f"The stored file of {owner_id} no longer has its recorded fingerprint. "
            "Restore it from a backup, or upload it anew.",
            details={"id": owner_id},
        )
    return data


def discard(key: str) -> None:
    default_storage.delete(key)
