"""Copying a whole database out and in, by SQLite's backup API or PostgreSQL's own programs."""

import os
import re
import shutil
import sqlite3
import subprocess
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from django.db import connection
from psycopg.conninfo import make_conninfo

from tessera_core.errors import FailedPrecondition, Unavailable
from tessera_core.uploads import storage

# PostgreSQL does not promise that what its programs write will load into an earlier server.
NEWEST_PROGRAMS_TRIED = 18
_PREAMBLE_BYTES = 4096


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
        _load_postgresql(dump)
        return
    connection.ensure_connection()
    with closing(sqlite3.connect(f"{dump.resolve().as_uri()}?immutable=1", uri=True)) as source:
        source.backup(connection.connection)


def _dump_sqlite(path: Path) -> None:
    with closing(sqlite3.connect(path)) as copy:
        connection.connection.backup(copy)
        copy.execute("PRAGMA journal_mode=DELETE")  # So that it is one file.


def _dump_postgresql(snapshot_id: str, path: Path) -> None:
    """Only with programs that can also put it back into this server."""
    server = connection.connection.info.server_version // 10_000
    for program in ("pg_dump", "pg_restore"):
        version = int(re.findall(rb"\d+", _run(program, "--version"))[0])
        if not server <= version <= max(server, NEWEST_PROGRAMS_TRIED):
            raise FailedPrecondition(
                "program_unsuitable",
                f"{program} is of PostgreSQL {version} and the server of {server}, so the backup "
                f"might not restore. Put version {server}'s client programs first on the PATH.",
            )
    _connect("pg_dump", "--format=custom", f"--snapshot={snapshot_id}", f"--file={path}")
    if _unknown_settings(path):
        _run("psql", "--version")  # The restore will need it.


def _load_postgresql(dump: Path) -> None:
    options = "--single-transaction", "--no-owner", "--no-privileges", str(dump)
    if not (unknown := _unknown_settings(dump)):
        _connect("pg_restore", *options)
        return
    with storage.spool() as written, storage.spool() as script:
        _run("pg_restore", "--file=-", *options, stdout=written)
        written.seek(0)
        start = written.read(_PREAMBLE_BYTES)
        for name in unknown:
            start = start.replace(b"\nSET %s =" % name, b"\n-- %s =" % name, 1)
        script.write(start)
        shutil.copyfileobj(written, script)
        script.seek(0)
        _connect("psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", stdin=script)


def _unknown_settings(dump: Path) -> set[bytes]:
    """A later pg_restore begins by turning off features that the server has never heard of."""
    start = _run("pg_restore", "--schema-only", "--file=-", str(dump))[:_PREAMBLE_BYTES]
    with connection.cursor() as cursor:
        cursor.execute("SELECT name FROM pg_settings")
        known = {name.encode() for (name,) in cursor.fetchall()}
    return set(re.findall(rb"^SET (\w+) =", start, re.MULTILINE)) - known


def _connect(program: str, *arguments: str, **streams: Any) -> None:
    given = connection.get_connection_params()
    # In the environment, since any user of the machine can read a command's arguments.
    password = {"PGPASSWORD": given.pop("password")} if "password" in given else {}
    address = make_conninfo("", **{k: v for k, v in given.items() if isinstance(v, str | int)})
    login = "--no-password", f"--dbname={address}"
    _run(program, *login, *arguments, env=os.environ | password, **streams)


def _run(program: str, *arguments: str, stdout: Any = subprocess.PIPE, **options: Any) -> bytes:
    if not shutil.which(program):
        raise FailedPrecondition(
            "program_missing",
            f"{program} is not on the PATH. Install PostgreSQL's client programs, in the server's "
            "version.",
        )
    result = subprocess.run([program, *arguments], stdout=stdout, stderr=subprocess.PIPE, **options)
    if result.returncode:
        said = result.stderr.decode(errors="replace").strip()
        if not connection.is_usable():
            raise Unavailable("database_unavailable", f"{program} failed: {said}")
        raise FailedPrecondition("program_failed", f"{program} failed: {said}")
    return result.stdout or b""
