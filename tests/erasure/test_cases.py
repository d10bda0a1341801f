"""What a deletion does in each situation that the specification names."""

from datetime import timedelta

import polars as pl
import pytest
from django.utils import timezone

from tessera_core.entities import rewriting
from tessera_core.entities.models import Deletion
from tessera_core.jobs import queue, relay, runner
from tessera_core.jobs.failures import JobFailure
from tessera_core.tables.cutting.outcome import CutResult
from tessera_core.uploads import storage
from tessera_core.uploads.models import Upload
from tests.client import SCORE_MAPPING, invalid, precondition, refusal
from tests.erasure.support import HEADER, again, scores, stored
from tests.erasure.world import (
    PLANTED,
    delete,
    files_holding,
    parquet,
    plant,
    planted_shop,
    settled,
)
from tests.orders import day, orders
from tests.shop import MARCH, csv
from tests.stored import stored_targets

REWRITTEN = "comparator_rewritten_by_erasure"


def test_only_that_id_is_cut_and_the_file_is_validated_again(api):
    holding, other = (
        api.register("comparator", scores(*ids)) for ids in (("007", "7", "07", "7.0"), ("70",))
    )
    key = Upload.objects.get(id=other["upload_id"]).storage_key
    deletion = delete(api, "7.0")
    assert [(each["outcome"], each["rows_removed"]) for each in deletion["files"]] == [
        ("rewritten", 2),
        ("untouched", 0),
    ]
    assert stored(holding) == scores("007", "07")
    assert again(api, holding)["entity_count"] == 2
    assert (
        again(api, holding)["fingerprint"]
        == api.get(f"uploads/{holding['upload_id']}")["fingerprint"]
    )
    assert (again(api, other), Upload.objects.get(id=other["upload_id"]).storage_key) == (
        other,
        key,
    )


def test_a_batch_rewrites_each_file_once(api):
    comparator = api.register("comparator", scores("a", "12", "b"))
    deletion = settled(
        api, api.create("entities/customer:batchDelete", {"entity_ids": ["a", 12, " a", "z"]})
    )
    assert (deletion["entity_count"], deletion["files"][0]["rows_removed"]) == (3, 2)
    assert stored(comparator) == scores("b")


@pytest.mark.parametrize(
    ("ids", "reason"),
    [
        ([], "invalid_value"),
        (["x"] * 10_001, "invalid_value"),
        ([1.5], "invalid_value"),
        (["5.8E+17"], "rounded_entity_id"),
    ],
)
def test_a_bad_batch_is_refused(api, ids, reason):
    assert refusal(api.post("entities/customer:batchDelete", {"entity_ids": ids})) == invalid(
        reason
    )


def test_another_entitys_row_stays_and_is_reported_on_every_pass(api):
    comparator = api.register("comparator", scores(PLANTED, "b", "c", referrer=PLANTED))
    for outcome in ("rewritten", "untouched"):
        [file] = delete(api)["files"]
        assert (file["outcome"], file["needs_review"], file["other_rows_naming_entity"]) == (
            outcome,
            True,
            2,
        )
    assert stored(comparator) == scores("b", "c", referrer=PLANTED)


def test_a_shared_upload_is_rewritten_once_for_every_mapping(api):
    data = f"{HEADER}{PLANTED},{MARCH},1,x\nb,{MARCH},1,{PLANTED}\nc,{MARCH},1,y\n".encode()
    body = {"name": "n", "upload_id": api.upload(data)}
    comparators = [
        api.create("comparators", body | {"column_mapping": SCORE_MAPPING | {"entity_id": column}})
        for column in ("customer_id", "referrer")
    ]
    api.run_jobs()
    [file] = delete(api)["files"]
    assert (file["rows_removed"], file["needs_review"]) == (2, False)
    assert [again(api, each)["row_count"] for each in comparators] == [1, 1]


