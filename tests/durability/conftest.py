import pytest

from tessera_site.settings import file_storage
from tests.erasure.conftest import bucket, folder

__all__ = ["bucket", "folder"]


@pytest.fixture
def root(settings, tmp_path):
    """A store of its own, so that the disk has no other test's files to watch."""
    local = file_storage("")
    local["OPTIONS"]["location"] = tmp_path
    settings.STORAGES = settings.STORAGES | {"default": local}
    return tmp_path
