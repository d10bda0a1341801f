"""What every command does first."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

import django
from django.apps import apps
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.core.management.sql import emit_post_migrate_signal
from django.db import connection
from django.db.migrations import Migration, RunPython
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder
from filelock import FileLock

from tessera_core.jobs.outages import outage_behind

_MIGRATION_LOCK = int.from_bytes(b"tessera")
# Their tables may be ahead of the installed library, and hold nothing that we would misread.
_LIBRARIES = {"admin", "auth", "axes", "contenttypes", "rest_framework_api_key", "sessions"}


def set_up_django() -> None:
    # Not a default: the shell may be set up for some other Django project.
    os.environ["DJANGO_SETTINGS_MODULE"] = "tessera_site.settings"
    django.setup()


def set_up_as_a_guest() -> None:
    """In someone else's program, whose clock, logging and environment must stay as they are."""
    # A notebook runs its cells in an event loop, one at a time, which Django cannot know.
    os.environ.setdefault("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
    if not settings.configured:
        ours = vars(import_module("tessera_site.settings"))
        # Unlike a module of settings, these do not move the process to their TIME_ZONE.
        settings.configure(**{k: v for k, v in ours.items() if k.isupper()}, LOGGING_CONFIG=None)
    if not hasattr(settings, "TESSERA_DATA_DIR"):
        raise ImproperlyConfigured(
            "This program runs another Django project. Start `tessera serve`, and set TESSERA_URL."
        )
    if not apps.ready:
        django.setup()


def migrate() -> None:
    with _alone():
        executor = MigrationExecutor(connection)
        if later := later_migrations(
            map(".".join, executor.loader.applied_migrations), executor.loader
        ):
            raise ImproperlyConfigured(
                f"A later version of Tessera upgraded this database ({later[0]}), and this one "
                "would misread it. Install that version, or restore a backup from before it."
            )
        plan = executor.migration_plan(executor.loader.graph.leaf_nodes())
        if plan and not executor.loader.applied_migrations:
            _create_tables([each for each, _ in plan], executor.recorder)
        elif plan:
            call_command("migrate", verbosity=0, skip_checks=True)


def _create_tables(history: list[Migration], recorder: MigrationRecorder) -> None:
    """A new database gets today's tables at once, since replaying their history takes seconds."""
    recorder.ensure_schema()
    with connection.schema_editor() as editor:
        for model in apps.get_models():
            if model._meta.can_migrate(connection):
                editor.create_model(model)
        for migration in history:
            for step in () if migration.app_label in _LIBRARIES else migration.operations:
                if isinstance(step, RunPython) and not step.elidable:
                    step.code(apps, editor)  # type: ignore[arg-type]
            recorder.record_applied(migration.app_label, migration.name)
    emit_post_migrate_signal(0, False, connection.alias)


def later_migrations(applied: Iterable[str], loader: MigrationLoader) -> list[str]:
    """Those that this version does not have, each as `app.name`."""
    unknown = set(applied) - set(map(".".join, loader.disk_migrations))
    return sorted(each for each in unknown if each.partition(".")[0] not in _LIBRARIES)


def database_is_out(error: Exception) -> bool:
    """The driver gives a wrong password or name the same error as a server that is down."""
    if connection.vendor == "postgresql" and connection.connection is None:
        from psycopg import pq
        from psycopg.conninfo import make_conninfo

        given = connection.get_connection_params().items()
        with suppress(connection.Database.ProgrammingError):  # type: ignore[attr-defined]
            address = make_conninfo("", **{k: v for k, v in given if isinstance(v, str | int)})
            return pq.PGconn.ping(address.encode()) in (pq.Ping.NO_RESPONSE, pq.Ping.REJECT)
        return False
    return connection.connection is not None and outage_behind(error) is not None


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
