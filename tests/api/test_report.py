"""What a report says."""

import re
from io import BytesIO

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import mean_absolute_error, r2_score, roc_auc_score

from evaluations import aligning
from evaluations.report import assembly as label_stage
from evaluations.report import measurements
from tests.shop import FEBRUARY, JANUARY, MARCH, Shop, csv, valid_report

NO_VALUE = {"label", "metric", "arm", "margin", "rule", "reason"}


def decisions(report):
    return [(each.get("decision"), each["reason"]) for each in report["verdict"]["criteria"]]


def warnings(report):
    return [warning["reason"] for warning in report["warnings"]]


def test_one_failure_fails_and_one_doubt_blocks_a_pass(api, shop):
    model, weak, strong = shop.scores(2), shop.scores(0.3), shop.scores(5)
    twin = model.with_columns(pl.col("score") + shop.random.normal(0, 0.01, 400))
    outcomes = [
        shop.report(api, *comparators, model=model)["verdict"]["overall"]
        for comparators in ([weak], [weak, twin], [weak, twin, strong])
    ]
    assert outcomes == ["pass", "inconclusive", "fail"]


def test_a_win_must_strictly_clear_its_margin(api, shop):
    model, old = shop.scores(2), shop.scores(0.5)
    [plain] = shop.report(api, old, model=model)["verdict"]["criteria"]
    low, high = plain["delta_ci95"]
    expected = roc_auc_score(shop.outcome, model["score"]) - roc_auc_score(
        shop.outcome, old["score"]
    )
    assert plain["delta"] == pytest.approx(expected, abs=1e-12)
    for margin, decision in [(low - 1e-9, "PASS"), (low, "INSUFFICIENT_EVIDENCE"), (high, "FAIL")]:
        [criterion] = shop.report(api, old, model=model, margins={"auc": margin})["verdict"][
            "criteria"
        ]
        assert (criterion["decision"], criterion["beats_at_margin"]) == (
            decision,
            decision == "PASS",
        )


def test_every_metric_is_compared_whether_or_not_it_is_a_criterion(api, shop):
    report = shop.report(
        api, shop.scores(0.5), shop.scores(1), model=shop.scores(2), margins={"lift@20pct": 0.5}
    )
    compared = {(each["metric"], each["arm"]): each for each in report["beats_baseline_at_margin"]}
    ranked = [f"{rate}@{k}pct" for rate in ("lift", "capture") for k in (1, 5, 10)]
    listed = ["precision@list", "recall@list", "alert_precision@budget", "lift@20pct"]
    metrics = ["auc", "average_precision", "brier", "log_loss", *ranked, *listed]
    first, second = (block["arm"] for block in report["comparators"])
    assert set(compared) == {(metric, arm) for metric in metrics for arm in (first, second)}
    assert compared["lift@20pct", first]["margin"] == 0.5
    [block] = report["decision_metrics"]["labels"]
    pairs = [(matrix["rows"], matrix["columns"]) for matrix in block["band_matrices"]]
    assert pairs == [("model", first), ("model", second), (first, second)]


def test_an_auc_win_can_leave_every_band_as_it_was(api):
    shop = Shop(2000)
    model = shop.scores(2)
    below = model["score"].to_numpy() < 0.5
    muddled = model["score"].to_numpy().copy()
    muddled[below] = shop.random.permutation(muddled[below])
    bands = [{"band": "high", "min_score": 0.5}, {"band": "low", "min_score": 0}]
    report = shop.report(api, shop.scored(muddled), model=model, banding_policy={"bands": bands})

    beats = {each["metric"]: each["beats_at_margin"] for each in report["beats_baseline_at_margin"]}
    assert beats["auc"]
    assert [wins for metric, wins in beats.items() if "@" in metric] == [False] * 9
    [matrix] = report["decision_metrics"]["labels"][0]["band_matrices"]
    assert matrix["counts"] == [[(~below).sum(), 0], [0, below.sum()]]


