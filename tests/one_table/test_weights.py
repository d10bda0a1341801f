"""Sampling weights, and a value for each positive."""

import io

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score

import tessera
from evaluations.populations import Population
from tessera_site.client import File, JobFailed
from tests import command
from tests.one_table.support import ASKED, ids, table, warned
from tests.pages.member import Member, file, words


def sampled(count=600):
    random = np.random.default_rng(1)
    return table(count).with_columns(
        customer_id=ids(count),
        w=pl.when(churned=1).then(1.0).otherwise(7.25),
        clv=pl.when(churned=1).then(pl.Series(random.integers(10, 500, count))),
    )


def test_the_command_weighs_every_metric_and_counts_each_positives_own_value():
    rows = sampled()
    rows.write_csv("t.csv")
    flags = "--model lgbm --against today --metric gini --list-size 100 --html r.html --details"
    money = "--value-per-positive clv --cost-per-contact 2"
    result = command.tessera(f"bakeoff --table t.csv --label churned --weight w {flags} {money}")
    total, effective = rows["w"].sum(), rows["w"].sum() ** 2 / (rows["w"] ** 2).sum()
    said = f"600 test entities stand for {total:,.0f}, and tell as much as {effective:.0f}"
    assert said in " ".join(result.out.split())
    assert "Observed to expected" in result.out
    with tessera.connect() as client:
        outcome = client.outcome(result.out.split()[-1])
        page = client.export(outcome.report_id, "html").decode()
    assert said in page
    assert "with each positive worth its clv" in page

    y, scores, weights = rows["churned"], rows["lgbm"], rows["w"]
    ours = outcome.arms["lgbm"]
    auc = roc_auc_score(y, scores, sample_weight=weights)
    assert ours["gini"].value == pytest.approx(2 * auc - 1)
    assert ours["brier"].value == pytest.approx(brier_score_loss(y, scores, sample_weight=weights))
    ranked = rows.sort("lgbm", "customer_id", descending=[True, False])
    listed = (100 - ranked["w"].cum_sum() + ranked["w"]).clip(0, ranked["w"])
    assert ours["net_value@list"].value == pytest.approx((listed * ranked["clv"]).sum() - 200)
    bands = outcome.report.decision_metrics.labels[0].band_counts["model"]
    assert sum(each.count for each in bands) == pytest.approx(total)


def test_weights_make_another_dataset_and_another_attempt_and_outlive_a_deletion():
    rows = sampled().rename({"w": "Sample Weight"})
    rows[0, "Sample Weight"] = 0.0
    asked = ASKED | {"entity_type": "customer"}
    plain = tessera.bakeoff(rows, **asked)
    weighted = tessera.bakeoff(rows, weight="sample weight", **asked)
    assert warned(plain) - warned(weighted) == {"weights_not_used"}
    assert weighted.evaluation["attempts"]["model_evaluations"] == 2
    assert weighted.report.evaluation_basis.labels[0].n_masked == {"zero_weight": 1}
    with tessera.connect() as client:
        assert client.verify(weighted.report_id).outcome == "verified"
        client.delete("customer", "c-00007")
        after = client.evaluate(**client.inputs_of(weighted.evaluation))
    left = rows["Sample Weight"].sum() - rows[7, "Sample Weight"]
    assert after.report.evaluation_basis.labels[0].weights.weighted_entities == pytest.approx(left)


def test_bad_weights_and_values_are_listed_by_row():
    rows = sampled(60).with_columns(
        pl.col("w").cast(pl.String), churned=pl.int_range(60) % 2, clv=5
    )
    rows[2, "w"], rows[4, "w"], rows[6, "w"], rows[9, "clv"] = None, "-1", "heavy", None
    rows[10, "churned"] = rows[10, "w"] = rows[12, "clv"] = None  # No metric reads these.
    money = {"value_per_positive": "clv", "cost_per_contact": 1}
    with pytest.raises(JobFailed) as failed:
        tessera.bakeoff(rows, weight="w", value_model=money, **ASKED)
    assert [(each["row"], each["reason"]) for each in failed.value.record["violations"]] == [
        (3, "empty_weight"),
        (5, "negative_weight"),
        (7, "invalid_number"),
        (10, "empty_value"),
    ]


