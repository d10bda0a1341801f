"""Purges beside deletions, backups, lost files and power cuts."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from django.db import connection, transaction

from comparators.models import Comparator
from evaluations.services import request_evaluation
from tessera.data_folder import operator
from tessera_core.errors import FailedPrecondition
from tessera_core.jobs import relay
from tessera_core.projects.services import find_project
from tessera_core.purges.models import Purge
from tessera_core.purges.services import confirm_purge
from tessera_site.backups import taking
from tests.backups.support import forgotten_deletion, reapplied
from tests.client import precondition, refusal
from tests.durability.support import on_postgresql, on_sqlite, restarts, scores
from tests.erasure.world import BYSTANDER, PLANTED, delete, files_holding, plant
from tests.installation import eventually
from tests.suites.support import register, suite
from tests.tidying.support import (
    archive,
    archive_everything,
    preview,
    purge,
    retire_champions,
    stored,
    why_not,
)

pytestmark = pytest.mark.usefixtures("root")


@pytest.mark.parametrize("purged", ["sources", "datasets", "everything"])
def test_deletions_work_among_purged_records_and_are_applied_again(api, root, purged):
    plant(api)
    register(api, suite(5))
    retire_champions()
    ids = [] if purged == "everything" else api.get(purged)["items"]
    archive_everything(api)
    purge(api, *(each[f"{purged[:-1]}_id"] for each in ids))
    api.comparator(scores(PLANTED, BYSTANDER, "b"))
    (root / min(stored(root))).with_name("leftover").write_text(PLANTED)
    deletion = delete(api)
    assert (deletion["status"], files_holding(root, PLANTED)) == ("completed", [])
    forgotten_deletion(api, BYSTANDER)
    assert [each["status"] for each in reapplied(api)] == ["completed"]
    assert files_holding(root, BYSTANDER) == []


def test_a_purge_waits_for_a_deletion(api, root):
    comparator = api.comparator(scores(PLANTED, "b"), entity_type="customer")
    archive(api, comparator)
    api.create("entities/customer:batchDelete", {"entity_ids": [PLANTED]})
    assert why_not(api, comparator)[0] == "deletion_running"
    api.run_jobs()
    assert (purge(api)["file_count"], stored(root)) == (1, {})


def test_nothing_is_purged_while_another_records_file_is_missing(api, root):
    lost, whole = (api.comparator(scores(each)) for each in "ab")
    path = root / Comparator.objects.get(id=lost).upload.storage_key
    content = path.read_bytes()
    archive(api, whole)
    path.unlink()
    assert refusal(api.post("purges", {"archived_days": 0})) == precondition("file_missing")
    assert not Purge.objects.exists()

    path.write_bytes(content)
    address = f"purges/{api.create('purges', {'archived_days': 0})['purge_id']}"
    path.unlink()
    assert (api.wait(address)["reason"], len(stored(root))) == ("file_missing", 1)
    archive(api, lost)
    purge(api, lost)
    api.create(f"{address}:confirm")
    assert (api.wait(address)["status"], stored(root)) == ("completed", {})


def test_a_purge_that_is_rolled_back_discards_nothing(api, root):
    archive(api, api.comparator(scores("a")))
    before = stored(root)
    with transaction.atomic():
        api.create("purges", {"archived_days": 0})
        transaction.set_rollback(True)
    api.run_jobs()
    assert stored(root) == before != {}


@on_sqlite
@pytest.mark.django_db(transaction=True)
def test_a_power_cut_at_any_step_leaves_the_file_or_finishes_the_purge(api, root, monkeypatch):
    archive(api, api.comparator(scores("a")))
    seen = set()
    for _ in restarts(root, monkeypatch, lambda: purge(api)):
        relay.start_afresh()
        api.run_jobs()
        seen.add((bool(Comparator.objects.get().purged_at), len(stored(root))))
    assert seen == {(False, 1), (True, 0)}


@pytest.mark.django_db(transaction=True)
def test_a_purge_during_a_backup_leaves_it_whole(api, tmp_path_factory, monkeypatch):
    api.comparator(scores("a"))
    archive(api, api.comparator(scores("b")))
    fetch, interruptions = taking._fetch, [lambda: purge(api)]

    def purge_then_fetch(key, path):
        while interruptions:
            interruptions.pop()()
        return fetch(key, path)

    monkeypatch.setattr(taking, "_fetch", purge_then_fetch)
    manifest = taking.take_backup(tmp_path_factory.mktemp("backups") / "one", by="tests")
    assert (manifest.missing, sum("/upload/" in each for each in manifest.checksums)) == ([], 1)


@on_postgresql
@pytest.mark.django_db(transaction=True)
def test_a_purge_sees_a_request_that_is_about_to_commit(api, shop):
    body = shop.prepare(api, shop.scores(1), model=shop.scores(2))
    archive_everything(api)
    actor, purge_id = operator(find_project("shop")), preview(api)["purge_id"]

    def confirm():
        with closing(connection), pytest.raises(FailedPrecondition) as refused:
            confirm_purge(actor, purge_id)
        return refused.value.reason

    def is_waiting():
        with connection.cursor() as cursor:
            cursor.execute(
                "SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"
            )
            return cursor.fetchone()

    with ThreadPoolExecutor() as pool:
        with transaction.atomic():
            report_id = request_evaluation(actor, **body).id
            confirming = pool.submit(confirm)
            eventually(is_waiting)
        assert confirming.result() == "preview_outdated"
    assert api.wait(f"evaluations/{report_id}")["status"] == "succeeded"


def test_a_purge_takes_every_version_out_of_a_bucket(api, bucket):
    content = scores("a")
    archive(api, api.comparator(content))
    assert len(list(bucket.object_versions.all())) == 1
    assert purge(api)["size_bytes"] == len(content)
    assert list(bucket.object_versions.all()) == []
