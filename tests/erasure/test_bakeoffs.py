"""Bake-offs beside deletions, and beside each other."""

import itertools

import polars as pl
import pytest
from django.db import connection

from tessera_core.datasets.models import Dataset
from tessera_core.entities.models import Deletion
from tessera_core.jobs import runner
from tessera_core.jobs.models import Job
from tessera_flows.bakeoffs.models import MadeRecord
from tests.api.support import at_once
from tests.erasure.support import Steps, deleted_counts, start_deleting
from tests.erasure.world import (
    PLANTED,
    bakeoff,
    bakeoff_body,
    delete,
    delete_many,
    files_holding,
    planted_shop,
    settled,
)
from tests.orders import day
from tests.shop import Shop, csv


def stored_files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize("is_repeat", [False, True])
@pytest.mark.slow
def test_a_deletion_at_any_step_leaves_the_id_nowhere_and_the_bakeoff_finishes(
    connect, settings, monkeypatch, is_repeat
):
    shop, baseline = planted_shop(), len(connection.atomic_blocks)
    for number in itertools.count(1):
        api, deletions = connect(f"shop-{number}"), []
        if is_repeat:
            bakeoff(api, shop, path="bakeoffs:check")

        def arrive(steps, api=api, deletions=deletions):
            deletions.append(start_deleting(api, PLANTED))
            runner.run(Deletion.objects.get(id=deletions[0]["deletion_id"]).job_id)

        started = api.create("bakeoffs", bakeoff_body(api, shop))
        with monkeypatch.context() as patch:
            Steps(patch, number, arrive, outside_of=baseline)
            record = api.wait(f"bakeoffs/{started['bakeoff_id']}")
        assert record["status"] == "succeeded", (number, record)
        if not deletions:
            break
        deletion = settled(api, deletions[0])
        assert (deletion["status"], deletion["needs_review"]) == ("completed", False), number
        home = Deletion.objects.get(id=deletion["deletion_id"]).environment_id
        assert files_holding(settings.TESSERA_DATA_DIR / "files" / home, PLANTED) == [], number
    assert number > 6


def test_a_deletion_before_its_job_starts_needs_review_until_the_bakeoff_reads_the_files(
    api, folder
):
    shop = planted_shop()
    body = bakeoff_body(api, shop) | {
        "test_ids": {"upload_id": api.upload(csv(shop.keys.select("customer_id")))}
    }
    deletion = delete(api)
    assert {each["reason"] for each in deletion["files"]} == {"unused_upload"}
    api.wait(f"bakeoffs/{api.create('bakeoffs', body)['bakeoff_id']}")
    assert files_holding(folder, PLANTED) == []
    assert [each for each in settled(api, deletion)["files"] if each["needs_review"]] == []
    assert settled(api, deletion)["needs_review"] is False


def test_the_uploads_of_a_bakeoff_that_never_read_them_are_purged(api, folder):
    body = bakeoff_body(api, planted_shop())
    body["labels"]["upload_id"] = api.upload(f"a,b,c\n{PLANTED},x,y\n".encode())
    assert api.wait(f"bakeoffs/{api.create('bakeoffs', body)['bakeoff_id']}")["status"] == "failed"
    outcomes = {each["upload_id"]: each["outcome"] for each in delete(api)["files"]}
    assert outcomes[body["labels"]["upload_id"]] == "purged"


def test_a_repeat_stores_nothing_more_and_brings_nobody_back(api, folder):
    def repeat():
        listed = {"upload_id": api.upload(csv(shop.keys.select("customer_id").head(200)))}
        return bakeoff(api, shop, test_ids=listed)["report_id"]

    shop = planted_shop()
    first, files = repeat(), stored_files(folder)
    assert len([path for path in files if "upload" in path.parts]) == 4
    assert (repeat(), stored_files(folder)) == (first, files)
    delete(api)
    files = stored_files(folder)
    assert repeat() == repeat() != first
    assert (files_holding(folder, PLANTED), stored_files(folder)) == ([], files)


