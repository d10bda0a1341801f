import hashlib
from datetime import timedelta
from io import BytesIO

import pytest
from django.core.files.storage import default_storage
from django.utils import timezone

from tessera_core.errors import FailedPrecondition, InvalidArgument
from tessera_core.uploads.models import Upload
from tessera_core.uploads.services import receive_bytes
from tests.client import SCORE_MAPPING, invalid, precondition, refusal

SCORES = b"customer_id,scored_at,score\nc-1,2026-03-01T00:00:00Z,0.5\n"


def register(api, upload_id):
    body = {"name": "old", "upload_id": upload_id, "column_mapping": SCORE_MAPPING}
    return api.post("comparators", body)


def open_upload(api, **fields):
    return api.create("uploads", {"file_name": "scores.csv", "format": "csv", **fields})


def stored_files(upload_id):
    upload = Upload.objects.get(id=upload_id)
    return default_storage.listdir(f"{upload.environment_id}/upload/{upload_id}")[1]


def test_the_fingerprint_is_that_of_the_bytes(api):
    upload = api.get(f"uploads/{api.upload(SCORES)}")
    assert upload["status"] == "uploaded"
    assert upload["fingerprint"] == hashlib.sha256(SCORES).hexdigest()
    assert upload["size_bytes"] == len(SCORES)


def test_the_address_is_shown_only_to_whoever_created_the_upload(api):
    upload = open_upload(api)
    assert upload["upload_url"].startswith("http://localhost/v1/uploads/")
    assert "upload_url" not in api.get(f"uploads/{upload['upload_id']}")
    assert "upload_url" not in api.get("uploads")["items"][0]


def test_a_signature_opens_only_its_own_upload(api):
    mine, other = open_upload(api), open_upload(api)
    borrowed = mine["upload_url"].replace(mine["upload_id"], other["upload_id"])
    for url in (borrowed, mine["upload_url"].partition("?")[0], mine["upload_url"] + "é"):
        response = api.http.put(url, content=SCORES)
        assert refusal(response) == (403, "permission_denied", "invalid_signature")


def test_sending_again_replaces_the_file(api, django_capture_on_commit_callbacks):
    upload = open_upload(api)
    with django_capture_on_commit_callbacks(execute=True):
        api.http.put(upload["upload_url"], content=b"wrong file")
        receipt = api.http.put(upload["upload_url"], content=SCORES).json()
    assert receipt["fingerprint"] == hashlib.sha256(SCORES).hexdigest()
    assert len(stored_files(upload["upload_id"])) == 1


def test_a_claimed_upload_cannot_be_completed_or_overwritten(api):
    upload = open_upload(api)
    api.http.put(upload["upload_url"], content=SCORES)
    assert register(api, upload["upload_id"]).status_code == 202
    claimed = precondition("upload_claimed_by_comparator")
    assert refusal(api.post(f"uploads/{upload['upload_id']}:complete")) == claimed
    body = {"source_id": api.source()}
    assert refusal(api.post(f"uploads/{upload['upload_id']}:complete", body)) == claimed
    assert refusal(api.http.put(upload["upload_url"], content=b"other")) == claimed


def test_bytes_that_arrive_after_a_claim_are_thrown_away(api):
    upload_id = api.upload(SCORES)
    as_first_seen = Upload.objects.get(id=upload_id)
    register(api, upload_id)
    with pytest.raises(FailedPrecondition):
        receive_bytes(as_first_seen, stream=BytesIO(b"late"), size=4)
    assert api.get(f"uploads/{upload_id}")["fingerprint"] == hashlib.sha256(SCORES).hexdigest()
    assert len(stored_files(upload_id)) == 1


def test_a_file_that_is_cut_short_is_not_kept(api):
    upload = Upload.objects.get(id=open_upload(api)["upload_id"])
    with pytest.raises(InvalidArgument, match="Only 4 of 10 bytes"):
        receive_bytes(upload, stream=BytesIO(b"half"), size=10)
    assert api.get(f"uploads/{upload.id}")["status"] == "created"


