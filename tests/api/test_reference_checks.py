import ctypes
import json

import numpy as np
import polars as pl
import pytest
from django.core.files.storage import default_storage
from sklearn.metrics import f1_score

from evaluations import checks
from evaluations.models import Artifact
from tests.client import EVERYONE, HALF
from tests.orders import day, orders
from tests.shop import Shop, csv, valid_report
from tests.stored import stored_targets

CHECKS = ["recency", "linear", "gbdt"]
TIERS = [{"class": "none", "min": 0}, {"class": "some", "min": 1}, {"class": "many", "min": 3}]


@pytest.fixture
def scores_seen(monkeypatch):
    """The scores of each check that is fitted, by label and name."""
    seen, fit = {}, checks.Trainer.arm

    def watched(trainer, name):
        arm = fit(trainer, name)
        seen[trainer._hold_out.label.id, name] = arm.scores
        return arm

    monkeypatch.setattr(checks.Trainer, "arm", watched)
    return seen


def bar_from_events(api, events, split=HALF):
    source = api.events(csv(events), event_type="kind", values=["amount"])
    window = {"horizon_days": 10, "anchors": {"at": [day(30).isoformat(), day(45).isoformat()]}}
    labels = [
        api.derived_label(source, "any", **window),
        api.derived_label(source, "count", classes=TIERS, **window),
        api.derived_label(source, "sum", value_column="amount", **window),
    ]
    metrics = ["auc", "macro_f1", "r2", "lift@10pct"]
    protocol = api.protocol(labels, [], metrics=metrics, reference_checks=CHECKS)
    dataset = api.build(labels, split=split, event_source_ids=[source])
    return dataset, api.evaluate(protocol_id=protocol, dataset_id=dataset["dataset_id"])


def test_the_bar_for_every_task_from_events_alone(api):
    dataset, evaluation = bar_from_events(api, orders(0, customers=600, rows=6000))
    report = valid_report(api, evaluation)
    assert [(block["arm"], block["status"]) for block in report["baselines"]] == [
        (name, "graded") for name in CHECKS
    ]
    counts = dataset["manifest"]["labels"][0]["n_targets"]
    for block in report["baselines"]:
        floors = {"auc": 0.7, "macro_f1": 0.4, "r2": 0.2}
        for entry, (metric, floor) in zip(block["labels"], floors.items(), strict=True):
            assert entry["baseline_metric"]["name"] == metric
            assert floor < entry["baseline_metric"]["value"] < 0.95
            assert (entry["n_train_targets"], entry["n_test_targets"]) == (
                counts["train"],
                counts["test"],
            )
            assert "model_beats_baseline" not in entry

    measured = [each for each in report["verdict"]["criteria"] if "arm_value" in each]
    assert [(each["metric"], each.get("class")) for each in measured if each["arm"] == "gbdt"] == [
        ("auc", None),
        ("lift@10pct", None),
        ("macro_f1", None),
        *(("lift@10pct", name) for name in ("many", "none", "some")),
        ("r2", None),
    ]
    ranked = [(each.get("class"), each["status"]) for each in report["decision_metrics"]["labels"]]
    assert ranked == [(name, "graded") for name in (None, "many", "none", "some")] + [
        (None, "not_applicable")
    ]

    keys = Artifact.objects.values_list("storage_key", flat=True)
    assert len(keys) == 9
    for key in keys:
        assert f"/{report['report_id']}/baseline/" in key
        assert json.loads(default_storage.open(key).read())
        assert key not in str(evaluation)


@pytest.mark.parametrize("split", [HALF, {"method": "temporal", "test_from": day(45).isoformat()}])
def test_no_test_outcome_changes_a_checks_scores(api, scores_seen, split):
    events = orders(1, customers=400, rows=4000)
    dataset, first = bar_from_events(api, events, split)
    tested = pl.col("customer_id").is_in(stored_targets(dataset)["entity"].implode())
    tested_outcome = tested & pl.col("occurred_at").is_between(day(45), day(55), "left")
    changed, second = bar_from_events(
        api, events.filter(~tested_outcome | (pl.col("amount") > 60)), split
    )
    assert (
        first["report"]["baselines"][0]["labels"][0]["metrics"]
        != (second["report"]["baselines"][0]["labels"][0]["metrics"])
    )
    before, after = (
        [scores_seen[label, name] for label in build["labels"] for name in CHECKS]
        for build in (dataset, changed)
    )
    np.testing.assert_equal(before, after)


