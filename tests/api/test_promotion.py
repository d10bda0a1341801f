"""G1, automatic evaluations and promotion."""

import polars as pl
import pytest

from evaluations.report.gate import judge
from metrics_core.results import Difference, Estimate
from tessera_core.projects.models import AuditEntry
from tests.client import HALF, invalid, precondition, refusal
from tests.shop import csv, valid_report

NOT_PASSED = precondition("gate_not_passed")


@pytest.mark.parametrize(
    ("delta", "lower", "withheld", "status"),
    [
        (-0.01, -0.03, None, "passed"),
        (-0.010001, -0.02, None, "failed"),
        (0.2, -0.030001, None, "failed"),
        (0.2, 0.1, "insufficient_support", "not_evaluated"),
        (None, None, "constant_target", "not_evaluated"),
    ],
)
def test_g1_at_its_two_bounds(delta, lower, withheld, status):
    either = Estimate(0.8, 0.7, 0.9)
    difference = Difference(
        delta, lower, 0.5, first=either, second=either, higher_is_better=True, withheld=withheld
    )
    assert judge(difference)[0] == status


@pytest.fixture
def dataset_id(api, shop):
    label = api.label_of(csv(shop.outcomes(hint=shop.hint)), features=["hint"])
    return api.build([label], split=HALF)["dataset_id"]


def test_registering_with_a_dataset_evaluates_with_checks_and_g1_alone(api, shop, dataset_id):
    model_id = api.model(csv(shop.scores(4)), dataset_id=dataset_id)
    [row] = api.get(f"evaluations?model_id={model_id}")["items"]
    assert (row["basis"], row["gate"]) == ("model_eval", "passed")
    assert not {"protocol_id", "overall"} & set(row)
    report = valid_report(api, api.get(f"evaluations/{row['report_id']}"))
    assert not {"decision_metrics", "comparators", "verdict", "banding_policy"} & set(report)
    assert not [each for each in report["beats_baseline_at_margin"] if "@" in each["metric"]]
    assert [block["arm"] for block in report["baselines"]] == ["recency", "linear", "gbdt"]
    [gate] = report["gates"]
    assert (
        gate["labels"][0]["reference"]["value"]
        == (report["baselines"][2]["labels"][0]["baseline_metric"]["value"])
    )
    assert api.create(f"models/{model_id}/signals-evaluations") == row
    assert api.get(f"models/{model_id}")["promoted"] is False
    assert [warning["reason"] for warning in report["warnings"]] == ["suspected_label_leak"]


def test_a_model_waits_for_a_dataset_that_is_still_building(api, shop):
    label = api.label_of(csv(shop.outcomes(hint=shop.hint)), features=["hint"])
    dataset = api.create("datasets", {"entity_type": "customer", "labels": [label], "split": HALF})
    api.model(csv(shop.scores(4)), dataset_id=dataset["dataset_id"])
    assert [row["gate"] for row in api.get("evaluations")["items"]] == ["passed"]


def test_only_a_passed_gate_promotes(api, shop, dataset_id):
    good, bad = (api.model(csv(shop.scores(skill)), dataset_id=dataset_id) for skill in (4, 0.2))
    refused = api.post(f"models/{bad}:promote")
    assert refusal(refused) == NOT_PASSED
    assert "G1 failed" in refused.json()["error"]["message"]

    promoted = api.post(f"models/{good}:promote")
    assert (promoted.status_code, promoted.json()["promotion_status"]) == (200, "promoted")
    borrowed = {"report_id": promoted.json()["report_id"]}
    assert refusal(api.post(f"models/{bad}:promote", borrowed)) == NOT_PASSED
    assert [model["promoted"] for model in api.get("models")["items"]] == [False, True]
    assert api.post(f"models/{good}:promote").json() == promoted.json()


def test_where_the_gate_was_not_evaluated_only_a_finished_verdict_promotes(api, shop):
    body = shop.prepare(api, shop.scores(0.2), model=shop.scores(4))
    model = f"models/{body['model_id']}"
    assert refusal(api.post(f"{model}:promote")) == NOT_PASSED
    assert refusal(api.post(f"{model}/signals-evaluations")) == invalid("dataset_required")
    running = {"report_id": api.create("evaluations", body)["report_id"]}
    assert refusal(api.post(f"{model}:promote", running)) == NOT_PASSED
    assert api.evaluate(**body)["overall"] == "pass"
    assert api.post(f"{model}:promote").json()["promoted"]


