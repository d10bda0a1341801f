"""The manual's backup and restore of a data folder, beside a running server."""

from tests.backups.manual import BACK_UP, COPY_LEDGER, REAPPLY, RESTORE, shell
from tests.client import Api
from tests.erasure.world import BYSTANDER, PLANTED, delete, files_holding
from tests.installation import Installation
from tests.packaging.old_folder import await_jobs, files_of, sql, unpack


def test_a_restored_data_folder_has_everyone_but_those_deleted_since(tmp_path):
    installation = Installation(tmp_path / "tessera-data")
    facts = unpack(installation)
    with installation.api() as (_, api):
        await_jobs(installation)
        shell(BACK_UP, tmp_path, installation.environment)
        delete(api)
        bystanders = len(files_holding(installation.folder / "files", BYSTANDER))
        shell(COPY_LEDGER, tmp_path, installation.environment)
    backup = tmp_path / "backups/monday"
    assert files_holding(backup, PLANTED)
    assert {path.stat().st_mode & 0o77 for path in [backup, *backup.rglob("*")]} == {0}
    ours, copied = files_of(installation, "shop").name, tmp_path / "ledger-copy"
    assert len(list(copied.glob(f"{ours}/del_*.json"))) == 3  # The release made two.

    forgetful = installation.run("restore", backup)
    assert (forgetful.returncode, "--deletions" in forgetful.stderr) == (2, True)
    in_place = installation.run("restore", backup, "--deletions", tmp_path / "ledger-copy")
    assert (in_place.returncode, "overwrites nothing" in in_place.stderr) == (2, True)

    said = shell(RESTORE + REAPPLY, tmp_path, installation.environment)
    assert "deleted 1 of the type customer again" in said
    assert said.endswith("no deletion to apply again.\n")
    assert files_holding(installation.folder, PLANTED) == []
    assert len(files_holding(installation.folder / "files", BYSTANDER)) >= bystanders > 10
    reports = dict(sql(installation, "SELECT id, report_json FROM evaluations_evaluation"))
    assert facts["reports"].items() <= reports.items()


def test_the_first_releases_backup_restores_without_what_was_taken_away_since(
    on_each_database, tmp_path
):
    """One project's deletions since are in the release's own ledger, and one's in today's."""
    upgraded, restored = on_each_database("upgraded"), on_each_database("restored")
    facts = unpack(upgraded)
    assert files_holding(tmp_path / "backup/files" / files_of(upgraded, "other").name, PLANTED)
    with upgraded.api() as (_, api):
        await_jobs(upgraded)
        delete(api)
    assert upgraded.run("keys", "revoke", facts["key"].partition(".")[0]).returncode == 0

    result = restored.run("restore", tmp_path / "backup", "--deletions", upgraded.folder)
    assert (result.returncode, result.stderr) == (0, "")
    assert files_holding(restored.folder, PLANTED) == []
    with restored.api() as (_, api):
        assert Api(api.http, facts["key"]).request("GET", "usage").status_code == 401
        report = f"evaluations/{facts['report_id']}"
        assert api.get(report)["report"] == facts["answers"][report]["report"]
