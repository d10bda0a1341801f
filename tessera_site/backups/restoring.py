"""Restoring a backup into an empty installation, and applying later deletions to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.core.files import File
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage, storages
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from tessera_core.entities import ledger
from tessera_core.entities.crypto import key_check
from tessera_core.entities.models import Deletion, Progress
from tessera_core.entities.reapplying import reapply_deletions
from tessera_core.errors import FailedPrecondition, InvalidArgument
from tessera_core.jobs.models import Job, Worker
from tessera_core.jobs.queue import DEADLINE
from tessera_core.jobs.runner import finish
from tessera_core.notifications.scheduling import cancel_stale
from tessera_core.projects.services import audit_server
from tessera_core.uploads import storage
from tessera_core.uploads.local_files import LocalFiles
from tessera_site.backups import access, databases
from tessera_site.backups.manifest import DATABASE, FILES, BackupManifest
from tessera_site.settings import file_storage
from tessera_site.startup import later_migrations, migrate


def restore(folder: Path, manifest: BackupManifest, *, ledger_at: str | None, by: str) -> None:
    """The database goes in last. From then on a worker would apply the ledger if this did not."""
    _require_usable(manifest)
    later = _read_ledger(ledger_at, manifest) if ledger_at else {}
    _require_empty()
    with _undone_on_failure():
        for key in manifest.stored_keys:
            if key not in later:
                with (folder / FILES / key).open("rb") as file:
                    default_storage.save(key, File(file))
        for key, content in ({manifest.receipt_key: b"restored"} | later).items():
            default_storage.save(key, ContentFile(content))
        databases.load(folder / DATABASE)
    migrate()
    access.end_sessions()
    _resume_jobs()
    cancel_stale()
    action = "backup.restored" if ledger_at else "backup.restored_without_ledger"
    audit_server(by, action, manifest.backup_id)


def has_every_change_of_access(manifest: BackupManifest) -> bool:
    """Ask before applying them. The first release kept none, and an upgrade makes up for that."""
    has_opening = default_storage.exists(access.FOLDER + access.OPENING_ID)
    return has_opening or "projects.0003_access_changes" in manifest.migrations


def apply_deletions() -> list[Deletion]:
    """Sees out those that were under way, and then those that only the ledger has."""
    for deletion in Deletion.objects.filter(status=Progress.RUNNING).order_by("turn"):
        finish(deletion)
    started = reapply_deletions(even_if_tried=True)
    for deletion in started:
        finish(deletion)
    return started


def _require_usable(manifest: BackupManifest) -> None:
    if manifest.database_vendor != connection.vendor:
        remedy = "Unset" if manifest.database_vendor == "sqlite" else "Set"
        raise FailedPrecondition(
            "other_database",
            f"This is a backup of {manifest.database_vendor}. {remedy} DATABASE_URL.",
        )
    if manifest.key_check != key_check():
        raise FailedPrecondition(
            "other_pseudonym_key",
            "The backup was taken with another pseudonym key. Set TESSERA_PSEUDONYM_KEY to it.",
        )
    if later_migrations(manifest.migrations, MigrationLoader(None)):
        raise FailedPrecondition(
            "backup_too_new", "A later version of Tessera took this backup. Upgrade, then restore."
        )


def _require_empty() -> None:
    """A deletion purges each file that the database does not name, so no store may be shared."""
    if connection.introspection.table_names():
        raise FailedPrecondition(
            "database_not_empty",
            "A restore overwrites nothing, and this database has tables. Point TESSERA_DATA_DIR "
            "at a new folder, or DATABASE_URL at a new database.",
        )
    if storage.keys_under(""):
        raise FailedPrecondition(
            "storage_not_empty",
            "A restore overwrites nothing, and files are stored here already. Point "
            "TESSERA_DATA_DIR at a new folder, or TESSERA_STORAGE_URL at a new prefix.",
        )


def _read_ledger(place: str, manifest: BackupManifest) -> dict[str, bytes]:
    source, start = _ledger_in(place)
    if not source.exists(start + manifest.receipt_key.removeprefix(ledger.FOLDER)):
        raise InvalidArgument(
            "wrong_ledger",
            f"{place} has no deletion ledger that knows of this backup, so it is another "
            "installation's, or no newer than the backup. Name the data folder or the bucket that "
            "was in use last, a copy of its ledger, or a later backup.",
        )
    found = {}
    for key in source.keys_under(start):
        if source.exists(key):  # A bucket also lists what is behind a delete marker.
            with source.open(key) as file:
                found[ledger.FOLDER + key.removeprefix(start)] = file.read()
    for key, content in found.items():
        if ledger.entry_at(key):
            ledger.decode(key, content)
        elif access.is_entry(key):
            access.decode(key, content)
    return found


def _ledger_in(place: str) -> tuple[Any, str]:
    """A store, and the start of the ledger's keys in it."""
    if "://" in place:
        return storages.create_storage(file_storage(place)), ledger.FOLDER
    folder = Path(place).expanduser().resolve()
    inside = (folder / FILES / ledger.FOLDER, folder / ledger.FOLDER)
    return LocalFiles(next((path for path in inside if path.is_dir()), folder)), ""


@contextmanager
def _undone_on_failure() -> Iterator[None]:
    try:
        yield
    except BaseException:
        if not connection.introspection.table_names():
            for key in storage.keys_under(""):
                storage.discard(key)
        raise


def _resume_jobs() -> None:
    """Their workers and their messages are gone, and the time since is not theirs to answer for."""
    Worker.objects.all().delete()
    Job.objects.filter(state__in=Job.UNFINISHED).update(
        state=Job.State.QUEUED, dispatched_at=None, deadline=timezone.now() + DEADLINE
    )