def test_partial_coverage_is_paired_fingerprinted_and_named(api, shop):
    model, old = shop.scores(2), shop.scores(0.3)
    report = shop.report(api, old, old.head(300), old.head(300).reverse(), model=model)
    whole, part, same_part = (block["labels"][0] for block in report["comparators"])
    assert (part["n_targets"], part["n_covered"]) == (400, 300)
    everything = report["evaluation_basis"]["labels"][0]["target_set_fingerprint"]
    fingerprints = [each["covered_target_set_fingerprint"] for each in (whole, part, same_part)]
    assert everything == fingerprints[0] != fingerprints[1] == fingerprints[2]
    on_the_part = roc_auc_score(shop.outcome[:300], model["score"][:300])
    assert report["verdict"]["criteria"][1]["model"]["value"] == pytest.approx(
        on_the_part, abs=1e-12
    )
    assert "old2 covers only 300 of the 400 targets" in report["verdict"]["headline"]


def test_a_comparator_that_covers_too_few_or_none_is_not_judged(api, shop):
    model, old = shop.scores(3), shop.scores(0.2)
    strangers = old.with_columns(pl.col("customer_id").str.to_uppercase())
    report = shop.report(api, old.head(199), strangers, model=model)
    assert decisions(report) == [
        ("INSUFFICIENT_EVIDENCE", "low_coverage"),
        (None, "no_covered_targets"),
    ]
    assert report["comparators"][1]["labels"][0]["n_rows_without_target"] == 400
    allowed = shop.report(api, old.head(199), model=model, min_coverage=0.4)
    assert allowed["verdict"]["overall"] == "pass"


def test_a_backwards_comparator_is_not_judged_until_its_direction_is_declared(api, shop):
    backwards = shop.scores(-4)
    declared = [(backwards, {"score_transform": each}) for each in ("none", "complement", "negate")]
    report = shop.report(api, backwards, *declared, model=shop.scores(1))
    assert decisions(report)[0] == ("INSUFFICIENT_EVIDENCE", "comparator_looks_inverted")
    assert report["verdict"]["headline"].startswith("new could not be judged against old1 on auc,")
    assert [decision for decision, _ in decisions(report)[1:]] == ["PASS", "FAIL", "FAIL"]


def test_leaving_out_a_declared_comparator_cannot_win(api, shop):
    body = shop.prepare(api, shop.scores(0.2), shop.scores(5), model=shop.scores(2))
    weak = api.get(f"protocols/{body['protocol_id']}")["comparator_ids"][:1]
    report = valid_report(api, api.evaluate(**body, comparator_ids=weak))
    assert decisions(report) == [
        ("PASS", "difference_above_zero"),
        (None, "comparator_not_selected"),
    ]
    assert report["verdict"]["overall"] == "inconclusive"
    del body["model_id"]
    bar = api.evaluate(**body, comparator_ids=weak)["report"]
    assert [criterion["arm"] for criterion in bar["verdict"]["criteria"]] == weak


def test_a_leak_fails_its_block_by_pseudonym_and_spares_the_rest(api, shop):
    old = shop.scores(0.2)
    late = old.head(120).with_columns(scored_at=pl.lit("2026-03-01T00:00:00.000001Z"))
    report = shop.report(api, pl.concat([old, late]), old, model=shop.scores(3))
    leaky, clean = report["comparators"]
    assert (leaky["status"], leaky["reason"]) == ("failed", "point_in_time_violation")
    assert [each["row"] for each in leaky["violations"]] == list(range(401, 501))
    assert leaky["violation_count"] == 120
    assert len({each["entity"] for each in leaky["violations"]}) == 100
    assert not re.search(r"c-1\d{3}", str(report))
    assert clean["status"] == "graded"
    assert set(report["verdict"]["criteria"][0]) == NO_VALUE
    assert decisions(report) == [
        (None, "point_in_time_violation"),
        ("PASS", "difference_above_zero"),
    ]
    assert report["verdict"]["overall"] == "inconclusive"


