"""A backup is of one moment, and a restore refuses what would lose or bring back anything."""

import signal
import sqlite3
from contextlib import closing

import msgspec
import pytest
from click.testing import CliRunner
from django.core.files.storage import default_storage
from django.db import connection

from tessera.cli import backups as commands
from tessera.cli import local
from tessera_core.errors import Refusal
from tessera_core.uploads.models import Upload
from tessera_site.backups import restoring, taking
from tessera_site.backups.manifest import read_manifest, require_intact, restore_keys
from tests.erasure.support import scores
from tests.erasure.world import PLANTED, delete, files_holding

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def backup(tmp_path):
    return tmp_path / "backup"


def reason(function, *arguments, **options):
    with pytest.raises(Refusal) as refused:
        function(*arguments, **options)
    return refused.value.reason


def test_a_deletion_that_purges_a_file_meanwhile_is_in_the_backup(api, backup, monkeypatch):
    api.comparator(scores("a", "b"))
    api.comparator(scores(PLANTED, "b"))
    fetch, interruptions = taking._fetch, [lambda: delete(api)]

    def fetch_then_delete(key, path):
        fetched = fetch(key, path)
        while interruptions:
            interruptions.pop()()
        return fetched

    monkeypatch.setattr(taking, "_fetch", fetch_then_delete)
    manifest = taking.take_backup(backup, by="tests")
    keys = set(Upload.objects.values_list("storage_key", flat=True))
    assert {key for key in manifest.stored_keys if key.startswith("env_")} == keys
    assert (manifest.missing, files_holding(backup, PLANTED)) == ([], [])
    if connection.vendor == "sqlite":
        with closing(sqlite3.connect(backup / "database")) as copy:
            assert {
                key for (key,) in copy.execute("SELECT storage_key FROM uploads_upload")
            } == keys


def test_a_file_that_was_already_lost_is_named_and_the_rest_is_saved(api, backup):
    lost, kept = (Upload.objects.get(id=api.upload(scores(each))).storage_key for each in "ab")
    default_storage.delete(lost)
    manifest = taking.take_backup(backup, by="tests")
    assert (manifest.missing, kept in manifest.stored_keys) == ([lost], True)


def test_a_backup_that_fails_leaves_nothing(api, backup, monkeypatch):
    api.upload(scores("a"))
    monkeypatch.setattr(taking, "checksum", lambda path: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        taking.take_backup(backup, by="tests")
    assert list(backup.parent.iterdir()) == []


def test_a_backup_that_is_terminated_leaves_nothing(api, backup, monkeypatch):
    def terminate(path):
        signal.getsignal(signal.SIGTERM)(signal.SIGTERM, None)

    monkeypatch.setattr(local, "start_locally", lambda: None)
    monkeypatch.setattr(taking, "checksum", terminate)
    assert CliRunner().invoke(commands.backup, [str(backup)]).exit_code == 130
    assert list(backup.parent.iterdir()) == []


def test_a_key_that_is_not_in_use_does_not_pass_for_the_real_one(api, backup, settings):
    settings.TESSERA_PSEUDONYM_KEY = "from the variable"
    assert (settings.TESSERA_DATA_DIR / "pseudonym.key").exists()
    taking.take_backup(backup, by="tests")
    assert [path.name for path in backup.glob("*.key")] == ["secret.key"]


def test_a_backup_that_would_be_worthless_is_refused(connect, backup, settings):
    assert reason(taking.take_backup, backup, by="tests") == "nothing_to_back_up"
    connect()
    assert reason(taking.take_backup, backup.parent, by="tests") == "destination_exists"
    inside = settings.TESSERA_DATA_DIR / "backup"
    assert reason(taking.take_backup, inside, by="tests") == "destination_inside"


def test_a_restore_refuses_before_it_writes(api, backup, tmp_path, settings, monkeypatch):
    api.upload(scores("a"))
    manifest, later = (taking.take_backup(tmp_path / name, by="t") for name in ("backup", "later"))

    def refusal(place, manifest=manifest, **changes):
        changed = msgspec.structs.replace(manifest, **changes)
        return reason(restoring.restore, backup, changed, ledger_at=str(place), by="tests")

    here = settings.TESSERA_DATA_DIR
    for ledger in (here, here / "files", here / "files/deletions", tmp_path / "later"):
        assert refusal(ledger) == "database_not_empty"  # So the ledger was accepted.
    assert {refusal(each) for each in (backup, tmp_path, tmp_path / "none")} == {"wrong_ledger"}
    assert refusal(backup, later) == "wrong_ledger"
    assert refusal(here, key_check="0") == "other_pseudonym_key"
    assert refusal(here, database_vendor="other") == "other_database"
    assert refusal(here, migrations=["entities.9999_later"]) == "backup_too_new"
    with monkeypatch.context() as patch:
        patch.setattr(connection.introspection, "table_names", list)
        assert refusal(here) == "storage_not_empty"

    entry = tmp_path / f"later/files/deletions/env_{'0' * 26}/del_{'0' * 26}.json"
    entry.parent.mkdir(exist_ok=True)
    entry.write_text('{"deletion_id": "del')
    assert refusal(tmp_path / "later") == "ledger_damaged"
    (backup / "pseudonym.key").write_text("another")
    assert reason(restore_keys, backup) == "data_folder_not_empty"
    assert reason(require_intact, backup, manifest) == "backup_damaged"
    assert reason(read_manifest, tmp_path) == "not_a_backup"