@pytest.mark.parametrize(
    ("weight", "said"), [("share", "Scale the weights"), ("lgbm", "cannot be a score too")]
)
def test_a_column_that_cannot_be_weights_is_refused(weight, said):
    rows = sampled(60).with_columns(share=pl.col("w") / pl.sum("w"))
    with pytest.raises(JobFailed, match=said):
        tessera.bakeoff(rows, weight=weight, **ASKED)


def test_a_check_learns_the_population_and_the_export_hides_test_weights():
    rows = sampled(1200).with_columns(x=pl.col("lgbm"))
    outcomes = File(rows, {"features": ["x"]})
    outcome = tessera.bakeoff(outcomes, weight="w", reference_checks=["linear"], **ASKED)
    ratio = outcome.report.worth[0].calibration["linear"].observed_to_expected
    assert ratio.lower < 1 < ratio.upper < 1.3
    with tessera.connect() as client:
        path = f"datasets/{outcome.evaluation['dataset_id']}/targets?split="
        train, test = (
            pl.read_csv(io.BytesIO(client._download(path + e))) for e in ("train", "test")
        )
    assert set(train.select("churned", "churned_weight").rows()) == {(1, 1), (0, 7.25)}
    assert "churned_weight" not in test


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_repeated_rows_and_corrected_odds_give_the_weighted_mean(task):
    random = np.random.default_rng(0)
    outcomes = 1.0 * (random.random(2000) < 0.5)
    weights = random.uniform(1, 3, 2000) * np.where(outcomes, 1, 9)
    population = Population(task, outcomes, weights)
    rows = population.rows(outcomes, weights)
    [mean] = population.corrected(outcomes[rows].mean(keepdims=True))
    assert mean == pytest.approx(np.average(outcomes, weights=weights), rel=0.03)
    assert len(rows) <= 8 * 2000


def test_a_rival_that_is_calibrated_to_the_sample_is_pointed_out():
    odds = pl.col("lgbm") / (1 - pl.col("lgbm")) / 7.25
    rows = sampled().with_columns(today="lgbm", lgbm=odds / (1 + odds))
    outcome = tessera.bakeoff(rows, weight="w", metrics=["brier"], **ASKED)
    [said] = (e.message for e in outcome.report.warnings if e.reason == "calibrated_to_the_sample")
    assert said.startswith("On churned, today suits")


def test_a_backtest_weighs_each_period():
    days = pl.Series(["2026-01-01T00:00:00Z", "2026-02-01T00:00:00Z"] * 300)
    rows = sampled().with_columns(observed_at=days, age=pl.int_range(600) % 50)
    rule = {"id": "young", "kind": "superiority", "metric": "auc"}
    rule["slice"] = {"column": "age", "value": "under 40"}
    with tessera.connect() as client:
        outcome = client.bakeoff(table=rows, weight="w", slices=["age"], rules=[rule], **ASKED)
        record = client.backtest(outcome.report_id)
        assert b"is weighted by w" in client.export(record["backtest_id"], "html")
    first = rows.filter(pl.col("observed_at") == days[0], pl.col("age") < 40)
    expected = roc_auc_score(first["churned"], first["lgbm"], sample_weight=first["w"])
    assert record["periods"][0]["criteria"][1]["model"]["value"] == pytest.approx(expected)


def test_the_guided_pages_take_weights_values_and_a_reference_group():
    ana = Member("ana")
    rows = sampled().with_columns(sex=pl.Series(["f", "f", "m"] * 200))
    ana.send("bakeoffs/new", labels=file(rows))
    ana.send(
        labels__column_mapping__labels=["churned"],
        labels__column_mapping__weight="w",
        model_columns=["lgbm"],
        comparator_columns=["today"],
        slices=["sex"],
        entity_type="customer",
    )
    assert "It is weighted by w" in ana.wait()
    money = {"value_model__value_per_positive": "clv", "value_model__cost_per_contact": "2"}
    ana.send(f"{ana.address}/terms", kind_ks="superiority", groups="sex = m", **money)
    page = ana.wait()
    for said in ("on auc and ks", "weighted by w", "worth its clv", "Ratios to where sex is m"):
        assert said in page
    assert "Slope" in words(ana.open())
