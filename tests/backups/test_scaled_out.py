"""The manual's backup and restore of PostgreSQL with a bucket."""

import os
import re
import shutil

import psycopg
import pytest
from django.conf import settings
from django.db import connection

from tests.backups.manual import BACK_UP, RESTORE_SCALED_OUT, shell
from tests.erasure.world import BYSTANDER, PLANTED, delete, holds, plant
from tests.installation import Installation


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
def test_a_restored_bucket_has_everyone_but_those_deleted_since(
    api,
    bucket,
    new_database,
    tmp_path,
):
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