def test_a_pseudonym_is_stable_in_one_environment_and_differs_in_another(connect, shop):
    late = shop.scores(1).with_columns(scored_at=pl.lit("2026-04-01T00:00:00Z"))

    def first_pseudonym(api):
        return shop.report(api, late)["comparators"][0]["violations"][0]["entity"]

    live = first_pseudonym(connect())
    assert live == first_pseudonym(connect()) != first_pseudonym(connect(environment="test"))


@pytest.mark.parametrize("until", ["last_target", MARCH])
def test_rows_that_run_on_can_be_set_aside_in_the_open(api, shop, until):
    old = shop.scores(1)
    history = pl.concat(
        [old, shop.scores(9).with_columns(scored_at=pl.lit("2026-04-01T00:00:00Z"))]
    )
    [entry] = shop.report(api, (history, {"as_of_until": until}))["comparators"][0]["labels"]
    assert entry["n_rows_set_aside"] == 400
    assert entry["metrics"]["auc"]["value"] == pytest.approx(
        roc_auc_score(shop.outcome, old["score"])
    )


def test_a_model_that_leaks_or_skips_targets_fails_the_evaluation(api, shop):
    model = shop.scores(2)
    late = model.tail(1).with_columns(scored_at=pl.lit("2026-03-02T00:00:00Z"))
    leaked = api.evaluate(**shop.prepare(api, shop.scores(1), model=pl.concat([model, late])))
    assert (leaked["status"], leaked["reason"]) == ("failed", "point_in_time_violation")
    assert leaked["violations"][0]["row"] == 401
    assert any("as_of_until" in each["settings"] for each in leaked["remedies"])
    gap = api.evaluate(**shop.prepare(api, shop.scores(1), model=model.head(399)))
    assert (gap["reason"], gap["violation_count"]) == ("model_coverage_gap", 1)
    assert not re.search(r"c-1\d{3}", str([leaked, gap]))


def test_no_positive_entities_leaves_out_what_is_undefined_and_blocks_a_pass(api):
    shop = Shop(400, (JANUARY, MARCH))
    shop.outcome[1::2] = 0
    metrics = ["auc", "lift@10pct", "precision@list"]
    report = shop.report(api, shop.scores(0.2), model=shop.scores(3), metrics=metrics)
    [block] = report["decision_metrics"]["labels"]
    assert (block["n_entities"], block["n_positive_entities"]) == (400, 0)
    for measured in block["arms"].values():
        values = {metric: estimate["value"] for metric, estimate in measured.items()}
        assert values == {"precision@list": 0, "alert_precision@budget": 0}
    assert np.sum(block["band_matrices"][0]["counts"]) == 400
    auc, lift, precision = report["verdict"]["criteria"]
    assert auc["decision"] == "PASS"
    assert (set(lift), lift["reason"]) == (NO_VALUE, "no_positive_entities")
    assert (precision["delta"], precision["beats_at_margin"]) == (0, False)
    assert report["verdict"]["overall"] == "inconclusive"


def test_a_binary_and_a_regression_label_each_get_the_metrics_that_apply(api, shop):
    spend = shop.random.normal(50, 10, 400)
    guess, rough = (spend + shop.random.normal(0, noise, 400) for noise in (2, 12))
    source = api.source()
    api.add_file(source, csv(shop.outcomes(spend=spend)))
    labels = [api.label(source), api.label(source, "spend", task="regression")]
    scores = dict(zip(labels, ["score", "spend"], strict=True))
    model = api.model(
        csv(shop.scores(5).with_columns(spend=guess)),
        column_mapping={"entity_id": "customer_id", "as_of": "scored_at", "scores": scores},
    )
    protocol = api.protocol(
        labels, [api.comparator(csv(shop.scored(rough)))], metrics=["auc", "mae"]
    )
    dataset = api.build(labels)["dataset_id"]
    report = valid_report(
        api, api.evaluate(model_id=model, protocol_id=protocol, dataset_id=dataset)
    )

    auc, skipped_mae, skipped_auc, mae = report["verdict"]["criteria"]
    assert skipped_mae["reason"] == skipped_auc["reason"] == "not_applicable"
    gain = mean_absolute_error(spend, guess) - mean_absolute_error(spend, rough)
    assert mae["delta"] == pytest.approx(gain)
    assert mae["rule"] == "paired_delta_ci_upper_lt_minus_margin"
    assert auc["decision"] == mae["decision"] == "PASS"
    assert report["verdict"]["overall"] == "pass"
    r2 = report["model"]["labels"][1]["metrics"]["r2"]["value"]
    assert r2 == pytest.approx(r2_score(spend, guess))
    assert report["decision_metrics"]["labels"][1] == {
        "label": labels[1],
        "status": "not_applicable",
    }