def test_a_multiclass_model_is_graded_by_class_and_its_comparator_skipped(api):
    shop = Shop(900)
    tier = shop.random.choice(["gold", "none", "silver"], 900)
    scores = {name: 3.0 * (tier == name) + shop.random.normal(size=900) for name in set(tier)}
    table = shop.outcomes(outcome=tier, hint=(tier == "gold") + shop.random.normal(size=900))
    label = api.label_of(csv(table), task="multiclass", features=["hint"])
    comparator = api.comparator(csv(shop.scores(1)))
    protocol = api.protocol(
        [label], [comparator], metrics=["macro_f1"], reference_checks=["linear"]
    )
    dataset = api.build([label], split=HALF)

    def evaluate(classes):
        mapping = {"entity_id": "customer_id", "as_of": "scored_at"}
        mapping["scores"] = {label: {name: name for name in classes}}
        model = api.model(csv(shop.scores(0).with_columns(**scores)), column_mapping=mapping)
        return api.evaluate(model_id=model, protocol_id=protocol, dataset_id=dataset["dataset_id"])

    report = valid_report(api, evaluate(scores))
    tested = table["customer_id"].is_in(stored_targets(dataset)["entity"].implode()).to_numpy()
    predicted = np.array(list(scores))[np.argmax(list(scores.values()), axis=0)]
    skipped, linear = report["verdict"]["criteria"]
    assert skipped["reason"] == "not_applicable"
    assert linear["model"]["value"] == pytest.approx(
        f1_score(tier[tested], predicted[tested], average="macro")
    )
    assert (report["verdict"]["overall"], report["gates"][0]["status"]) == ("pass", "passed")
    assert report["comparators"][0]["labels"][0]["status"] == "skipped"
    assert evaluate(["gold", "silver"])["reason"] == "model_lacks_class"


@pytest.mark.parametrize(
    ("features", "split", "reason"),
    [
        ([], HALF, "no_features"),
        ([], EVERYONE, "no_features"),
        (["hint"], EVERYONE, "insufficient_label_support"),
        (
            ["hint"],
            {"method": "entity_hash", "train": 0.01, "test": 0.99},
            "insufficient_label_support",
        ),
    ],
)
def test_a_check_that_cannot_apply_is_skipped_and_blocks_a_pass(api, shop, features, split, reason):
    label = api.label_of(csv(shop.outcomes(hint=shop.hint)), features=features)
    protocol = api.protocol([label], [], reference_checks=["linear"])
    dataset = api.build([label], split=split)["dataset_id"]
    model = api.model(csv(shop.scores(4)))
    report = valid_report(
        api, api.evaluate(model_id=model, protocol_id=protocol, dataset_id=dataset)
    )
    for block in report["baselines"]:
        assert block["labels"] == [{"label": label, "status": "skipped", "skip_reason": reason}]
    assert [each["reason"] for each in report["verdict"]["criteria"]] == [reason]
    assert report["verdict"]["overall"] == "inconclusive"
    assert (report["gates"][0]["status"], report["gates"][0]["reason"]) == ("not_evaluated", reason)
    refused = api.post(f"models/{model}:promote").text
    assert ("larger train split" in refused) == bool(features)


def test_the_seed_of_a_run_moves_no_check(api, shop):
    body = shop.prepare(api, model=shop.scores(2), trainable=True, reference_checks=CHECKS)
    first, second = (api.evaluate(**body, seed=s)["report"]["verdict"]["criteria"] for s in (0, 1))
    assert [each["arm_value"] for each in first] == [each["arm_value"] for each in second]
    assert first[0]["delta_ci95"] != second[0]["delta_ci95"]


def test_a_check_that_raises_is_a_failed_block_and_the_report_is_written(api, shop, monkeypatch):
    fit = checks.fit_check
    monkeypatch.setattr(
        checks, "fit_check", lambda name, **how: 1 / (name != "linear") and fit(name, **how)
    )
    report = shop.report(api, model=shop.scores(5), trainable=True, reference_checks=CHECKS)
    assert [block["status"] for block in report["baselines"]] == ["graded", "failed", "graded"]
    assert report["verdict"]["criteria"][1]["reason"] == "internal_error"
    assert (report["verdict"]["overall"], report["gates"][0]["status"]) == (
        "inconclusive",
        "passed",
    )


def test_a_machine_without_openmp_still_gets_its_report(api, shop, monkeypatch):
    monkeypatch.setattr("tessera_core.learners.checks.import_module", ctypes.CDLL)
    report = shop.report(api, shop.scores(0.2), model=shop.scores(5), trainable=True)
    assert (report["verdict"]["overall"], report["gates"][0]["reason"]) == (
        "pass",
        "openmp_missing",
    )


def test_scores_for_other_targets_are_never_compared(api, shop, monkeypatch):
    test = checks.Trainer._test.func
    monkeypatch.setattr(
        checks.Trainer, "_test", property(lambda self: [f.reverse() for f in test(self)])
    )
    report = shop.report(api, model=shop.scores(5), trainable=True, reference_checks=["gbdt"])
    assert report["beats_baseline_at_margin"] == []
    assert report["gates"][0]["status"] == "not_evaluated"


def test_only_declared_checks_get_criteria_and_the_legacy_field_is_a_bare_sign(api, shop):
    barely_better = shop.scored(shop.hint + 0.02 * shop.outcome)
    report = shop.report(api, model=barely_better, trainable=True, reference_checks=["linear"])
    assert [block["arm"] for block in report["baselines"]] == ["linear", "gbdt"]
    [criterion] = report["verdict"]["criteria"]
    assert (criterion["arm"], criterion["delta"] > 0) == ("linear", True)
    assert report["baselines"][0]["labels"][0]["model_beats_baseline"] is True
    worse = shop.report(api, model=shop.scores(0.2), trainable=True, reference_checks=["linear"])
    assert worse["baselines"][0]["labels"][0]["model_beats_baseline"] is False