@pytest.mark.parametrize("is_deleted_first", [False, True])
def test_events_lose_the_entity_and_so_do_the_rows_that_were_left_out(
    api, folder, is_deleted_first
):
    ids = planted_shop().keys["customer_id"]
    events = pl.concat(
        pl.DataFrame({"customer_id": ids[:count], "occurred_at": day(number), "status": status})
        for count, number, status in (
            (300, 1, "paid"),
            (9, 2, "void"),
            (99, 9, "paid"),
            (3, 30, "paid"),
        )
    )
    only_paid = {"where": [{"column": "status", "comparison": "=", "value": "paid"}]}
    scored = pl.DataFrame({"customer_id": ids, "scored_at": day(4), "score": range(300)})
    window = {"aggregate": "any", "horizon_days": 9, "anchors": {"at": [day(5).isoformat()]}}
    if is_deleted_first:
        delete(api)
    for _ in range(2):
        body = {
            "events": {"upload_ids": [api.upload(csv(events))], "options": only_paid},
            "comparators": [{"upload_id": api.upload(csv(scored))}],
            "window": window,
        }
        record = api.wait(f"bakeoffs/{api.create('bakeoffs:check', body)['bakeoff_id']}")
        if not is_deleted_first and "deleted_targets" not in str(record):
            assert len(files_holding(folder, PLANTED)) == 5
            assert delete(api)["needs_review"] is False
        assert files_holding(folder, PLANTED) == []
    [counted] = [each for each in record["findings"] if each["check"] == "deleted_targets"]
    assert counted["facts"]["n_deleted_entities"] == 1


def test_the_same_uploads_serve_again_after_a_deletion(api):
    body = bakeoff_body(api, planted_shop())
    for _ in range(2):
        record = api.wait(f"bakeoffs/{api.create('bakeoffs', body)['bakeoff_id']}")
        assert record["status"] == "succeeded"
        delete(api)
    assert len(api.get("sources")["items"]) == len(api.get("protocols")["items"]) == 1


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("share_uploads", [False, True])
def test_identical_bakeoffs_at_once_are_one_attempt(api, shop, share_uploads):
    bodies = [bakeoff_body(api, shop) for _ in range(3)]
    started = [api.create("bakeoffs", bodies[0] if share_uploads else each) for each in bodies]
    jobs = Job.objects.values_list("pk", flat=True)
    at_once(*(lambda job=job: runner.run(job) for job in jobs))
    [report_id] = {api.wait(f"bakeoffs/{each['bakeoff_id']}")["report_id"] for each in started}
    kinds = ("sources", "labels", "models", "comparators", "protocols", "datasets", "evaluations")
    assert [len(api.get(kind)["items"]) for kind in kinds] == [1] * len(kinds)
    assert api.get(f"evaluations/{report_id}")["attempts"]["model_evaluations"] == 1


def test_preflights_and_reports_count_what_deletions_removed(api):
    shop = Shop(300)
    delete_many(api, ["c-1001", "nobody"])
    assert deleted_counts(api, shop) == (1, 1)
    before = bakeoff(api, shop)["report_id"]
    delete_many(api, ["c-1002", "c-1003"])
    assert deleted_counts(api, shop) == (3, 3)  # A build that was cut.
    MadeRecord.objects.filter(record_id__startswith="ds_").delete()
    assert deleted_counts(api, shop) == (3, 3)  # One from files that were.

    after = api.get(f"evaluations/{bakeoff(api, shop)['report_id']}")
    assert "3 targets of 3 entities" in str(after["report"]["warnings"])
    verifications = [
        api.create(f"evaluations/{each}:verify") for each in (before, after["report_id"])
    ]
    assert [
        api.wait(f"verifications/{each['verification_id']}")["outcome"] for each in verifications
    ] == [*("changed_by_erasure", "verified")]


def test_a_build_that_was_cut_without_a_count_is_not_used_again(api, shop):
    bakeoff(api, shop, path="bakeoffs:check")
    delete(api, "c-1001")
    build = Dataset.objects.get()
    for name in ("n_deleted_entities", "n_deleted_targets"):
        del build.manifest["labels"][0][name]
    build.save()
    assert deleted_counts(api, shop) == (1, 1)
