import gc
import os
from functools import partial

import httpx
import pytest
from django.core.wsgi import get_wsgi_application
from django.db import connection

from tessera.data_folder import operator
from tessera_core.jobs import runner
from tessera_core.jobs.models import Job
from tessera_core.projects.models import Role
from tessera_core.projects.services import create_key, ensure_project
from tessera_site.client import Client
from tests.client import Api
from tests.installation import Installation
from tests.shop import Shop

gc.set_threshold(100_000)  # As the command and the worker do.


def pytest_collection_finish():
    gc.freeze()  # The modules and the tests last until the end, so no collection need visit them.


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """The files are thrown away. `tests/durability` still sees each call, and models its effect."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", os.fstat)
        yield


def run_jobs(most=10_000):
    for _ in range(most):
        job = Job.objects.filter(state=Job.State.QUEUED).order_by("pk").first()
        if job is None:
            return
        runner.run(job.pk)


@pytest.fixture(scope="session")
def application():
    return get_wsgi_application()


@pytest.fixture
def connect(db, application, monkeypatch):
    """Makes a client with a new key. Jobs run only while a client waits for one."""
    # A request must not close the connection that holds the test's transaction.
    monkeypatch.setattr(connection, "close_if_unusable_or_obsolete", lambda: None)

    def connect(project="shop", environment="live", role="admin"):
        actor = operator(ensure_project(project, by="tests"), environment)
        http = httpx.Client(transport=httpx.WSGITransport(application), base_url="http://localhost")
        return Api(http, create_key(actor, role=Role(role), name="tests"), run_jobs)

    return connect


@pytest.fixture
def api(connect):
    return connect()


@pytest.fixture
def python(api, monkeypatch):
    """The Python client, on the `api` fixture's key and connection."""
    with monkeypatch.context() as patch:  # Its own transport would load every certificate.
        patch.setattr(httpx, "Client", partial(httpx.Client, transport=httpx.BaseTransport()))
        client = Client("http://localhost", api.key)
    api.http.headers.update(client._http.headers)
    client._http = api.http
    monkeypatch.setattr("tessera_site.client.http.time.sleep", lambda seconds: api.run_jobs())
    return client


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def installation(tmp_path):
    return Installation(tmp_path / "data")
