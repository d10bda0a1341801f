"""Writes the data folders that the upgrade tests open, with the code of the first release.

    python -m tests.packaging.write_folder

Each archive holds the folder, a backup, and what the release answered about everything in it.
"""

import os
import subprocess
import sys
import tarfile
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.packaging.old_folder import DUMP, RELEASE, archive_of
from tests.services import Postgres

HERE = Path(__file__).resolve().parent


def write(code, database_url=""):
    with TemporaryDirectory() as name:
        written = Path(name)
        variables = {
            "PATH": os.environ["PATH"],
            "PYTHONPATH": code,
            "TESSERA_DATA_DIR": "data",
            "DATABASE_URL": database_url,
        }
        script = [sys.executable, "-P", HERE / "fill_folder.py"]
        subprocess.run(script, cwd=written, env=variables, check=True)
        if database_url:
            (written / DUMP).write_text(plain_sql(database_url))
        path = archive_of("postgresql" if database_url else "sqlite")
        with tarfile.open(path, "w:xz", preset=9) as archive:
            for each in sorted(written.iterdir()):
                archive.add(each, each.name, filter=without_owner)


def plain_sql(database_url):
    """Without psql's own commands, so that any client can load it into any version."""
    command = ["pg_dump", "--inserts", "--no-owner", "--no-privileges", database_url]
    lines = subprocess.check_output(command, text=True).splitlines(keepends=True)
    return "".join(line for line in lines if not line.startswith(("\\restrict", "\\unrestrict")))


def without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with TemporaryDirectory() as code, Postgres() as postgres:
        tree = subprocess.check_output(["git", "archive", RELEASE], cwd=HERE.parents[1])
        with tarfile.open(fileobj=BytesIO(tree)) as source:
            source.extractall(code, filter="data")
        write(code)
        write(code, postgres.url("postgres"))
