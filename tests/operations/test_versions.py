"""No version of Tessera opens a database that a later one has upgraded."""

import re
import sqlite3
from contextlib import closing

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.db import DatabaseError, connection
from django.db.migrations.recorder import MigrationRecorder

from tessera_core.entities.crypto import check_key
from tessera_core.entities.models import KeyCheck
from tessera_site.startup import migrate


@pytest.mark.parametrize("app", ["entities", "an_app_to_come"])
def test_a_migration_that_this_version_lacks_stops_it(db, app):
    MigrationRecorder(connection).record_applied(app, "9999_later")
    with pytest.raises(ImproperlyConfigured, match=rf"A later version .*\({app}.9999_later\)"):
        migrate()


def test_a_later_version_of_a_library_does_not(db):
    MigrationRecorder(connection).record_applied("axes", "9999_later")
    assert migrate() is None


def test_what_the_first_release_does_at_start_up_fails_and_says_why(db):
    check_key()
    with pytest.raises(DatabaseError, match="A later Tessera upgraded this database"):
        KeyCheck.objects.get_or_create(pk=1, defaults={"digest": "its own"})


def shape_of(path):
    """What a SQLite database is made of, whatever the order of its columns."""
    with closing(sqlite3.connect(path)) as database:
        made = database.execute("SELECT type, name, sql FROM sqlite_master WHERE sql IS NOT NULL")
        words = {
            (kind, name): sorted(re.findall(r"\w+", sql)) for kind, name, sql in made.fetchall()
        }
        return words, set(database.execute("SELECT app, name FROM django_migrations"))


def test_a_new_database_is_the_one_that_its_migrations_would_make(db, installation):
    if connection.vendor != "sqlite":
        pytest.skip("needs SQLite")
    assert installation.run("keys", "create", "--project", "shop").returncode == 0
    migrated = connection.settings_dict["NAME"]
    assert shape_of(installation.folder / "tessera.sqlite3") == shape_of(migrated)
