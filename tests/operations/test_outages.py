import errno
import sqlite3
from io import BytesIO

import polars as pl
import psycopg
import pytest
from botocore.exceptions import ClientError, EndpointConnectionError
from django.core.files import File
from django.core.files.storage import default_storage
from django.db import OperationalError

from tessera_core.errors import Unavailable, refusal_from
from tessera_core.jobs.outages import outage_behind
from tessera_core.uploads import storage
from tests.client import refusal


def caused_by(cause, kind=OperationalError):
    error = kind("It failed.")
    error.__cause__ = cause
    return error


def from_sqlite(*statements):
    database = sqlite3.connect(":memory:")
    with pytest.raises(sqlite3.OperationalError) as raised:
        database.executescript(";".join(statements))
    database.close()
    return caused_by(raised.value)


def from_bucket(status):
    return caused_by(ClientError({"ResponseMetadata": {"HTTPStatusCode": status}}, "Get"), OSError)


CASES = {
    "no space": (OSError(errno.ENOSPC, "No space"), "disk_full"),
    "quota": (caused_by(OSError(errno.EDQUOT, "Quota"), ValueError), "disk_full"),
    "polars": (pl.exceptions.ComputeError("No space left on device (os error 28)"), "disk_full"),
    "sqlite full": (from_sqlite("pragma max_page_count = 1", "create table t (a)"), "disk_full"),
    "postgres full": (caused_by(psycopg.errors.DiskFull()), "disk_full"),
    "postgres gone": (caused_by(psycopg.OperationalError()), "database_unavailable"),
    "deadlock": (caused_by(psycopg.errors.DeadlockDetected()), "database_unavailable"),
    "bucket gone": (EndpointConnectionError(endpoint_url="x"), "storage_unavailable"),
    "bucket busy": (from_bucket(503), "storage_unavailable"),
    "bucket refuses": (from_bucket(403), None),
    "bad sql": (from_sqlite("select * from nothing"), None),
    "past a limit": (caused_by(psycopg.errors.ProgramLimitExceeded()), None),
    "bug": (KeyError("x"), None),
}


@pytest.mark.parametrize(("error", "reason"), CASES.values(), ids=CASES)
def test_an_outage_is_told_from_a_bug(error, reason):
    assert getattr(outage_behind(error), "reason", None) == reason


def test_the_api_and_the_pages_answer_503(api, client, monkeypatch):
    def fail(*_, **__):
        raise CASES["postgres gone"][0]

    monkeypatch.setattr("django.db.models.QuerySet._fetch_all", fail)
    answer = api.request("GET", "usage")
    assert refusal(answer) == (503, "unavailable", "database_unavailable")
    assert answer.headers["Retry-After"] == "5"
    assert isinstance(refusal_from(answer.json()["error"]), Unavailable)
    page = client.get("/sign-in/1/token")
    assert (page.status_code, "database is not answering" in page.text) == (503, True)


def test_a_file_that_could_not_be_written_whole_is_not_kept():
    class Endless(File):
        def chunks(self, *_):
            yield b"the start"
            raise OSError(errno.ENOSPC, "No space")

    with pytest.raises(OSError, match="No space"):
        default_storage.save("partial/file", Endless(BytesIO()))
    assert storage.keys_under("partial/") == set()


def test_a_forms_large_file_has_no_name_that_a_crash_could_leave_behind(rf, settings, tmp_path):
    settings.FILE_UPLOAD_TEMP_DIR = tmp_path
    data = bytes(range(256)) * 12_000
    request = rf.post("/", {"a": File(BytesIO(data), "a.csv"), "b": File(BytesIO(b"b"), "b.csv")})
    files = [(each.name, each.size, each.read()) for each in request.FILES.values()]
    assert files == [("a.csv", len(data), data), ("b.csv", 1, b"b")]
    assert list(tmp_path.iterdir()) == []
    request.close()


def test_probes_answer_under_any_name_and_without_https(db, client, settings):
    settings.SECURE_SSL_REDIRECT = True
    answers = [client.get(path, HTTP_HOST="10.1.2.3") for path in ("/livez", "/readyz", "/healthz")]
    assert [(each.status_code, each.json()["status"]) for each in answers] == [
        *[(200, "ok")] * 2,
        (503, "no_worker"),
    ]
    assert client.get("/v1/usage", HTTP_HOST="10.1.2.3").status_code == 400
