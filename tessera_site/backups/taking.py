"""Taking a backup while the server runs."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from django.conf import settings
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder
from django.utils import timezone

from tessera_core.disk import flush
from tessera_core.entities import ledger
from tessera_core.entities.crypto import key_check
from tessera_core.errors import FailedPrecondition, InvalidArgument
from tessera_core.projects.ids import new_id
from tessera_core.projects.models import Project
from tessera_core.projects.services import audit_server
from tessera_core.uploads import storage
from tessera_core.uploads.references import named_files
from tessera_site.backups import access, databases
from tessera_site.backups.manifest import DATABASE, FILES, KEYS, NAME, BackupManifest, checksum

MOST_ROUNDS = 10


def take_backup(destination: Path, *, by: str) -> BackupManifest:
    """The folder gets its name only once it is whole."""
    _check(destination)
    access.catch_up()
    destination.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f"{destination.name}.partial-", dir=destination.parent) as name:
        draft = Path(name) / "backup"
        draft.mkdir(mode=0o700)
        manifest = _fill(draft)
        (draft / NAME).write_bytes(msgspec.json.encode(manifest))
        (draft / ".gitignore").write_bytes(b"*\n")
        for path in [*draft.rglob("*"), draft]:
            _settle(path)
        receipt = ContentFile(manifest.taken_at.isoformat().encode())
        default_storage.save(manifest.receipt_key, receipt)
        draft.rename(destination)
    flush(destination.parent)
    audit_server(by, "backup.taken", manifest.backup_id)
    return manifest


def _check(destination: Path) -> None:
    if not Project.objects.exists():  # Such as a scheduled job that starts in another folder.
        raise FailedPrecondition(
            "nothing_to_back_up",
            "This installation has no project. Check TESSERA_DATA_DIR and DATABASE_URL: the data "
            f"folder is {settings.TESSERA_DATA_DIR}.",
        )
    if destination.exists():
        raise InvalidArgument("destination_exists", f"{destination} exists. Name a new folder.")
    if destination.resolve().is_relative_to(settings.TESSERA_DATA_DIR):
        raise InvalidArgument(
            "destination_inside", "Name a folder outside the data folder, or both are lost at once."
        )


def _fill(draft: Path) -> BackupManifest:
    """A stored file never changes, but a deletion can purge it after the database was copied.

    Then the database is copied again, and only the files that are new to it are fetched.
    """
    copied: set[str] = set()
    gone: set[str] = set()
    for _ in range(MOST_ROUNDS):
        (draft / DATABASE).unlink(missing_ok=True)
        taken_at = timezone.now()
        with databases.snapshot() as dump:
            needed = {each.key for each in named_files()}
            migrations = sorted(map(".".join, MigrationRecorder(connection).applied_migrations()))
            dump(draft / DATABASE)
        needed |= storage.keys_under(ledger.FOLDER)
        # One that was gone before this copy of the database, which still names it, is lost.
        gone_now = {key for key in sorted(needed - copied) if not _fetch(key, draft / FILES / key)}
        copied |= needed - gone_now
        if gone_now <= gone:
            break
        gone = gone_now
    else:
        raise FailedPrecondition(
            "too_busy", "Deletions kept replacing files. Try again once they have completed."
        )
    for key in copied - needed:
        (draft / FILES / key).unlink()
    # A command that was once run without the variables has left keys that nothing uses.
    in_use = settings.TESSERA_PSEUDONYM_KEY, settings.SECRET_KEY
    for name in KEYS:
        path = settings.TESSERA_DATA_DIR / name
        if path.exists() and path.read_text("utf-8").strip() in in_use:
            shutil.copyfile(path, draft / name)
    files = sorted(path for path in draft.rglob("*") if path.is_file())
    return BackupManifest(
        backup_id=new_id("bak"),
        taken_at=taken_at,
        database_vendor=connection.vendor,
        migrations=migrations,
        key_check=key_check(),
        checksums={path.relative_to(draft).as_posix(): checksum(path) for path in files},
        missing=sorted(gone_now),
    )


def _fetch(key: str, path: Path) -> bool:
    try:
        stored = default_storage.open(key)
    except OSError:
        if default_storage.exists(key):  # Not purged, but out of reach.
            raise
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    with stored, path.open("wb") as copy:
        shutil.copyfileobj(stored, copy)
    return True


def _settle(path: Path) -> None:
    """Private wherever it is copied to, and safe from a power cut."""
    path.chmod(0o700 if path.is_dir() else 0o600)
    flush(path)
