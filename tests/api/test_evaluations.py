"""Requesting evaluations: what is refused, and when a request is the same as another."""

import hashlib
import re
from datetime import timedelta
from pathlib import Path

import pytest
import rfc8785
from django.core.files.storage import default_storage
from django.utils import timezone

from evaluations.models import Evaluation
from protocols.models import Protocol
from tessera_core.datasets.models import Dataset, TargetFile
from tessera_core.jobs.models import Job
from tessera_core.projects.models import UsageRecord
from tessera_core.uploads.models import Upload
from tests.client import EVERYONE, HALF, SCORE_MAPPING, invalid, precondition, refusal
from tests.shop import csv


@pytest.fixture
def body(api, shop):
    return shop.prepare(api, shop.scores(0.5), shop.scores(1), model=shop.scores(3))


def baseline(body):
    return {key: value for key, value in body.items() if key != "model_id"}


def protocol_of(api, body):
    return api.get(f"protocols/{body['protocol_id']}")


def test_a_repeat_returns_the_same_evaluation_and_runs_nothing(api, body):
    first = api.create("evaluations", body)
    assert (first["basis"], first["status"]) == ("model_eval", "running")
    assert re.fullmatch("rpt_[0-9a-z]{26}", first["report_id"])
    assert api.create("evaluations", body) == first

    done = api.wait(f"evaluations/{first['report_id']}")
    report = done.pop("report")
    assert done["fingerprint"] == hashlib.sha256(rfc8785.dumps(report)).hexdigest()
    in_another_order = protocol_of(api, body)["comparator_ids"][::-1]
    assert api.create("evaluations", body | {"seed": 0, "comparator_ids": in_another_order}) == done
    assert Job.objects.filter(subject_id=first["report_id"]).count() == 1


def test_each_input_gives_another_report_id(api, shop, body):
    protocol = protocol_of(api, body)
    changes = [
        {},
        {"seed": 1},
        {"comparator_ids": protocol["comparator_ids"][:1]},
        {"model_id": api.model(csv(shop.scores(2)))},
        {"dataset_id": api.build(protocol["labels"], split=HALF)["dataset_id"]},
    ]
    ids = [api.create("evaluations", body | change)["report_id"] for change in changes]
    ids.append(api.create("evaluations:baseline", baseline(body))["report_id"])
    assert len(set(ids)) == len(ids)


def test_two_models_in_one_file_get_their_own_reports(api, shop, body):
    upload_id = api.upload(csv(shop.scores(3).with_columns(noise=shop.scores(0)["score"])))
    outcomes = []
    for column in ("score", "noise"):
        mapping = SCORE_MAPPING | {"score": column}
        model = api.create(
            "models", {"name": "m", "upload_id": upload_id, "column_mapping": mapping}
        )
        api.run_jobs()
        outcomes.append(api.evaluate(**body | {"model_id": model["model_id"]})["overall"])
    assert outcomes == ["pass", "fail"]


def test_a_baseline_and_a_model_share_their_targets_and_are_listed_together(api, shop, body):
    rows = api.evaluate(**baseline(body)), api.evaluate(**body)
    api.evaluate(**shop.prepare(api, shop.scores(1)))
    bar, model = (row["report"]["evaluation_basis"] for row in rows)
    assert bar["target_set_fingerprint"] == model["target_set_fingerprint"]

    def listed(query):
        return [row["report_id"] for row in api.get(f"evaluations?{query}")["items"]]

    assert listed(f"protocol_id={body['protocol_id']}") == [row["report_id"] for row in rows[::-1]]
    assert listed(f"dataset_id={body['dataset_id']}") == [row["report_id"] for row in rows[::-1]]
    assert listed(f"model_id={body['model_id']}") == [rows[1]["report_id"]]
    assert (len(listed("status=succeeded")), listed("status=failed")) == (3, [])


def test_the_recompute_appendix_leads_back_to_the_report(api, body):
    for request in (body, baseline(body)):
        report = api.evaluate(**request, seed=5)["report"]
        post, get = report["verdict"]["recompute"]["api_calls"]
        again = api.create(post["path"].removeprefix("/v1/"), post["body"])
        assert again["report_id"] == report["report_id"]
        assert api.get(get["path"].removeprefix("/v1/"))["report"] == report


def test_a_report_is_a_pure_function_of_its_inputs(api, body, time_machine):
    first = api.evaluate(**body)
    Evaluation.objects.update(status="failed", report_json="", fingerprint="")
    UsageRecord.objects.all().delete()
    time_machine.move_to(timezone.now() + timedelta(days=400))
    assert api.evaluate(**body)["fingerprint"] == first["fingerprint"]


def test_the_dataset_defaults_to_the_models(api, shop, body):
    dataset_id = body.pop("dataset_id")
    assert refusal(api.post("evaluations", body)) == invalid("dataset_required")
    body["model_id"] = api.model(csv(shop.scores(1)), dataset_id=dataset_id)
    assert api.create("evaluations", body)["dataset_id"] == dataset_id


@pytest.mark.parametrize(("lead", "status"), [(-1, 400), (0, 400), (1, 202)])
def test_the_protocol_must_come_strictly_before_the_data(api, body, lead, status):
    built_at = Dataset.objects.get().created_at
    Protocol.objects.update(created_at=built_at - timedelta(microseconds=lead))
    for path, request in (("evaluations", body), ("evaluations:baseline", baseline(body))):
        response = api.post(path, request)
        assert response.status_code == status
        assert status == 202 or refusal(response) == precondition("protocol_after_data")


