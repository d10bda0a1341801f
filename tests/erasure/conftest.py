import pytest

from tessera_core.projects.models import Environment


@pytest.fixture
def folder(api, settings):
    """Where the files of the `api` fixture's environment are stored."""
    environment = Environment.objects.get(project__name="shop", name="live")
    return settings.TESSERA_DATA_DIR / "files" / environment.id
