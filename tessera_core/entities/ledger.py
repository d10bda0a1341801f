"""The deletion ledger: a small file for each deletion, kept beside the stored files.

It is outside the database so that it can outlive it. Restoring the database turns time back, and
the ledger then says who has been deleted since. Like the database, it holds only keyed hashes.
"""

import re
from collections.abc import Iterator
from datetime import datetime
from io import BytesIO

import msgspec
from django.core.files import File
from django.core.files.storage import default_storage

from tessera_core.entities import crypto
from tessera_core.entities.models import Deletion
from tessera_core.errors import FailedPrecondition
from tessera_core.uploads import storage

FOLDER = "deletions/"


class DeletionEntry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    deletion_id: str
    environment_id: str
    entity_type: str
    requested_at: datetime
    digests: list[str]
    likenesses: list[str] = []
    include_untyped: bool = True  # As every deletion did, before there was a choice.


def record(deletion: Deletion) -> None:
    """May be called again, and then mends an entry that a crash cut short."""
    if deletion.validate_only or deletion.reapplies or not deletion.encrypted_ids:
        return
    ids = crypto.decrypt(deletion.encrypted_ids)
    digests = sorted(set(crypto.tombstone_digests(deletion.environment_id, ids)))
    content = msgspec.json.encode(
        DeletionEntry(
            deletion.id,
            deletion.environment_id,
            deletion.entity_type,
            deletion.created_at,
            digests,
            deletion.likenesses,
            deletion.include_untyped,
        )
    )
    key = key_of(deletion.environment_id, deletion.id)
    if default_storage.exists(key):
        if _bytes_of(key) == content:
            return
        storage.discard(key)
    if (saved := default_storage.save(key, File(BytesIO(content)))) != key:
        storage.discard(saved)  # Another process wrote the same entry first.


def key_of(environment_id: str, deletion_id: str) -> str:
    return f"{FOLDER}{environment_id}/{deletion_id}.json"


def entry_at(key: str) -> tuple[str, str] | None:
    """The environment and the deletion, if this is an entry's key."""
    found = re.fullmatch(rf"{FOLDER}(env_\w{{26}})/(del_\w{{26}})\.json", key)
    return (found[1], found[2]) if found else None


def listed() -> Iterator[tuple[str, str]]:
    return filter(None, map(entry_at, storage.keys_under(FOLDER)))


def read(environment_id: str, deletion_id: str) -> DeletionEntry:
    key = key_of(environment_id, deletion_id)
    return decode(key, _bytes_of(key))


def decode(key: str, content: bytes) -> DeletionEntry:
    try:
        return msgspec.json.decode(content, type=DeletionEntry)
    except msgspec.DecodeError:
        raise FailedPrecondition(
            "ledger_damaged",
            f"The deletion ledger's {key} is damaged, or a later version of Tessera wrote it. "
            "Upgrade, or replace it from another copy of the ledger. "
            "If there is none, remove it, and delete its entities again by their ids.",
        ) from None


def _bytes_of(key: str) -> bytes:
    with default_storage.open(key) as file:
        return bytes(file.read())