def test_a_request_cannot_restate_or_stretch_the_protocol(api, shop, body):
    def refused(**fields):
        return refusal(api.post("evaluations:baseline", baseline(body) | fields))

    stranger = api.comparator(csv(shop.scores(0)))
    assert refused(comparator_ids=[stranger]) == invalid("comparator_not_declared")
    assert refused(comparator_ids=[]) == invalid("no_criteria")
    assert refused(margins={"auc": 0}) == invalid("unknown_field")
    assert refused(model_id=body["model_id"]) == invalid("unknown_field")
    assert refused(seed=2**53) == invalid("invalid_value")
    assert api.get("evaluations")["items"] == []


def test_every_input_must_be_ready_and_fit(api, shop, body):
    def refused(**fields):
        return refusal(api.post("evaluations", body | fields))

    labels = protocol_of(api, body)["labels"]
    other_label = api.label_of(csv(shop.outcomes()))
    assert refused(model_id=api.model(b"no,columns\n1,2\n")) == precondition("model_not_ready")
    device_model = api.model(csv(shop.scores(1)), entity_type="device")
    assert refused(model_id=device_model) == invalid("entity_type_mismatch")
    mapping = {"entity_id": "customer_id", "as_of": "scored_at", "scores": {other_label: "score"}}
    elsewhere = api.model(csv(shop.scores(1)), column_mapping=mapping)
    assert refused(model_id=elsewhere) == invalid("model_lacks_label")
    other_build = api.build([other_label])["dataset_id"]
    assert refused(dataset_id=other_build) == precondition("label_not_in_dataset")

    protocol_id = api.protocol(labels, [api.comparator(b"no,columns\n1,2\n")])
    build = api.create("datasets", {"entity_type": "customer", "labels": labels, "split": EVERYONE})
    assert refused(dataset_id=build["dataset_id"]) == precondition("dataset_not_ready")
    api.run_jobs()
    assert refused(protocol_id=protocol_id, dataset_id=build["dataset_id"]) == precondition(
        "comparator_not_ready"
    )


@pytest.mark.parametrize("victim", ["comparator", "model", "dataset"])
def test_a_changed_file_fails_the_run_and_a_repeat_relaunches_it(api, body, victim):
    if victim == "dataset":
        key = TargetFile.objects.get().storage_key
    else:
        key = Upload.objects.get(id=api.get(f"{victim}s")["items"][0]["upload_id"]).storage_key
    path = Path(default_storage.path(key))
    original = path.read_bytes()
    path.write_bytes(original + b"\n")
    failed = api.evaluate(**body)
    assert (failed["status"], failed["reason"]) == ("failed", "file_fingerprint_mismatch")
    path.unlink()
    assert api.evaluate(**body)["reason"] == "file_missing"

    path.write_bytes(original)
    again = api.evaluate(**body)
    assert (again["report_id"], again["status"]) == (failed["report_id"], "succeeded")
    assert "reason" not in again


def test_a_protocol_edited_behind_the_services_is_not_graded(api, body):
    report_id = api.create("evaluations", body)["report_id"]
    Protocol.objects.update(declared_terms=Protocol.objects.get().terms | {"min_coverage": 0.0})
    assert api.wait(f"evaluations/{report_id}")["reason"] == "inputs_changed"


def test_a_row_still_running_after_six_hours_has_timed_out(api, body, time_machine):
    report_id = api.create("evaluations", body)["report_id"]
    time_machine.move_to(timezone.now() + timedelta(hours=5, minutes=59))
    assert api.get(f"evaluations/{report_id}")["status"] == "running"
    time_machine.shift(timedelta(minutes=2))
    [row] = api.get("evaluations?status=failed")["items"]
    assert (row["report_id"], row["reason"]) == (report_id, "timeout")

    relaunched = api.create("evaluations", body)
    assert (relaunched["report_id"], relaunched["status"]) == (report_id, "running")
    assert api.wait(f"evaluations/{report_id}")["status"] == "succeeded"


def test_attempts_count_seeds_splits_and_what_came_before_the_protocol(api, body):
    protocol = protocol_of(api, body)
    assert api.evaluate(**baseline(body))["attempts"]["model_evaluations"] == 0
    first = api.evaluate(**body)
    assert first["attempts"] == {"model_evaluations": 1, "before_protocol": False}
    api.evaluate(**body, seed=1)

    second_thoughts = api.protocol(protocol["labels"], protocol["comparator_ids"][:1])
    resplit = api.build(protocol["labels"], split=HALF)["dataset_id"]
    third = api.evaluate(**body | {"protocol_id": second_thoughts, "dataset_id": resplit})
    assert third["attempts"] == {"model_evaluations": 3, "before_protocol": True}
    first_now = api.get(f"evaluations/{first['report_id']}")
    assert first_now["attempts"] == {"model_evaluations": 3, "before_protocol": False}
    assert first_now["fingerprint"] == first["fingerprint"]


def test_attempts_survive_a_label_defined_anew_and_stay_in_their_environment(api, connect, shop):
    def attempts(client):
        body = shop.prepare(client, shop.scores(1), model=shop.scores(2))
        return client.evaluate(**body)["attempts"]

    attempts(api)
    assert attempts(api) == {"model_evaluations": 2, "before_protocol": True}
    assert attempts(connect(project="rival")) == {"model_evaluations": 1, "before_protocol": False}


def test_a_list_takes_the_same_queries_however_long(api, body, django_assert_max_num_queries):
    for seed in range(12):
        api.create("evaluations", body | {"seed": seed})
    with django_assert_max_num_queries(6):
        assert len(api.get("evaluations")["items"]) == 12
