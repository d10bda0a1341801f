"""A restore gives nobody back a key, a role, a password or a session that they have lost since."""

import errno
import sqlite3
from contextlib import closing, contextmanager

import pytest
from click.testing import CliRunner
from django.contrib.auth.models import User
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import connection, transaction
from django.test import Client

from tessera.cli import backups as commands
from tessera.cli import local
from tessera.data_folder import operator
from tessera_core.errors import FailedPrecondition
from tessera_core.jobs import relay
from tessera_core.projects import services
from tessera_core.projects.models import AccessChange, AuditEntry, Membership, Project, Role
from tessera_core.uploads import storage
from tessera_core.web.sign_in import sign_in_path
from tessera_site import server
from tessera_site.backups import access, taking
from tessera_site.settings import file_storage

OLD, NEW = "a long first phrase", "a long second phrase"


@pytest.fixture(autouse=True)
def store(settings, tmp_path):
    files = file_storage("")
    files["OPTIONS"]["location"] = tmp_path / "files"
    settings.STORAGES = settings.STORAGES | {"default": files}


@pytest.fixture
def project(api):
    return Project.objects.get()


def member(name, project, role=Role.ADMIN, *, superuser=False, password=OLD):
    return services.create_user(
        name, password=password, project=project, role=role, superuser=superuser, by="t"
    )


def signed_in(name, password=OLD):
    browser = Client()
    browser.post("/sign-in", {"username": name, "password": password})
    return browser


def is_in(browser):
    return browser.get("/password").status_code == 200


def roles():
    return dict(Membership.objects.values_list("user__username", "role"))


def revoke(api, project):
    services.revoke_key(operator(project), prefix=api.key.partition(".")[0])


@contextmanager
def forgotten():
    """What happens inside reaches the ledger, and a restore then takes it out of the database."""
    with transaction.atomic():
        yield
        access.write_new_entries()
        transaction.set_rollback(True)


def test_everything_that_was_taken_away_stays_away(api, connect, project):
    kept_key = connect()
    gone, lowered, paused, renewed = (member(name, project) for name in "abcd")
    root, _ = (member(name, project, superuser=True) for name in ("root", "other"))
    member("self", project)
    browsers = [signed_in(name) for name in "abcd"]
    with forgotten():
        revoke(api, project)
        services.remove_member(gone, project=project, by="t")
        services.grant_role(lowered, project=project, role=Role.VIEWER, by="t")
        services.set_active(paused, active=False, by="t")
        services.set_password(renewed, password=NEW, by="t")
        services.set_superuser(root, superuser=False, by="t")
        form = {"old_password": OLD, "new_password1": NEW, "new_password2": NEW}
        signed_in("self").post("/password", form)
    assert all(map(is_in, browsers))

    assert len(access.reapply_changes()) == 7
    assert [each.request("GET", "usage").status_code for each in (api, kept_key)] == [401, 200]
    assert ("a" in roles(), roles()["b"]) == (False, "viewer")
    assert not any(map(is_in, browsers))
    assert not any(is_in(signed_in(name)) for name in ("c", "d", "self"))
    assert all(is_in(signed_in(name, NEW)) for name in ("d", "self"))
    assert [user.username for user in User.objects.filter(is_superuser=True)] == ["other"]
    assert AuditEntry.objects.filter(action="access.changed_again").count() == 7


def test_nothing_is_granted_and_what_was_given_back_is_not_taken(project):
    raised, returned = member("a", project, Role.VIEWER), member("b", project)
    with forgotten():
        services.grant_role(raised, project=project, role=Role.ADMIN, by="t")
        services.set_superuser(raised, superuser=True, by="t")
        member("newcomer", project)
        services.remove_member(returned, project=project, by="t")
        services.grant_role(returned, project=project, role=Role.ADMIN, by="t")
        for active in (False, True):
            services.set_active(returned, active=active, by="t")
    assert access.reapply_changes() == []
    assert roles() == {"a": "viewer", "b": "admin"}
    assert set(User.objects.values_list("is_active", "is_superuser")) == {(True, False)}


