import pytest
from click.testing import CliRunner

from tessera.cli import main
from tests.installation import Installation


@pytest.fixture(scope="package")
def served(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("served")).api() as (_, api):
        yield api


@pytest.fixture
def tessera(db, monkeypatch):
    """The command, run in this process."""
    monkeypatch.setattr("tessera_site.startup.set_up_django", lambda: None)
    return lambda line, **options: CliRunner().invoke(main, line, **options)
