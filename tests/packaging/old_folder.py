"""A data folder that the first release wrote. `write_folder.py` makes these."""

import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import psycopg

from tests.installation import eventually

RELEASE = "28ee803"
DUMP = "postgresql.sql"


def archive_of(vendor):
    return Path(__file__).parent / "folders" / f"{RELEASE}-{vendor}.tar.xz"


def unpack(installation):
    """Fills the folder and the database, and returns what the release said about them.

    The release's backup is left beside the folder, as `backup`.
    """
    beside, on_postgresql = installation.folder.parent, installation.environment["DATABASE_URL"]
    with tarfile.open(archive_of("postgresql" if on_postgresql else "sqlite")) as archive:
        archive.extractall(beside, filter="data")
    (beside / "data").rename(installation.folder)
    if on_postgresql:
        sql(installation, (beside / DUMP).read_text())
    # As if the upgrade came at once: queued jobs and unused uploads would have timed out.
    sql(installation, "UPDATE jobs_job SET deadline = '2999-01-01' WHERE state = 'queued'")
    sql(installation, "UPDATE uploads_upload SET expires_at = '2999-01-01' WHERE job_id IS NULL")
    return json.loads((beside / "facts.json").read_text())


def sql(installation, statement):
    url = installation.environment["DATABASE_URL"]
    database = (
        psycopg.connect(url) if url else sqlite3.connect(installation.folder / "tessera.sqlite3")
    )
    with closing(database), database:
        cursor = database.execute(statement)
        return cursor.fetchall() if cursor.description else []


def await_jobs(installation):
    unfinished = "SELECT id FROM jobs_job WHERE state IN ('queued', 'running')"
    eventually(lambda: not sql(installation, unfinished), seconds=300, pause=0.2)


def files_of(installation, project):
    [(environment_id,)] = sql(
        installation,
        "SELECT e.id FROM projects_environment e JOIN projects_project p ON p.id = e.project_id "
        f"WHERE p.name = '{project}' AND e.name = 'live'",
    )
    return installation.folder / "files" / environment_id