def test_row_order_and_file_format_change_no_number(api):
    shop = Shop(300, (JANUARY, MARCH))
    tied = shop.scores(1).with_columns(pl.col("score").round(1))
    parquet = BytesIO()
    tied.sample(fraction=1, shuffle=True, seed=1).write_parquet(parquet)
    label = api.label_of(csv(shop.outcomes()))
    comparators = [api.comparator(csv(tied)), api.comparator(parquet.getvalue(), format="parquet")]
    protocol = api.protocol([label], comparators)
    report = api.evaluate(protocol_id=protocol, dataset_id=api.build([label])["dataset_id"])[
        "report"
    ]
    assert report["comparators"][0]["labels"] == report["comparators"][1]["labels"]
    first, second = report["decision_metrics"]["labels"][0]["arms"].values()
    assert first == second


def test_stale_and_near_perfect_scores_earn_warnings(api, shop):
    stale = shop.scores(1).with_columns(scored_at=pl.lit(FEBRUARY))
    report = shop.report(api, stale, model=shop.scores(8))
    assert warnings(report) == ["stale_scores", "suspected_label_leak"]
    assert report["comparators"][0]["labels"][0]["median_score_age_seconds"] == 28 * 86_400
    assert warnings(shop.report(api, shop.scores(1), model=shop.scores(2))) == []


def broken(*args, **kwargs):
    raise ZeroDivisionError


def test_a_fault_in_one_comparator_is_a_failed_block(api, shop, monkeypatch):
    body = shop.prepare(api, shop.scores(0.2), shop.scores(0.2), model=shop.scores(3))
    read = aligning.read_scores
    monkeypatch.setattr(
        aligning, "read_scores", lambda f: (broken if f.name == "old1" else read)(f)
    )
    report = valid_report(api, api.evaluate(**body))
    assert [block["status"] for block in report["comparators"]] == ["failed", "graded"]
    assert decisions(report) == [(None, "internal_error"), ("PASS", "difference_above_zero")]


def test_a_fault_in_the_decision_metrics_spares_the_rest(api, shop, monkeypatch):
    monkeypatch.setattr(measurements, "decision_labels", broken)
    report = shop.report(api, shop.scores(0.2), model=shop.scores(3))
    assert report["decision_metrics"]["labels"][0]["status"] == "failed"
    assert report["verdict"]["overall"] == "pass"


def test_a_fault_in_grading_still_gives_a_report_and_never_a_pass(api, shop, monkeypatch):
    monkeypatch.setattr(label_stage, "grade_label", broken)
    report = shop.report(api, shop.scores(0.2), model=shop.scores(3))
    assert report["model"]["labels"][0]["status"] == "failed"
    assert decisions(report) == [(None, "internal_error")]
    assert report["verdict"]["overall"] == "inconclusive"


def test_a_fault_of_the_machine_is_never_written_into_a_report(api, shop, monkeypatch):
    def exhausted(*args, **kwargs):
        raise MemoryError

    body = shop.prepare(api, shop.scores(0.2), model=shop.scores(3))
    with monkeypatch.context() as patch:
        patch.setattr(label_stage, "grade_label", exhausted)
        assert api.evaluate(**body)["reason"] == "internal_error"
    assert api.evaluate(**body)["overall"] == "pass"