@pytest.mark.parametrize(("skill", "status"), [(4, "promoted"), (0.2, "refused")])
def test_with_no_report_yet_a_promotion_waits_on_the_evaluation(
    api, shop, dataset_id, skill, status
):
    run_jobs, api.run_jobs = api.run_jobs, lambda: run_jobs(most=1)
    model = f"models/{api.model(csv(shop.scores(skill)), dataset_id=dataset_id)}"
    response = api.post(f"{model}:promote")
    assert (response.status_code, response.json()["promotion_status"]) == (202, "pending")
    assert response.json()["promoted"] is False
    api.wait(f"evaluations/{response.json()['report_id']}")
    assert api.get(model)["promotion_status"] == status
    assert AuditEntry.objects.filter(action="model.promoted").exists() == (status == "promoted")
    assert api.post(f"{model}:promote").status_code == (200 if status == "promoted" else 400)


def test_a_failed_gate_is_not_buried_by_an_easier_one(api, shop, dataset_id):
    model_id = api.model(csv(shop.scores(0.8)), dataset_id=dataset_id)
    label = api.label_of(csv(shop.outcomes(noise=shop.random.random(400))), features=["noise"])
    easier = {"dataset_id": api.build([label], split=HALF)["dataset_id"]}
    report_id = api.create(f"models/{model_id}/signals-evaluations", easier)["report_id"]
    assert api.wait(f"evaluations/{report_id}")["gate"] == "passed"
    assert refusal(api.post(f"models/{model_id}:promote")) == NOT_PASSED
    assert api.post(f"models/{model_id}:promote", {"report_id": report_id}).status_code == 200


def test_a_model_that_cannot_be_graded_is_told_why(api, shop, dataset_id):
    response = api.post(
        f"models/{api.model(csv(shop.scores(4).head(9)), dataset_id=dataset_id)}:promote"
    )
    assert refusal(response) == NOT_PASSED
    assert "must cover them all" in response.json()["error"]["message"]


def test_no_comparator_margin_or_band_moves_the_gate(api, shop):
    model = shop.scores(2)
    leaky = shop.scores(1).with_columns(scored_at=pl.lit("2026-04-01T00:00:00Z"))
    policy = {"bands": [{"band": "all", "min_score": 0}], "list_size": 1}
    reports = [
        shop.report(api, shop.scores(0), model=model, trainable=True),
        shop.report(
            api, shop.scores(9), leaky, shop.scores(1).head(9), model=model, trainable=True
        ),
        shop.report(api, shop.scores(0), model=model, trainable=True, margins={"auc": 0.9}),
        shop.report(
            api, shop.scores(0), model=model, trainable=True, banding_policy=policy, min_coverage=1
        ),
    ]
    assert [report["verdict"]["overall"] == "pass" for report in reports] == [
        True,
        False,
        False,
        True,
    ]
    first, *others = ({**report["gates"][0]["labels"][0], "label": ""} for report in reports)
    assert others == [first] * 3


def test_the_gate_reads_its_gating_labels_and_takes_the_worst(api, shop):
    source = api.source()
    api.add_file(source, csv(shop.outcomes(hint=shop.hint, opposite=1 - shop.outcome)))
    labels = [api.label(source, column, features=["hint"]) for column in ("outcome", "opposite")]
    protocols = [
        api.protocol(labels, [], reference_checks=["gbdt"], **fields)
        for fields in ({}, {"gating_labels": labels[:1]})
    ]
    body = {"dataset_id": api.build(labels, split=HALF)["dataset_id"]}
    body["model_id"] = api.model(csv(shop.scores(4)))
    gates = [api.evaluate(**body, protocol_id=each)["report"]["gates"][0] for each in protocols]
    assert [[label["status"] for label in gate["labels"]] for gate in gates] == [
        ["passed", "failed"],
        ["passed"],
    ]
    assert [gate["status"] for gate in gates] == ["failed", "passed"]
