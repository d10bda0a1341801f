import boto3
import pytest
from moto.server import ThreadedMotoServer

from tessera_core.projects.models import Environment
from tessera_site.settings import file_storage


@pytest.fixture
def folder(api, settings):
    """Where the files of the `api` fixture's environment are stored."""
    environment = Environment.objects.get(project__name="shop", name="live")
    return settings.TESSERA_DATA_DIR / "files" / environment.id


@pytest.fixture
def bucket(settings, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_EC2_METADATA_DISABLED"):
        monkeypatch.setenv(name, "true")
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    bucket = boto3.resource("s3", endpoint_url=endpoint, region_name="us-east-1").create_bucket(
        Bucket="proof"
    )
    bucket.Versioning().enable()
    url = f"s3://proof/tessera?endpoint_url={endpoint}&region_name=us-east-1"
    settings.STORAGES = settings.STORAGES | {"default": file_storage(url)}
    yield bucket
    # moto keeps its buckets in the process, where the next test's server would find them.
    bucket.object_versions.delete()
    server.stop()
