"""Deletions that the ledger has and the database lacks, and files that came after a deletion."""

import errno
import gzip
from datetime import timedelta

import polars as pl
import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.utils import timezone

from tessera_core.entities import completion, ledger, reapplying
from tessera_core.entities.models import Deletion
from tessera_core.jobs import relay
from tessera_core.jobs.models import Job
from tessera_core.uploads import storage
from tessera_site import server
from tessera_site.backups import restoring
from tests.backups.support import forgotten_deletion, reapplied
from tests.client import SCORE_MAPPING
from tests.erasure.support import again, scores, stored
from tests.erasure.world import PLANTED, delete, files_holding, parquet, plant, settled
from tests.suites.support import register


def test_a_worker_applies_what_the_database_has_forgotten(api, folder, monkeypatch):
    plant(api)
    unused, innocent = api.upload(scores(PLANTED)), api.upload(scores("b"))
    forgotten = [forgotten_deletion(api, PLANTED), forgotten_deletion(api, "c-1003", "not yet")]
    assert files_holding(folder.parent / "deletions", PLANTED) == []
    monkeypatch.setattr(reapplying, "_next_check", 0.0)
    relay.upkeep.send(None)
    [deletion] = api.get("deletions")["items"]
    deletion = settled(api, deletion)
    assert (deletion["status"], deletion["reapplies"]) == ("completed", forgotten)
    assert files_holding(folder, PLANTED) == files_holding(folder, "c-1003") == []
    assert [api.get(f"uploads/{each}")["status"] for each in (unused, innocent)] == [
        *("expired", "uploaded")
    ]
    assert api.register("comparator", scores("not yet", "b"))["row_count"] == 1
    assert reapplied(api, even_if_tried=True) == []


def test_it_keeps_to_its_environment_and_its_type_and_may_find_nobody(api, connect):
    rival = connect("rival")
    files = [
        (rival, rival.register("comparator", scores(PLANTED, "b"))),
        (api, api.register("comparator", scores(PLANTED, "b"), entity_type="device")),
        (api, api.register("comparator", scores("a", "b"), entity_type="customer")),
    ]
    forgotten_deletion(api, PLANTED)
    assert [each["status"] for each in reapplied(api)] == ["completed"]
    assert [again(*each)["row_count"] for each in files] == [2, 2, 2]


def test_an_id_that_only_a_derived_file_has_is_found(
    api, folder, django_capture_on_commit_callbacks
):
    with django_capture_on_commit_callbacks(execute=True):  # A case run throws its upload away.
        register(api, f"case_id,correct\n{PLANTED},1\nb,0\n".encode())
    assert [path.parts[-3] for path in files_holding(folder, PLANTED)] == ["caserun"]
    forgotten_deletion(api, PLANTED)
    assert [each["status"] for each in reapplied(api)] == ["completed"]
    assert files_holding(folder, PLANTED) == []


def test_an_id_that_only_an_unreadable_file_has_is_reported(api):
    api.register("comparator", f"who,what\n{PLANTED},x\n".encode())
    forgotten_deletion(api, PLANTED)
    [deletion] = reapplied(api)
    assert (deletion["needs_review"], deletion["files"][0]["reason"]) == (True, "unreadable_file")


@pytest.mark.parametrize(("module", "name"), [(storage, "store"), (completion, "holders_in")])
def test_a_failure_is_tried_once_by_itself_and_again_on_request(api, monkeypatch, module, name):
    comparator = api.register("comparator", scores(PLANTED, "b"))
    forgotten_deletion(api, PLANTED)
    with monkeypatch.context() as patch:
        patch.setattr(module, name, lambda *arguments, **options: 1 / 0)
        assert [each["status"] for each in reapplied(api)] == ["failed"]
    assert reapplied(api) == []
    assert [each.status for each in restoring.apply_deletions()] == ["completed"]
    assert stored(comparator) == scores("b")