def test_a_file_is_spared_only_when_it_is_known_to_be_about_another_type(api):
    shop = planted_shop()
    api.evaluate(**shop.prepare(api, shop.scores(1)))
    [graded] = api.get("comparators")["items"]
    declared = api.register("comparator", scores(PLANTED, "b"), entity_type="customer")
    unknown = api.register("comparator", scores(PLANTED, "b"))
    assert [each["upload_id"] for each in delete(api, entity_type="device")["files"]] == [
        unknown["upload_id"]
    ]
    assert [again(api, each)["row_count"] for each in (graded, declared, unknown)] == [300, 2, 1]

    source = api.source(entity_type="device")
    api.add_file(source, csv(shop.outcomes()))
    label = api.label(source, entity_type="device")
    protocol = api.protocol([label], [graded["comparator_id"]])
    api.evaluate(
        protocol_id=protocol, dataset_id=api.build([label], entity_type="device")["dataset_id"]
    )
    delete(api, "c-1002", entity_type="account")
    assert again(api, graded)["row_count"] < 300


@pytest.mark.parametrize("data", [b"who,what\n12345;678,x\n", b"who,what\nx,12345.0\n"])
def test_a_file_that_no_mapping_can_read_is_searched_and_keeps_its_reason(api, data):
    comparator = api.register("comparator", data)
    assert delete(api, "99999")["needs_review"] is False
    deletion = delete(api, "12345")
    assert (deletion["status"], deletion["files"][0]["outcome"], deletion["needs_review"]) == (
        "completed",
        "kept",
        True,
    )
    assert (stored(comparator), again(api, comparator)["reason"]) == (data, "missing_column")


def test_whatever_is_uploaded_after_a_deletion_loses_the_entity_first(api, folder):
    delete(api)
    world = plant(api)
    assert files_holding(folder, PLANTED) == []
    assert api.get(f"models/{world.body['model_id']}")["entity_count"] == 299


def test_a_later_mapping_of_a_shared_upload_brings_the_earlier_one_along(api):
    first = api.register("comparator", f"{HEADER}a,{MARCH},1,{PLANTED}\nb,{MARCH},1,x\n".encode())
    delete(api)
    mapping = SCORE_MAPPING | {"entity_id": "referrer"}
    second = api.create(
        "comparators", {"name": "n", "upload_id": first["upload_id"], "column_mapping": mapping}
    )
    api.run_jobs()
    assert [again(api, each)["row_count"] for each in (first, second)] == [1, 1]


def test_nothing_reads_an_erased_row_from_a_kept_file(api, monkeypatch):
    world = plant(api)
    monkeypatch.setattr(
        rewriting,
        "cut_rows",
        lambda *a, **k: CutResult("kept", None, 0, 1, 0, "unfaithful_rewrite"),
    )
    assert {(each["outcome"], each["reason"]) for each in delete(api)["files"]} == {
        ("kept", "unfaithful_rewrite")
    }
    assert api.get(f"models/{world.body['model_id']}")["entity_count"] == 299

    old = api.get(f"datasets/{world.body['dataset_id']}")
    rebuilt = api.build(old["labels"], split=old["split"])
    assert (rebuilt["fingerprint"], rebuilt["manifest"]["event_count"]) == (old["fingerprint"], 598)
    report = api.evaluate(**world.body)["report"]
    assert report["comparators"][0]["labels"][0]["n_rows_without_target"] == 150
    body = {key: world.body[key] for key in ("model_id", "protocol_id")} | {"as_of": MARCH}
    delivery = api.wait(f"deliveries/{api.create('deliveries', body)['delivery_id']}")
    assert (delivery["entity_count"], delivery["entities_without_score"]) == (299, 0)


