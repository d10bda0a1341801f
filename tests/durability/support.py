"""Power cuts at every step of an action."""

import pytest
from django.core.files.storage import default_storage
from django.db import connection

from tessera_core.uploads.references import named_files
from tests.durability.disk import Disk

on_sqlite = pytest.mark.skipif(connection.vendor != "sqlite", reason="copies SQLite's file")
on_postgresql = pytest.mark.skipif(connection.vendor == "sqlite", reason="needs PostgreSQL")


def scores(*ids):
    rows = "".join(f"{each},2026-01-01T00:00:00Z,0.5\n" for each in ids)
    return f"customer_id,scored_at,score\n{rows}".encode()


def restarts(root, monkeypatch, action):
    """Stops at each state that a power cut during the action could leave."""
    with monkeypatch.context() as patch:
        disk = Disk(root, patch)
        with connection.execute_wrapper(disk.around_a_query):
            action()
        disk.cut()
    for wreck in disk.wrecks:
        disk.restart_from(wreck)
        lost = [each for each in named_files() if not default_storage.exists(each.key)]
        assert not lost, lost
        yield