def test_an_upload_for_a_source_cannot_be_registered(api):
    upload_id = api.upload(SCORES, source_id=api.source())
    assert refusal(register(api, upload_id)) == precondition("upload_bound_to_ingestion")


def test_a_completed_upload_cannot_be_registered(api):
    upload_id = api.upload(SCORES)
    api.create(f"uploads/{upload_id}:complete", {"source_id": api.source()})
    assert refusal(register(api, upload_id)) == precondition("upload_bound_to_ingestion")


def test_an_upload_without_bytes_can_be_neither_registered_nor_completed(api):
    no_bytes = precondition("upload_has_no_bytes")
    assert refusal(register(api, open_upload(api)["upload_id"])) == no_bytes
    upload_id = open_upload(api, source_id=api.source())["upload_id"]
    assert refusal(api.post(f"uploads/{upload_id}:complete")) == no_bytes


def test_completing_needs_a_source_and_the_right_one(api):
    response = api.post(f"uploads/{api.upload(SCORES)}:complete")
    assert refusal(response) == precondition("upload_has_no_source")
    upload_id = api.upload(SCORES, source_id=api.source())
    response = api.post(f"uploads/{upload_id}:complete", {"source_id": api.source()})
    assert refusal(response) == invalid("source_mismatch")


def test_an_unused_upload_expires_after_a_day_and_a_claimed_one_never(api, time_machine):
    unused, claimed = open_upload(api), api.upload(SCORES)
    api.http.put(unused["upload_url"], content=SCORES)
    for_source = api.upload(SCORES, source_id=api.source())
    register(api, claimed)

    time_machine.move_to(timezone.now() + timedelta(hours=23, minutes=59))
    assert api.get(f"uploads/{unused['upload_id']}")["status"] == "uploaded"
    time_machine.shift(timedelta(minutes=2))
    expired = precondition("upload_expired")
    assert api.get(f"uploads/{unused['upload_id']}")["status"] == "expired"
    assert refusal(register(api, unused["upload_id"])) == expired
    assert refusal(api.http.put(unused["upload_url"], content=SCORES)) == expired
    assert refusal(api.post(f"uploads/{for_source}:complete")) == expired
    assert register(api, claimed).status_code == 202


def test_a_file_past_the_limit_is_refused_and_the_limit_named(api, settings):
    settings.TESSERA_MAX_SCORE_FILE_BYTES = len(SCORES) - 1
    response = api.http.put(open_upload(api)["upload_url"], content=SCORES)
    assert refusal(response) == (413, "resource_exhausted", "file_too_large")
    assert response.json()["error"]["details"][0]["limit_bytes"] == len(SCORES) - 1
    assert api.upload(SCORES, source_id=api.source())


def test_what_is_not_a_file_is_refused(api):
    url = open_upload(api)["upload_url"]
    assert refusal(api.http.put(url, content=b"")) == invalid("empty_file")
    assert refusal(api.http.put(url, files={"file": SCORES})) == invalid("form_upload")
    chunked = api.http.put(url, content=iter([SCORES]))
    assert refusal(chunked) == (411, "invalid_argument", "length_required")


def test_completing_syncs_the_file_once(api):
    upload_id = api.upload(SCORES, source_id=api.source())
    assert api.create(f"uploads/{upload_id}:complete")["status"] == "syncing"
    assert api.wait(f"uploads/{upload_id}")["row_count"] == 1
    assert api.create(f"uploads/{upload_id}:complete")["status"] == "synced"


def test_a_row_without_an_id_fails_the_sync(api):
    upload = api.add_file(api.source(), b"customer_id,outcome\na,1\n,0\n")
    assert (upload["status"], upload["reason"]) == ("failed", "invalid_rows")
    assert [(each["row"], each["column"]) for each in upload["violations"]] == [(2, "customer_id")]
