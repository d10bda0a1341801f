"""What every command does first."""

import os

import django
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock


def set_up_django() -> None:
    # Not a default: the shell may be set up for some other Django project.
    os.environ["DJANGO_SETTINGS_MODULE"] = "tessera_site.settings"
    django.setup()


def migrate() -> None:
    with FileLock(settings.TESSERA_DATA_DIR / "migrate.lock"):
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, skip_checks=True)
