"""What is sent to a bucket, and what an erasure leaves in one."""

from io import SEEK_END, BytesIO

import pytest
from django.core.files.storage import default_storage

from tessera_core.jobs.failures import JobFailure
from tessera_core.uploads import bucket_files, storage
from tessera_core.uploads.models import Upload
from tests.erasure.world import PLANTED, delete

ROWS = f"customer_id,scored_at,score\n{PLANTED},2026-01-01T00:00:00Z,1\nb,2026-01-01T00:00:00Z,0\n"
PAST_ONE_PART = bytes(range(256)) * 36_000


@pytest.fixture
def sent(bucket):
    requests = []
    events = default_storage.connection.meta.client.meta.events
    events.register("before-send.s3", lambda request, **_: requests.append(request))
    return requests


def test_an_erasure_takes_unfinished_uploads_with_it(api, bucket):
    api.comparator(ROWS.encode(), entity_type="customer")
    upload = Upload.objects.get()
    ours = [upload.storage_key, f"{storage.folder_of(upload)}/file_cut_short"]
    for key in [*(f"tessera/{each}" for each in ours), "tessera/env_other/file", "other/file"]:
        bucket.Object(key).initiate_multipart_upload().Part(1).upload(Body=ROWS.encode())
    assert delete(api)["status"] == "completed"
    left = list(bucket.multipart_uploads.all())
    assert {each.object_key for each in left} == {"tessera/env_other/file", "other/file"}
    for each in left:
        each.abort()


@pytest.mark.parametrize("largest_put", [bucket_files.LARGEST_PUT_BYTES, 1])
def test_a_file_goes_whole_if_it_can_and_with_no_checksum_that_a_store_might_refuse(
    api, sent, monkeypatch, largest_put
):
    monkeypatch.setattr(bucket_files, "LARGEST_PUT_BYTES", largest_put)
    upload = Upload.objects.get(id=api.upload(b"a"))
    sent.clear()
    stored = storage.store(upload, BytesIO(PAST_ONE_PART))
    assert storage.read_verified(stored, owner_id=upload.id) == PAST_ONE_PART
    assert any("partNumber" in each.url for each in sent) == (largest_put == 1)
    storage.discard(stored.key)
    names = {name.lower() for each in sent for name in each.headers}
    assert [name for name in names if "checksum" in name or "trailer" in name] == []


def test_a_glance_at_a_file_fetches_only_what_it_reads(api, sent):
    stored = storage.store(
        upload := Upload.objects.get(id=api.upload(b"a")), BytesIO(PAST_ONE_PART)
    )
    sent.clear()
    with storage.open_unverified(stored, owner_id=upload.id) as file:
        assert file.read(3) == PAST_ONE_PART[:3]
        file.seek(-3, SEEK_END)
        assert file.read() == PAST_ONE_PART[-3:]
    ranges = [each.headers["Range"] for each in sent if each.method == "GET"]
    assert ranges == [b"bytes=0-65535", b"bytes=9215997-9215999"]
    storage.discard(stored.key)
    with pytest.raises(JobFailure, match="is gone"):
        storage.open_unverified(stored, owner_id=upload.id)
