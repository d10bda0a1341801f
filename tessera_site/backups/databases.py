"""Copying a whole database out and in, by SQLite's backup API or PostgreSQL's own programs."""

import os
import shutil
import sqlite3
import subprocess
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from django.db import connection
from psycopg.conninfo import make_conninfo

from foundation.errors import FailedPrecondition


@contextmanager
def snapshot() -> Iterator[Callable[[Path], None]]:
    """Inside, queries and the function that dumps see the same moment. Writers are not held up."""
    with connection.cursor() as cursor:
        try:
            if connection.vendor == "sqlite":
                cursor.execute("BEGIN DEFERRED")
                cursor.execute("SELECT count(*) FROM sqlite_master")  # The first read fixes it.
                cursor.fetchall()
                yield _dump_sqlite
            else:
                cursor.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
                cursor.execute("SELECT pg_export_snapshot()")
                yield partial(_dump_postgresql, cursor.fetchone()[0])
        finally:
            cursor.execute("ROLLBACK")


def load(dump: Path) -> None:
    """Into an empty database, whole or not at all."""
    if connection.vendor != "sqlite":
        _run("pg_restore", "--single-transaction", "--no-owner", "--no-privileges", str(dump))
        return
    connection.ensure_connection()
    with closing(sqlite3.connect(f"{dump.resolve().as_uri()}?immutable=1", uri=True)) as source:
        source.backup(connection.connection)


def _dump_sqlite(path: Path) -> None:
    with closing(sqlite3.connect(path)) as copy:
        connection.connection.backup(copy)
        copy.execute("PRAGMA journal_mode=DELETE")  # So that it is one file.


def _dump_postgresql(snapshot_id: str, path: Path) -> None:
    _run("pg_dump", "--format=custom", f"--snapshot={snapshot_id}", f"--file={path}")


def _run(program: str, *arguments: str) -> None:
    if not shutil.which(program):
        raise FailedPrecondition(
            "program_missing",
            f"{program} is not on the PATH. Install PostgreSQL's client programs, in the server's "
            "version or a later one.",
        )
    given = connection.get_connection_params()
    # In the environment, since any user of the machine can read a command's arguments.
    password = {"PGPASSWORD": given.pop("password")} if "password" in given else {}
    address = make_conninfo("", **{k: v for k, v in given.items() if isinstance(v, str | int)})
    command = [program, "--no-password", f"--dbname={address}", *arguments]
    result = subprocess.run(command, env=os.environ | password, capture_output=True, text=True)
    if result.returncode:
        raise FailedPrecondition("program_failed", f"{program} failed: {result.stderr.strip()}")