@pytest.mark.parametrize("another_job_comes_first", [False, True])
def test_a_deletion_that_failed_short_of_the_ledger_is_repeated(
    api, monkeypatch, another_job_comes_first
):
    def no_room(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    comparator = api.register("comparator", scores(PLANTED, "b"))
    with monkeypatch.context() as patch:
        patch.setattr(default_storage, "save", no_room)
        failed = delete(api)
    assert failed["reason"] == "disk_full"
    if another_job_comes_first:
        api.register("comparator", scores("c"))
    assert [each["reapplies"] for each in reapplied(api)] == [[failed["deletion_id"]]]
    assert stored(comparator) == scores("b")


def test_a_server_begins_what_is_owed_before_it_listens(api, monkeypatch, settings):
    def listen(host, port):
        raise InterruptedError(list(Deletion.objects.values_list("reapplies", flat=True)))

    forgotten = forgotten_deletion(api, PLANTED)
    settings.TESSERA_EMBEDDED = False
    monkeypatch.setattr(reapplying, "_next_check", 0.0)
    monkeypatch.setattr(server, "Stop", object)
    monkeypatch.setattr(server, "_listen", listen)
    with pytest.raises(InterruptedError, match=forgotten):
        server.serve(host="127.0.0.1", port=0, announce=print)


def test_a_deletion_under_way_in_an_old_backup_does_not_time_out(api):
    comparator = api.register("comparator", scores(PLANTED, "b"))
    api.create("entities/customer:batchDelete", {"entity_ids": [PLANTED]})
    Job.objects.filter(state="queued").update(
        state="running", deadline=timezone.now() - timedelta(days=9)
    )
    restoring._resume_jobs()
    assert (restoring.apply_deletions(), stored(comparator)) == ([], scores("b"))


def test_a_deletion_is_in_the_ledger_before_any_worker_runs_and_its_job_mends_the_entry(
    api, django_capture_on_commit_callbacks
):
    with django_capture_on_commit_callbacks(execute=True):
        answer = api.create("entities/customer:batchDelete", {"entity_ids": ["a", "b"]})
    place = Deletion.objects.get().environment_id, answer["deletion_id"]
    entry = ledger.read(*place)
    default_storage.delete(ledger.key_of(*place))
    default_storage.save(ledger.key_of(*place), ContentFile(b'{"del'))
    settled(api, answer)
    assert (ledger.read(*place), len(entry.digests)) == (entry, 2)


def test_an_entry_that_a_racing_writer_took_away_is_back_before_the_ids_go(api, monkeypatch):
    def take_away(deletions, attempt):
        [deletion] = deletions
        storage.discard(ledger.key_of(deletion.environment_id, deletion.id))

    monkeypatch.setattr(completion, "_purge_unreferenced_files", take_away)
    deletion_id = delete(api)["deletion_id"]
    assert len(ledger.read(Deletion.objects.get().environment_id, deletion_id).digests) == 1


def test_a_type_that_nothing_has_gets_a_warning(api):
    def warning(entity_type):
        answer = api.create(f"entities/{entity_type}/a:delete")
        assert (
            answer["needs_review"] == settled(api, answer)["needs_review"] == ("warning" in answer)
        )
        return answer.get("warning")

    assert "Check the environment" in warning("customer")
    api.comparator(scores("b", "c"))  # Any type applies to it.
    assert warning("customer") is None
    api.source(entity_type="customer")
    assert warning("customer") is None
    for _ in range(2):
        assert "'Customer'. Files of 'customer' were left alone" in warning("Customer")


@pytest.mark.parametrize(
    ("entity_id", "data", "reason"),
    [
        (PLANTED, f"who,what\n{PLANTED},x\n".encode(), "unreadable_file"),
        ("Lee, Zoë", 'who,what\r\n"Lee, Zoë",x\r\n'.encode("cp1252"), "unreadable_file"),
        ("Zoë Lee", "who\twhat\nx\tZoë Lee\n".encode("utf-16"), "unreadable_file"),
        ("12345", b"who;what\nx;12345.0\n", "unreadable_file"),
        ("ann@example.org", b"note\nSent by ann@example.org.\n", "unreadable_file"),
        (PLANTED, gzip.compress(scores(PLANTED), mtime=0), "unsearchable_file"),
        ("12345", parquet(pl.DataFrame({"customer_id": ["a"], "n": [12345]})), "unreadable_file"),
        (PLANTED, scores("b") + f"{PLANTED},1,2,3,4\n".encode(), "id_in_ragged_row"),
        (PLANTED, b"7z\xbc\xaf\x27\x1c" + bytes(40), "unsearchable_file"),
        (PLANTED, b"who,what\nsomeone else,x\n", None),
    ],
    ids="plain cp1252 utf16 float sentence gzip parquet ragged 7z innocent".split(),  # noqa: SIM905
)
def test_a_later_file_that_no_mapping_reads_is_searched(api, monkeypatch, entity_id, data, reason):
    # Earlier versions stored archives as they came.
    monkeypatch.setattr("tessera_core.uploads.services.is_packed", lambda *_, **__: False)
    api.source()
    deletion = settled(
        api, api.create("entities/customer:batchDelete", {"entity_ids": [entity_id]})
    )
    assert api.register("comparator", data)["status"] == "failed"
    deletion = settled(api, deletion)
    assert [each["reason"] for each in deletion["files"]] == ([reason] if reason else [])
    assert deletion["needs_review"] == bool(reason)


def test_a_later_file_joins_its_own_deletion_and_is_cleared_by_the_right_mapping(api):
    api.source()
    deletions = delete(api), delete(api, "someone else")
    wrong = SCORE_MAPPING | {"entity_id": "who"}
    failed = api.register("comparator", scores(PLANTED, "b"), column_mapping=wrong)
    assert [settled(api, each)["needs_review"] for each in deletions] == [True, False]
    body = {"name": "n", "upload_id": failed["upload_id"], "column_mapping": SCORE_MAPPING}
    assert (
        api.wait(f"comparators/{api.create('comparators', body)['comparator_id']}")["row_count"]
        == 1
    )
    assert (settled(api, deletions[0])["needs_review"], stored(failed)) == (False, scores("b"))
