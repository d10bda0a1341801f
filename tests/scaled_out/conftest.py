import os
from contextlib import ExitStack
from itertools import count

import pytest

from tests.cluster import Cluster
from tests.services import BROKERS, NotInstalled, Postgres, Store

_numbers = count()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A missing program skips a test, except in CI."""
    if call.excinfo and call.excinfo.errisinstance(NotInstalled) and os.environ.get("CI") != "true":
        with pytest.raises(pytest.skip.Exception) as skipped:
            pytest.skip(str(call.excinfo.value))
        call.excinfo = skipped
    return (yield)


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as service:
        yield service


@pytest.fixture(scope="session")
def store():
    with Store() as service:
        yield service


@pytest.fixture(params=BROKERS)
def each_broker(request):
    with BROKERS[request.param]() as service:
        yield service


@pytest.fixture
def redis():
    with BROKERS["redis"]() as service:
        yield service


@pytest.fixture
def cluster_on(tmp_path, postgres, store):
    """Makes an installation with an empty database, and no process yet."""
    with ExitStack() as stack:

        def cluster_on(broker, **variables):
            name = f"test{next(_numbers)}"
            postgres.create(name)
            cluster = Cluster(tmp_path, name, postgres, broker, store, **variables)
            return stack.enter_context(cluster)

        yield cluster_on
