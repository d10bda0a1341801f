"""A backup is a folder: the database, the stored files, the generated keys, and this manifest."""

import hashlib
import os
from datetime import datetime
from pathlib import Path

import msgspec

from tessera_core.errors import FailedPrecondition, InvalidArgument
from tessera_site import data_folder

NAME = "manifest.json"
DATABASE = "database"
FILES = "files"
KEYS = ("pseudonym.key", "secret.key")


class BackupManifest(msgspec.Struct, frozen=True):
    backup_id: str
    taken_at: datetime
    database_vendor: str
    migrations: list[str]
    key_check: str
    # The SHA-256 of every other file, by its path in the folder.
    checksums: dict[str, str]
    # Stored files that the database names, and that were already lost.
    missing: list[str]

    @property
    def stored_keys(self) -> list[str]:
        start = f"{FILES}/"
        return [path.removeprefix(start) for path in self.checksums if path.startswith(start)]

    @property
    def receipt_key(self) -> str:
        """Put in the deletion ledger afterwards. A ledger that has it is this one's, and newer."""
        return f"deletions/backups/{self.backup_id}"


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_manifest(folder: Path) -> BackupManifest:
    try:
        return msgspec.json.decode((folder / NAME).read_bytes(), type=BackupManifest)
    except (OSError, msgspec.DecodeError):
        raise InvalidArgument(
            "not_a_backup",
            f"{folder} has no readable {NAME}. Name a folder that `tessera backup` finished.",
        ) from None


def require_intact(folder: Path, manifest: BackupManifest) -> None:
    for name, expected in manifest.checksums.items():
        if not (folder / name).is_file() or checksum(folder / name) != expected:
            raise InvalidArgument(
                "backup_damaged", f"{folder / name} is missing or has changed. Use another backup."
            )


def restore_keys(backup: Path) -> None:
    """The generated keys must be there before the settings generate others."""
    home = data_folder.prepare(Path(os.environ.get("TESSERA_DATA_DIR") or "tessera-data"))
    keys = {home / name: (backup / name).read_bytes() for name in KEYS if (backup / name).exists()}
    if any(path.exists() and path.read_bytes() != key for path, key in keys.items()):
        raise FailedPrecondition(
            "data_folder_not_empty",
            f"A restore overwrites nothing, and {home} holds another installation's keys. Point "
            "TESSERA_DATA_DIR at a new folder.",
        )
    for path, key in keys.items():
        data_folder.write_once(path, key)
