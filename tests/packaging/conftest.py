from uuid import uuid4

import pytest

from tests.installation import Installation
from tests.scaled_out.conftest import postgres, pytest_runtest_makereport

__all__ = ["postgres", "pytest_runtest_makereport"]


@pytest.fixture(params=["sqlite", "postgresql"])
def on_each_database(request, tmp_path):
    """Makes an installation with an empty database of its own."""

    def install(name):
        if request.param == "sqlite":
            return Installation(tmp_path / name)
        server, database = request.getfixturevalue("postgres"), f"test{uuid4().hex}"
        server.create(database)
        return Installation(tmp_path / name, DATABASE_URL=server.url(database))

    return install
