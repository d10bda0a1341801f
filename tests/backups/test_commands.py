"""The commands of docs/backups.md, run as they are written."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import psycopg
import pytest
from django.conf import settings
from django.db import connection

from tests.erasure.test_everywhere import bucket  # noqa: F401
from tests.erasure.world import BYSTANDER, PLANTED, delete, files_holding, holds, plant
from tests.installation import Installation
from tests.packaging.old_folder import sql, unpack

PAGE = (Path(__file__).resolve().parents[2] / "docs/backups.md").read_text()
BACK_UP, RESTORE, RESTORE_SCALED_OUT, COPY_LEDGER, REAPPLY = re.findall(
    r"```sh\n(.*?)```", PAGE, re.DOTALL
)


def shell(script, folder, variables):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    result = subprocess.run(
        ["sh", "-ec", script],
        cwd=folder,
        env=variables | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_a_restored_data_folder_has_everyone_but_those_deleted_since(tmp_path):
    installation = Installation(tmp_path / "tessera-data")
    facts = unpack("ecc4a37", installation.folder)
    with installation.api() as (_, api):
        shell(BACK_UP, tmp_path, installation.environment)
        delete(api)
        bystanders = len(files_holding(installation.folder / "files", BYSTANDER))
        shell(COPY_LEDGER, tmp_path, installation.environment)
    backup = tmp_path / "backups/monday"
    assert files_holding(backup, PLANTED)
    assert {path.stat().st_mode & 0o77 for path in [backup, *backup.rglob("*")]} == {0}
    assert len(list((tmp_path / "ledger-copy").glob("env_*/del_*.json"))) == 1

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


@pytest.fixture
def new_database():
    name = f"{connection.settings_dict['NAME']}_restored"
    with psycopg.connect(os.environ["TEST_DATABASE_URL"], autocommit=True) as server:
        server.execute(f'DROP DATABASE IF EXISTS "{name}"')
        server.execute(f'CREATE DATABASE "{name}"')
        yield name
        server.execute(f'DROP DATABASE "{name}"')


@pytest.mark.skipif(
    not (os.environ.get("TEST_DATABASE_URL") and shutil.which("pg_dump")),
    reason="needs TEST_DATABASE_URL and pg_dump",
)
@pytest.mark.django_db(transaction=True)
def test_so_has_a_restored_database_with_its_bucket(api, bucket, new_database, tmp_path):  # noqa: F811
    def holding(prefix, entity_id):
        versions = [each for each in bucket.object_versions.filter(Prefix=prefix) if each.size]
        return sum(holds(each.get()["Body"].read(), entity_id) for each in versions)

    server = os.environ["TEST_DATABASE_URL"].rpartition("/")[0]
    query = f"?endpoint_url={bucket.meta.client.meta.endpoint_url}&region_name=us-east-1"
    variables = Installation(tmp_path / "data").environment | {
        "TESSERA_PSEUDONYM_KEY": settings.TESSERA_PSEUDONYM_KEY,
        "DATABASE_URL": f"{server}/{connection.settings_dict['NAME']}",
        "NEW_DATABASE_URL": f"{server}/{new_database}",
        "TESSERA_STORAGE_URL": f"s3://proof/tessera{query}",
        "NEW_STORAGE_URL": f"s3://proof/restored{query}",
    }
    plant(api)
    assert "does not hold TESSERA_PSEUDONYM_KEY" in shell(BACK_UP, tmp_path, variables)
    delete(api)
    said = shell(RESTORE_SCALED_OUT + "tessera audit --limit 2", tmp_path, variables)
    assert re.search("entities.deleted_again.*backup.restored", said, re.DOTALL)
    assert holding("restored/", PLANTED) == 0
    assert holding("restored/", BYSTANDER) == holding("tessera/", BYSTANDER) > 10
