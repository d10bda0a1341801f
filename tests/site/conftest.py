import pytest

from tests.installation import Installation


@pytest.fixture
def installation(tmp_path):
    return Installation(tmp_path / "data")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("served")).api() as (_, api):
        yield api
