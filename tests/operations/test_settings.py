import os
import re
import runpy
import socket
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from django.core.exceptions import ImproperlyConfigured

from tessera_core.errors import FailedPrecondition
from tessera_core.uploads import storage
from tessera_site import environment
from tessera_site.operations.startup_checks import check_server
from tests.shop import csv

ROOT = Path(__file__).parents[2]


@pytest.fixture
def load(monkeypatch, tmp_path):
    def load(folder="data", **variables):
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", {"TESSERA_DATA_DIR": str(tmp_path / folder), **variables})
            return runpy.run_path(str(ROOT / "tessera_site/settings.py"))

    return load


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("DATABASE_URL", "mysql://user:hunter2@127.0.0.1/name"),
        ("DATABASE_URL", "postgres://user:hunter2/x@127.0.0.1/name"),
        ("DATABASE_URL", "host=127.0.0.1 password=hunter2"),
        ("CELERY_BROKER_URL", "memory://"),
        ("CELERY_BROKER_URL", "127.0.0.1:6379"),
        ("CELERY_BROKER_URL", "redis://:hunter2@127.0.0.1:port"),
        ("TESSERA_STORAGE_URL", "bucket/files"),
        ("TESSERA_STORAGE_URL", "s3://key:hunter2@bucket/files"),
        ("TESSERA_STORAGE_URL", "s3://[bucket"),
        ("TESSERA_PUBLIC_URL", "tessera.example.com"),
        ("TESSERA_PUBLIC_URL", "https://example.com/tessera"),
        ("TESSERA_TRUSTED_PROXIES", "nginx"),
        ("TESSERA_ALLOWED_HOSTS", "https://tessera.example.com"),
        ("TESSERA_ALLOWED_HOSTS", "a.example.com,b.example.com:8000"),
        ("DATABASE_URL", "postgres://user:hunter2@127.0.0.1"),
        ("DATABASE_URL", "postgres://user:hunter2,x/y@127.0.0.1/name"),
        ("DATABASE_URL", "postgres://user:1/hunter2@127.0.0.1/name"),
        ("DATABASE_URL", "sqlite://"),
        ("TESSERA_WEBHOOK_NETWORKS", "intranet"),
        ("TESSERA_EMAIL_URL", "filemail://user:hunter2@/tmp"),
        ("TESSERA_EMAIL_URL", "smtp://user:hunter2@"),
        ("TESSERA_LOG_FORMAT", "xml"),
        ("TESSERA_WEB_PROCESSES", "0"),
        ("TESSERA_READS_PER_MINUTE", "-1"),
        ("TESSERA_WORKER_TIMEOUT_SECONDS", "1"),
    ],
)
def test_a_bad_value_is_named_and_a_password_is_not(load, name, value):
    with pytest.raises(ImproperlyConfigured, match=f"{name} must") as raised:
        load(**{name: value})
    assert "hunter2" not in str(raised.value)


def test_a_mail_server_needs_a_sender(load):
    server = {"TESSERA_EMAIL_URL": "smtp+tls://ann:a%40b@mail.example.com:587"}
    sender = {"TESSERA_EMAIL_FROM": "tessera@example.com"}
    found = load(**server, **sender)
    names = ("HOST", "PORT", "HOST_PASSWORD", "USE_TLS")
    assert [found[f"EMAIL_{name}"] for name in names] == ["mail.example.com", 587, "a@b", True]
    assert load(**sender)["TESSERA_EMAIL_FROM"] == ""
    with pytest.raises(ImproperlyConfigured, match="TESSERA_EMAIL_FROM must"):
        load(**server)


def test_host_names_may_be_patterns_or_addresses(load):
    names = ["*", ".example.com", "Tessera.example.com", "10.0.0.1", "[fd00::1]"]
    assert load(TESSERA_ALLOWED_HOSTS=", ".join(names))["ALLOWED_HOSTS"][3:] == names


def test_the_database_is_private_in_a_folder_that_is_not(load, tmp_path):
    (tmp_path / "data/lost+found").mkdir(parents=True)
    with closing(sqlite3.connect(load()["DATABASES"]["default"]["NAME"])) as database:
        database.executescript("PRAGMA journal_mode=WAL; CREATE TABLE sessions (key)")
        assert [path.stat().st_mode & 0o77 for path in tmp_path.glob("data/*sqlite3*")] == [0] * 3


def test_a_database_that_cannot_be_used_is_named(installation):
    installation.folder.mkdir()
    (installation.folder / "tessera.sqlite3").write_text("Not a database. " * 20)
    result = installation.run("projects")
    assert (result.returncode, "Check DATABASE_URL" in result.stderr) == (2, True)


def test_a_database_that_is_down_is_an_outage(installation):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        url = f"postgres://user@127.0.0.1:{silent.getsockname()[1]}/name"
        result = installation.run("projects", DATABASE_URL=url)
    assert (result.returncode, "Check DATABASE_URL" in result.stderr) == (6, True)


def test_the_manual_lists_every_setting(load):
    load()
    manual = (ROOT / "docs/operations.md").read_text()
    listed = set(re.findall(r"`((?:TESSERA|DATABASE|CELERY)_[A-Z_]+)`", manual))
    assert listed | {"TESSERA_URL", "TESSERA_API_KEY"} == environment._known


def test_servers_that_share_no_folder_sign_alike(load):
    scaled_out = {"CELERY_BROKER_URL": "redis://127.0.0.1:1", "TESSERA_PSEUDONYM_KEY": "1" * 32}
    key = load("a", **scaled_out)["SECRET_KEY"]
    assert load("b", **scaled_out)["SECRET_KEY"] == key
    assert load("b", **scaled_out | {"TESSERA_PSEUDONYM_KEY": "2" * 32})["SECRET_KEY"] != key
    with pytest.raises(ImproperlyConfigured, match="too short"):
        load(**scaled_out | {"TESSERA_PSEUDONYM_KEY": "RANDOM"})


def test_a_misspelt_variable_gets_the_right_name(db, monkeypatch, caplog):
    monkeypatch.setenv("TESSERA_WORKER_THREAD", "2")
    monkeypatch.setenv("TESSERA_SOMETHING_ELSE", "2")
    check_server()
    [warning] = caplog.messages
    assert warning.endswith("Did you mean TESSERA_WORKER_THREADS?")


def test_https_needs_a_proxy_and_a_strong_key(db, settings):
    settings.SECURE_SSL_REDIRECT = True
    with pytest.raises(FailedPrecondition, match="Set TESSERA_TRUSTED_PROXIES"):
        check_server()
    settings.TESSERA_TRUSTED_PROXIES = ["127.0.0.1"]
    check_server()
    settings.SECRET_KEY = "secret"
    with pytest.raises(FailedPrecondition, match="TESSERA_SECRET_KEY is too weak"):
        check_server()


@pytest.mark.parametrize("name", ["CELERY_BROKER_URL", "DATABASE_URL"])
def test_a_process_with_other_files_than_the_rest_does_not_start(api, shop, monkeypatch, name):
    monkeypatch.setenv(name, "set")
    upload_id = api.register("comparator", csv(shop.scores(1)))["upload_id"]
    check_server()
    for key in storage.keys_under(""):
        if upload_id in key:
            storage.discard(key)
    with pytest.raises(FailedPrecondition, match="same TESSERA_STORAGE_URL"):
        check_server()


def test_a_program_that_a_test_starts_inherits_no_database(db):
    assert "DATABASE_URL" not in os.environ