def test_an_erased_build_is_the_build_that_never_had_the_entity(api):
    events = orders(0)

    def build(frame):
        source = api.events(csv(frame), event_type="kind", values=["amount"])
        label = api.derived_label(
            source, "count", horizon_days=5, anchors={"at": [day(30).isoformat()]}
        )
        return api.build([label], event_source_ids=[source])

    before = build(events)
    gone = stored_targets(before)["entity"][0]
    never = build(events.filter(pl.col("customer_id") != gone))
    delete(api, gone)
    after = api.get(f"datasets/{before['dataset_id']}")
    assert before["fingerprint"] != after["fingerprint"] == never["fingerprint"]
    assert (after["created_at"], after["manifest"]["entity_count"]) == (
        before["created_at"],
        never["manifest"]["entity_count"],
    )
    rebuilt = api.build(before["labels"], event_source_ids=before["event_source_ids"])
    assert rebuilt["fingerprint"] == never["fingerprint"]


def test_a_file_or_a_build_can_be_left_empty(api):
    source = api.source()
    for entity in (PLANTED, "b"):
        api.add_file(source, f"customer_id,observed_at,outcome\n{entity},{MARCH},1\n".encode())
    label, comparator = api.label(source), api.register("comparator", scores(PLANTED))
    assert delete(api)["status"] == "completed"
    assert again(api, comparator)["reason"] == "no_rows"
    dataset = api.build([label])
    assert stored_targets(dataset)["entity"].to_list() == ["b"]
    assert delete(api, "b")["status"] == "completed"
    assert (
        api.get(f"datasets/{dataset['dataset_id']}")["reason"]
        == api.build([label])["reason"]
        == "no_test_targets"
    )


def test_an_artifact_that_has_the_id_as_a_category_goes(api, folder):
    shop = planted_shop()
    referrers = [PLANTED if bought else "nobody" for bought in shop.outcome]
    label = api.label_of(csv(shop.outcomes(referrer=referrers)), features=["referrer"])
    protocol = api.protocol([label], [], reference_checks=["linear"])
    split = {"method": "entity_hash", "train": 0.5, "test": 0.5}
    api.evaluate(protocol_id=protocol, dataset_id=api.build([label], split=split)["dataset_id"])
    assert files_holding(folder / "evaluation", PLANTED)
    assert delete(api)["needs_review"]
    assert files_holding(folder / "evaluation", PLANTED) == []


def test_a_run_in_flight_fails_and_a_request_during_the_rewrite_is_refused(api, monkeypatch):
    def ask_then_store(*arguments, store=storage.store, **options):
        responses.append(api.post("evaluations", body | {"seed": 1}))
        return store(*arguments, **options)

    shop, responses = planted_shop(), []
    body = shop.prepare(api, shop.scores(1), model=shop.scores(2))
    in_flight = api.create("evaluations", body)["report_id"]
    with monkeypatch.context() as patch:
        patch.setattr(storage, "store", ask_then_store)
        delete(api)
    response = next(each for each in responses if not each.is_success)
    assert refusal(response) == precondition(REWRITTEN)
    assert (
        response.json()["error"]["details"][0]["comparator_id"]
        == api.get("comparators")["items"][0]["comparator_id"]
    )
    assert api.wait(f"evaluations/{in_flight}")["reason"] == REWRITTEN
    assert api.evaluate(**body)["report_id"] != in_flight


def test_a_run_whose_inputs_never_held_the_entity_goes_on(api, shop):
    report_id = api.create("evaluations:baseline", shop.prepare(api, shop.scores(1)))["report_id"]
    delete(api)
    assert api.wait(f"evaluations/{report_id}")["status"] == "succeeded"


def test_a_file_that_cannot_be_written_fails_the_deletion_and_a_second_one_mends_it(
    api, monkeypatch
):
    comparator = api.register("comparator", parquet(planted_shop().scores(1)), format="parquet")

    def full(*arguments, **options):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(storage, "store", full)
        failed = delete(api)
    assert (failed["reason"], failed["files"][0]["needs_review"]) == ("erasure_incomplete", True)
    assert delete(api)["files"][0]["outcome"] == "rewritten"
    assert again(api, comparator)["entity_count"] == 299