def test_an_entry_is_applied_once_and_never_over_a_later_change(project):
    user = member("a", project)
    with forgotten():
        services.remove_member(user, project=project, by="t")
        services.set_password(user, password="one that has leaked", by="t")
    services.set_password(user, password=NEW, by="t")
    access.write_new_entries()
    assert access.reapply_changes() == ["a is no longer in shop"]
    services.grant_role(user, project=project, role=Role.ANALYST, by="t")
    browser = signed_in("a", NEW)
    assert (access.reapply_changes(), roles(), is_in(browser)) == ([], {"a": "analyst"}, True)


def test_what_changed_before_the_ledger_carried_access_is_noted_on_upgrading(api, project):
    gone, renewed = member("a", project), member("b", project)
    AccessChange.objects.all().delete()
    with forgotten():
        revoke(api, project)
        services.remove_member(gone, project=project, by="t")
        services.set_password(renewed, password=NEW, by="t")
        AccessChange.objects.all().delete()
        access.reapply_changes()
    assert len(access.reapply_changes()) == 3
    assert (api.request("GET", "usage").status_code, roles()) == (401, {"b": "admin"})


def test_a_key_is_revoked_while_the_store_is_out_and_a_worker_tells_the_ledger(
    api, project, monkeypatch, django_capture_on_commit_callbacks
):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, django_capture_on_commit_callbacks(execute=True):
        patch.setattr(default_storage, "save", no_room)
        revoke(api, project)
    assert (api.request("GET", "usage").status_code, storage.keys_under("")) == (401, set())
    monkeypatch.setattr(access, "_next_check", float("inf"))
    relay.upkeep.send(None)
    assert len(storage.keys_under(access.FOLDER)) == 1


def test_a_server_applies_them_before_it_listens(api, project, monkeypatch, settings):
    def listen(host, port):
        raise InterruptedError(api.request("GET", "usage").status_code)

    with forgotten():
        revoke(api, project)
    settings.TESSERA_EMBEDDED = False
    monkeypatch.setattr(access, "_next_check", 0.0)
    monkeypatch.setattr(server, "Stop", object)
    monkeypatch.setattr(server, "_listen", listen)
    with pytest.raises(InterruptedError, match="401"):
        server.serve(host="127.0.0.1", port=0, announce=print)


def test_the_ledger_shows_no_name_or_hash_and_takes_no_forged_entry(project, tmp_path):
    user = member("ada-lovelace", project)
    services.set_password(user, password=NEW, by="t")
    access.write_new_entries()
    written = b"".join(path.read_bytes() for path in tmp_path.glob("files/deletions/access/*"))
    assert (bool(written), b"ada-lovelace" in written, b"md5$" in written) == (True, False, False)
    assert not AccessChange.objects.filter(facts__isnull=False).exists()
    default_storage.save(f"{access.FOLDER}acc_{'1' * 26}", ContentFile(b'{"facts": []}'))
    with pytest.raises(FailedPrecondition, match="damaged"):
        access.reapply_changes()


def test_a_session_or_a_link_that_was_spent_since_does_not_come_back(project, monkeypatch):
    member("a", project)
    browser, link = signed_in("a"), sign_in_path(member("b", project, password=None), then="/")
    monkeypatch.setattr(local, "start_locally", lambda: None)
    assert "signed out" in CliRunner().invoke(commands.reapply_deletions).output
    assert (is_in(browser), Client().get(link).status_code) == (False, 403)


@pytest.mark.skipif(connection.vendor != "sqlite", reason="restores into a data folder")
@pytest.mark.django_db(transaction=True)
def test_the_command_restores_without_them(api, project, installation, tmp_path):
    user = member("a", project)
    signed_in("a")
    taking.take_backup(tmp_path / "backup", by="t")
    revoke(api, project)
    services.remove_member(user, project=project, by="t")
    result = installation.run("restore", tmp_path / "backup", "--deletions", tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert "is revoked." in result.stdout
    with closing(sqlite3.connect(installation.folder / "tessera.sqlite3")) as database:
        for rows in ("projects_apikey WHERE NOT revoked", "projects_membership", "django_session"):
            assert database.execute(f"SELECT * FROM {rows}").fetchall() == []
