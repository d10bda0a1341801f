"""What every command does first."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import django
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock

_MIGRATION_LOCK = int.from_bytes(b"tessera")


def set_up_django() -> None:
    # Not a default: the shell may be set up for some other Django project.
    os.environ["DJANGO_SETTINGS_MODULE"] = "tessera_site.settings"
    django.setup()


def migrate() -> None:
    with _alone():
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, skip_checks=True)


@contextmanager
def _alone() -> Iterator[None]:
    """Processes that start together take turns, even on different machines."""
    if connection.vendor != "postgresql":
        with FileLock(settings.TESSERA_DATA_DIR / "migrate.lock"):
            yield
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [_MIGRATION_LOCK])
        try:
            yield
        finally:
            cursor.execute("SELECT pg_advisory_unlock(%s)", [_MIGRATION_LOCK])