def test_a_record_that_a_deletion_missed_is_not_served_until_a_later_one_mends_it(api, monkeypatch):
    world = plant(api)
    paths = f"datasets/{world.body['dataset_id']}/targets", f"deliveries/{world.delivery_id}/file"
    with monkeypatch.context() as patch:
        patch.setattr(storage.Drafts, "store", lambda *arguments, **options: 1 / 0)
        assert delete(api)["status"] == "failed"
    assert [refusal(api.request("GET", path))[2] for path in paths] == [
        "dataset_rewritten_by_erasure",
        "delivery_rewritten_by_erasure",
    ]
    delete(api, "someone else")
    assert PLANTED not in api.download(paths[0], split="test")["entity_id"]
    assert PLANTED not in api.download(paths[1])["entity_id"]
    old = api.get(f"datasets/{world.body['dataset_id']}")
    assert api.build(old["labels"], split=old["split"])["fingerprint"] == old["fingerprint"]


def test_a_deletion_whose_own_job_was_lost_is_seen_out_by_the_next_job(api):
    comparator = api.register("comparator", scores(PLANTED, "b"))
    lost = Deletion.objects.get(
        id=api.create("entities/customer:batchDelete", {"entity_ids": [PLANTED]})["deletion_id"]
    )
    queue.fail(lost.job, JobFailure("worker_lost", "Lost."))
    runner.finish(Deletion.objects.get(id=api.create("entities/device/1:delete")["deletion_id"]))
    lost.refresh_from_db()
    assert (stored(comparator), lost.encrypted_ids) == (scores("b"), "")


def test_a_bakeoff_is_erased_whatever_the_type_and_leaves_no_spare_copy(
    api, folder, django_capture_on_commit_callbacks
):
    shop = planted_shop()
    files = csv(shop.outcomes()), csv(shop.scores(1))

    def bakeoff():
        body = {
            "labels": {"upload_id": api.upload(files[0])},
            "comparators": [{"upload_id": api.upload(files[1])}],
        }
        return api.wait(f"bakeoffs/{api.create('bakeoffs', body)['bakeoff_id']}")

    before = {bakeoff()["report_id"] for _ in range(2)}
    with django_capture_on_commit_callbacks(execute=True):
        assert delete(api)["needs_review"] is False
    assert files_holding(folder, PLANTED) == []
    assert bakeoff()["report_id"] not in before
    assert len(api.get("comparators")["items"]) == len(api.get("protocols")["items"]) == 1


@pytest.mark.parametrize("is_deleted_first", [True, False])
@pytest.mark.parametrize(("entity_type", "rows"), [("customer", 299), ("device", 300)])
def test_a_test_list_that_is_cut_brings_only_score_files_of_its_type_along(
    api, is_deleted_first, entity_type, rows
):
    shop = planted_shop()
    comparator = api.register("comparator", csv(shop.scores(1)), entity_type=entity_type)
    if is_deleted_first:
        delete(api)
    split = {
        "method": "listed",
        "upload_id": comparator["upload_id"],
        "entity_id_column": "customer_id",
    }
    build = api.build([api.label_of(csv(shop.outcomes()))], split=split)
    delete(api)
    assert stored_targets(build).height == 299
    assert PLANTED.encode() not in stored(api.get(f"datasets/{build['dataset_id']}")["split"])
    comparator = again(api, comparator)
    assert comparator["row_count"] == stored(comparator).count(b"\n") - 1 == rows


@pytest.mark.parametrize("path", ["customer/%00", "customer/caf%25E9", "customer/NULL"])
def test_an_id_that_no_file_can_hold_is_refused(api, path):
    assert refusal(api.post(f"entities/{path}:delete"))[:2] == (400, "invalid_argument")


def test_an_upload_that_nobody_uses_is_purged_when_it_expires(api, folder, time_machine):
    unused = api.upload(scores(PLANTED))
    delete(api)
    relay.upkeep.send(None)
    api.run_jobs()
    assert len(files_holding(folder, PLANTED)) == 1
    time_machine.move_to(timezone.now() + timedelta(hours=25))
    relay.upkeep.send(None)
    api.run_jobs()
    assert (files_holding(folder, PLANTED), api.get(f"uploads/{unused}")["status"]) == (
        [],
        "expired",
    )
