"""A power cut, at whatever step, loses no upload and brings nobody back."""

from io import BytesIO

import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import OperationalError, connection, connections, transaction

from tessera.data_folder import operator
from tessera_core.entities.models import Deletion
from tessera_core.entities.versions import copy_into_source
from tessera_core.jobs import relay
from tessera_core.jobs.failures import JobFailure
from tessera_core.uploads import storage
from tessera_core.uploads.models import Upload
from tessera_core.uploads.reading import bytes_of
from tessera_site.backups.restoring import apply_deletions
from tests.durability.support import on_postgresql, on_sqlite, restarts, scores
from tests.erasure.world import PLANTED, delete, files_holding


@on_sqlite
@pytest.mark.django_db(transaction=True)
def test_at_every_step_of_a_rewrite(api, root, monkeypatch):
    before, after = scores("a", PLANTED, "b"), scores("a", "b")
    api.comparator(before, entity_type="customer")
    found = []
    for _ in restarts(root, monkeypatch, lambda: delete(api)):
        found.append(bytes_of(Upload.objects.get()))
        was_accepted = Deletion.objects.exists()
        relay.start_afresh()
        apply_deletions()
        assert bytes_of(Upload.objects.get()) == (after if was_accepted else before)
        assert {each.status for each in Deletion.objects.all()} <= {"completed"}
        assert bool(files_holding(root, PLANTED)) != was_accepted
    assert (set(found), found[-1], len(found) > 15) == ({before, after}, after, True)


@on_sqlite
@pytest.mark.django_db(transaction=True)
def test_at_every_step_of_a_rewrite_of_a_shared_file(api, root, monkeypatch):
    before = b"customer_id,outcome\na,1\n" + PLANTED.encode() + b",0\n"
    sent, source = Upload.objects.get(id=api.upload(before)), api.source()
    with transaction.atomic():
        copy = copy_into_source(operator(sent.environment.project), sent, source)
    api.create(f"uploads/{copy.id}:complete")
    api.run_jobs()
    for _ in restarts(root, monkeypatch, lambda: delete(api)):
        was_accepted = Deletion.objects.exists()
        relay.start_afresh()
        apply_deletions()
        [content] = {bytes_of(each) for each in Upload.objects.all()}
        assert content == (b"customer_id,outcome\na,1\n" if was_accepted else before)
        assert bool(files_holding(root, PLANTED)) != was_accepted


@on_sqlite
@pytest.mark.django_db(transaction=True)
def test_at_every_step_of_an_upload_and_of_its_replacement(api, root, monkeypatch):
    url = api.create("uploads", {"file_name": "a", "format": "csv"})["upload_url"]

    def send_twice():
        assert [api.http.put(url, content=each).status_code for each in (b"1", b"2")] == [200] * 2

    found = [
        upload.storage_key and bytes_of(upload)
        for _ in restarts(root, monkeypatch, send_twice)
        for upload in Upload.objects.all()
    ]
    assert list(dict.fromkeys(found)) == ["", b"1", b"2"]


@on_sqlite
@pytest.mark.django_db(transaction=True)
def test_the_simulation_sees_the_loss_when_commits_are_not_durable(api, root, monkeypatch):
    api.comparator(scores("a", PLANTED), entity_type="customer")
    connection.connection.execute("PRAGMA synchronous=NORMAL")
    try:
        with pytest.raises(AssertionError, match="NamedFile"):
            list(restarts(root, monkeypatch, lambda: delete(api)))
    finally:
        connection.close()


@on_postgresql
@pytest.mark.parametrize(("given", "used"), [("off", "on"), ("remote_apply", "remote_apply")])
def test_postgresql_waits_for_its_disk_whatever_its_default(db, given, used):
    other = connections.create_connection("default")
    other.settings_dict = other.settings_dict | {
        "OPTIONS": {"options": f"-c synchronous_commit={given}"}
    }
    with other.temporary_connection() as cursor:
        cursor.execute("SHOW synchronous_commit")
        assert cursor.fetchone() == (used,)


@on_postgresql
def test_a_file_stays_while_its_commit_is_in_doubt(api):
    def lose_the_connection():
        with storage.drafts(upload) as files:
            keys.append(files.store(BytesIO(b"new")).key)
            raise OperationalError

    upload, keys = Upload.objects.get(id=api.upload(b"old")), []
    with pytest.raises(OperationalError):
        lose_the_connection()
    assert default_storage.exists(keys[0])


@pytest.mark.parametrize("store", ["root", "bucket"])
def test_a_sweep_keeps_what_may_be_the_last_copy_of_a_missing_file(api, request, store):
    place = request.getfixturevalue(store)
    harmed, whole = (Upload.objects.get(id=api.upload(scores(each))) for each in "ab")
    last_copy, leftover = (storage.store(each, BytesIO(b"x")).key for each in (harmed, whole))
    forgotten = f"{harmed.environment_id}/upload/upl_forgotten/file"
    default_storage.save(forgotten, ContentFile(b"x"))
    if store == "bucket":  # It leaves a delete marker, so the key is still listed.
        place.Object(f"tessera/{harmed.storage_key}").delete()
    else:
        storage.discard(harmed.storage_key)

    garbage = [last_copy, forgotten, leftover]
    with pytest.raises(JobFailure, match=f"{harmed.id} is gone"):
        storage.sweep(garbage)
    assert [default_storage.exists(key) for key in garbage] == [True, True, False]
    default_storage.save(harmed.storage_key, ContentFile(scores("a")))
    storage.sweep(garbage)
    assert storage.keys_under(harmed.environment_id) == {harmed.storage_key, whole.storage_key}
