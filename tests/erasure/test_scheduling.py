"""A trickle of deletions starves nothing."""

from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from tessera_core.entities import scheduling
from tessera_core.entities.models import Deletion
from tessera_core.jobs import queue, runner
from tessera_core.jobs.models import Job
from tessera_core.uploads import storage
from tessera_core.uploads.models import Upload
from tests.client import EVERYONE
from tests.erasure.support import Steps, scores, start_deleting, stored
from tests.erasure.world import bakeoff_body, delete, files_holding, settled
from tests.shop import Shop


def trickle(api, monkeypatch, ids):
    """At every step of every job a deletion comes, and another worker takes it up at once."""

    def arrive(steps):
        deletions.append(start_deleting(api, next(ids)))
        runner.run(Deletion.objects.get(id=deletions[-1]["deletion_id"]).job_id)
        steps.left = 1

    deletions = []
    Steps(monkeypatch, 1, arrive, outside_of=len(connection.atomic_blocks), spares_passes=True)
    return deletions


@pytest.mark.parametrize("ids", [["nobody"] * 99, [f"other-{number}" for number in range(99)]])
def test_a_deletion_that_changes_nothing_a_job_reads_does_not_disturb_it(
    api, shop, monkeypatch, ids
):
    body = shop.prepare(api, shop.scores(1), model=shop.scores(2))
    api.comparator(scores("b", *(f"other-{number}" for number in range(99))))
    [label] = api.get(f"protocols/{body['protocol_id']}")["labels"]
    deletions = trickle(api, monkeypatch, iter(ids))
    assert api.evaluate(**body)["status"] == "succeeded"
    build = api.build([label], split=EVERYONE)
    assert api.download(f"datasets/{build['dataset_id']}/targets", split="test").height
    assert len(deletions) > 1
    assert {settled(api, each)["status"] for each in deletions} == {"completed"}
    assert not Job.objects.filter(was_overtaken=True).exists()
    assert not Job.objects.filter(attempts__gt=1).exists()


@pytest.mark.parametrize("path", ["bakeoffs", "bakeoffs:check"])
@pytest.mark.slow
def test_a_bakeoff_finishes_though_a_real_id_goes_at_every_step(api, folder, monkeypatch, path):
    shop = Shop(300)
    started = api.create(path, bakeoff_body(api, shop))
    with monkeypatch.context() as patch:
        deletions = trickle(api, patch, iter(shop.keys["customer_id"]))
        record = api.wait(f"bakeoffs/{started['bakeoff_id']}")
    assert record["status"] == "succeeded"
    assert [each for each in record.get("findings", ()) if each["severity"] == "error"] == []
    assert {settled(api, each)["status"] for each in deletions} == {"completed"}
    for entity in shop.keys["customer_id"].head(len(deletions)):
        assert files_holding(folder, entity) == []


def test_deletions_wait_for_a_job_on_its_second_try_but_not_for_ever(api, time_machine):
    comparator = api.register("comparator", scores("a", "b"))
    Job.objects.update(state=Job.State.RUNNING, was_overtaken=True)
    job = Deletion.objects.get(id=start_deleting(api, "a")["deletion_id"]).job
    runner.run(job.pk)
    job.refresh_from_db()
    assert (job.state, job.attempts, stored(comparator)) == ("queued", 0, scores("a", "b"))
    time_machine.move_to(timezone.now() + scheduling.LONGEST_YIELD)
    runner.run(job.pk)
    assert stored(comparator) == scores("b")


def test_waiting_deletions_share_one_pass_hold_no_worker_and_keep_their_own_findings(
    api, connect, monkeypatch, time_machine
):
    ids = [f"id-{number:03}x" for number in range(30)]
    comparator = api.register("comparator", scores(*ids[:20]) + scores("z", referrer=ids[7])[37:])
    deletions = [start_deleting(api, each) for each in ids]
    rival = connect("rival")
    rival.create(f"uploads/{rival.upload(scores('a'), source_id=rival.source())}:complete")
    time_machine.move_to(timezone.now() + timedelta(seconds=1))
    [leader, other] = queue.waiting()
    assert (leader.subject_id, other.subject_type) == (
        deletions[0]["deletion_id"],
        "uploads.Upload",
    )

    written, store = [], storage.store
    monkeypatch.setattr(storage, "store", lambda *a, **k: written.append(1) or store(*a, **k))
    runner.run(leader.pk)
    assert (len(written), list(queue.waiting())) == (1, [other])
    assert stored(comparator) == scores("z", referrer=ids[7])
    assert [
        (each["status"], each["ids_found"], each["files"][0]["rows_removed"], each["needs_review"])
        for each in (settled(api, each) for each in deletions)
    ] == [("completed", int(n < 20), int(n < 20), n == 7) for n in range(30)]


def test_a_pass_is_followed_by_a_rest_only_beside_other_jobs(api):
    def is_due(deletion):
        return queue.waiting().filter(subject_id=deletion["deletion_id"]).exists()

    delete(api, "a")
    assert is_due(start_deleting(api, "b"))
    api.run_jobs()
    api.create(f"uploads/{api.upload(scores('a'), source_id=api.source())}:complete")
    assert not is_due(start_deleting(api, "c"))


def test_no_sweep_purges_while_a_records_file_is_missing(api):
    upload = Upload.objects.get(id=api.register("comparator", scores("a", "b"))["upload_id"])
    with storage.open_verified(
        storage.StoredFile(upload.storage_key, upload.fingerprint), owner_id=""
    ) as file:
        last_copy = storage.store(upload, file).key
    storage.discard(upload.storage_key)
    started = [start_deleting(api, "a"), start_deleting(api, "z")]
    assert [settled(api, each)["status"] for each in started] == ["failed"] * 2
    assert delete(api, "a")["status"] == "failed"
    assert storage.keys_under(upload.environment_id) == {last_copy}
