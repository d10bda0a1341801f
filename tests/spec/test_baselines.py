"""What the specification says of baseline evaluations, where no other test says it."""

import pytest

from tests.client import HALF
from tests.shop import csv, valid_report


def estimates(value):
    if isinstance(value, dict) and isinstance(value.get("value"), int | float):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from estimates(inner)


@pytest.fixture
def body(api, shop):
    metrics = ["auc", "precision@list"]
    return shop.prepare(
        api, shop.scores(1), trainable=True, reference_checks=["linear"], metrics=metrics
    )


def test_a_bar_makes_no_model_claims_nothing_and_gives_every_value_an_interval(api, body):
    report = valid_report(api, api.evaluate(**body))
    assert api.get("models")["items"] == []
    [comparator] = report["comparators"]
    assert [block["arm"] for block in report["baselines"]] == ["linear"]
    criteria = report["verdict"]["criteria"]
    assert sorted((each["metric"], each["arm"]) for each in criteria) == [
        (metric, arm)
        for metric in ("auc", "precision@list")
        for arm in (comparator["arm"], "linear")
    ]
    for criterion in criteria:
        assert criterion["model"] == "absent"
        assert not {"decision", "delta", "beats_at_margin"} & set(criterion)
    values = list(
        estimates([report[key] for key in ("baselines", "comparators", "decision_metrics")])
    )
    assert len(values) > 20
    assert all(each["ci95"][0] <= each["ci95"][1] for each in values)


def test_no_comparator_need_be_chosen_when_there_is_a_check(api, body):
    report = api.evaluate(**body, comparator_ids=[])["report"]
    assert (report["comparators"], {each["arm"] for each in report["verdict"]["criteria"]}) == (
        [],
        {"linear"},
    )


def test_a_bar_runs_no_check_that_its_protocol_does_not_declare(api, shop):
    assert shop.report(api, shop.scores(1), trainable=True)["baselines"] == []


def test_the_report_id_follows_the_datasets_content_and_the_protocols_id(api, body):
    protocol = api.get(f"protocols/{body['protocol_id']}")
    terms = {name: protocol[name] for name in ("metrics", "reference_checks")}
    twin = api.protocol(protocol["labels"], protocol["comparator_ids"], **terms)
    assert api.get(f"protocols/{twin}")["fingerprint"] == protocol["fingerprint"]
    rebuilt = {"dataset_id": api.build(protocol["labels"], split=HALF)["dataset_id"]}
    first, same, other = (
        api.create("evaluations:baseline", body | change)["report_id"]
        for change in ({}, rebuilt, rebuilt | {"protocol_id": twin})
    )
    assert first == same != other


def test_a_model_meets_the_very_numbers_of_the_bar_and_one_verdict_for_each_check(api, shop):
    body = shop.prepare(api, shop.scores(1), trainable=True, reference_checks=["gbdt"])
    bar = api.evaluate(**body)["report"]
    report = api.evaluate(**body, model_id=api.model(csv(shop.scores(3))))["report"]

    def references(report):
        return [(c["arm"], c["arm_value"], c["arm_ci95"]) for c in report["verdict"]["criteria"]]

    assert references(report) == references(bar)
    everywhere = [
        *report["gates"][0]["labels"],
        *(
            each
            for each in (*report["verdict"]["criteria"], *report["beats_baseline_at_margin"])
            if (each["arm"], each["metric"]) == ("gbdt", "auc")
        ),
    ]
    assert len(everywhere) == 3
    assert len({(each["delta"], *each["delta_ci95"]) for each in everywhere}) == 1
