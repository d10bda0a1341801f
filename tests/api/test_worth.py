"""Curves, money, swap sets, slices and power, from a protocol to its report and the terminal."""

import json

import msgspec
import numpy as np
import pytest

from evaluations.report import assembly
from evaluations.report.schema import ModelReport
from metrics_core import grade
from tessera.cli.printing import print_verdict
from tests.api.worth import MONEY, REGIONS, N, backwards_in_the_south, on_slice, report_of
from tests.shop import Shop


@pytest.fixture
def shop():
    return Shop(N)


def printed(report, capsys, **options):
    print_verdict(msgspec.convert(report, ModelReport), **options)
    return " ".join(capsys.readouterr().out.split())


def test_money_is_a_criterion_and_agrees_with_the_swap_set_and_the_curve(api, shop, capsys):
    old, new = shop.scores(0.3), shop.scores(2)
    report = report_of(api, shop, old, new, metrics=["net_value@list"], value_model=MONEY)
    [criterion], [worth] = report["verdict"]["criteria"], report["worth"]
    hits = [shop.outcome[np.argsort(-each["score"].to_numpy())[:90]].sum() for each in (new, old)]
    assert criterion["model"]["value"] == pytest.approx(30 * hits[0] - 8 * 90)
    assert criterion["delta"] == pytest.approx(30 * (hits[0] - hits[1]))
    assert (criterion["decision"], report["value_model"]) == ("PASS", MONEY)

    arm = criterion["arm"]
    [point] = (each for each in worth["profit"]["differences"][arm] if each.get("is_list"))
    assert (point["n_top"], point["ci95"]) == (90, criterion["delta_ci95"])
    swaps = worth["swap_sets"][arm]
    assert swaps["entering"]["found"] - swaps["leaving"]["found"] == hits[0] - hits[1]
    assert set(worth["deciles"]) == set(worth["calibration"]) == {"model", arm}

    short, long = (printed(report, capsys, details=each) for each in (False, True))
    assert f"A list of 90 by new nets {criterion['model']['value']:,.0f} [" in short
    assert f"old {swaps['entering']['n_entities']} of 90" in long
    assert "Finding a churner is not the same as keeping one" in short
    for title in ("Power", "Gains of old", "Profit curve of new", "Deciles of new", "Calibration"):
        assert (title in short, title in long) == (False, True)


def test_a_gain_that_rests_on_the_order_of_ids_is_not_shown_as_one(api, shop, capsys):
    shop.outcome = np.sort(shop.outcome)[::-1]
    report = report_of(api, shop, shop.scores(0.3), shop.scored([0.5] * N), value_model=MONEY)
    [worth] = report["worth"]
    [swaps] = worth["swap_sets"].values()
    assert (swaps["gained"]["ci95"][0] > 0, swaps["withheld"]) == (True, "depends_on_id_order")
    for curves in (worth["gains"], worth["profit"]):
        [points] = curves["differences"].values()
        assert {each.get("withheld") for each in points if each["ci95"][0] > 0} == {
            "depends_on_id_order"
        }
    assert "which is not judged against old" in printed(report, capsys)
    del worth["profit"]
    assert "on the list change. The gain is not judged." in printed(report, capsys)


def test_a_gain_over_a_comparator_that_covers_only_some_says_so(api, shop, capsys):
    report = report_of(api, shop, shop.scores(0.3).head(600), shop.scores(2), value_model=MONEY)
    assert "against old (on the entities it covers)." in printed(report, capsys)


def test_a_tiny_list_claims_no_certainty_and_a_losing_one_is_not_the_best(api, shop, capsys):
    terms = {"value_model": {"value_per_positive": 5, "cost_per_contact": 7}}
    terms["banding_policy"] = {"list_size": 2, "alert_budget": 1}
    report = report_of(api, shop, shop.scores(0.3), shop.scores(8), **terms)
    words = printed(report, capsys, details=True)
    assert "A list of 2 by new nets -4.0, which is" in words
    assert (words.count("No list pays"), "[100.000, 100.000]" in words) == (2, False)


def test_a_slice_s_column_and_value_are_plain_text_on_the_terminal(api, shop, capsys):
    column, forged = "[/x]\x1b[2J", "south\nProven better."
    columns = {column: np.where(REGIONS == "south", forged, "north").tolist()}
    scores = shop.scores(0.2), backwards_in_the_south(shop)
    report = report_of(api, shop, *scores, slices=[column], columns=columns)
    print_verdict(msgspec.convert(report, ModelReport), details=True)
    out = capsys.readouterr().out
    assert "where [/x]?[2J is south Proven better., even" in out
    assert ("\x1b" in out, out.count("[/x]?[2J")) == (False, 8)


def test_a_baseline_has_each_reference_s_figures_and_its_bar_in_a_slice(api, shop):
    terms = {"value_model": MONEY, "slices": ["region"], "rules": [on_slice("north")]}
    report = report_of(api, shop, shop.scores(1), **terms)
    [worth], (whole, north) = report["worth"], report["verdict"]["criteria"]
    assert list(worth["profit"]["arms"]) == [whole["arm"]]
    assert not {"swap_sets", "slices"} & {*worth, *report}
    assert north["arm_value"] != whole["arm_value"]


def test_an_undecided_criterion_says_what_would_decide_it(api, shop, capsys):
    report = report_of(api, shop, shop.scores(1), shop.scores(1.1))
    [criterion] = report["verdict"]["criteria"]
    power = criterion["power"]
    assert power["entities_needed"] == N + power["more_entities"]
    assert power["smallest_detectable"] > abs(criterion["delta"])
    assert f"About {power['more_entities']:,} more entities" in printed(report, capsys)


def test_a_slice_is_flagged_but_only_a_rule_on_it_counts(api, shop, capsys):
    old, new = shop.scores(0.2), backwards_in_the_south(shop)
    report = report_of(api, shop, old, new, slices=["region"])
    [sliced] = report["slices"]
    parts = {each["value"]: each["differences"][0] for each in sliced["columns"][0]["slices"]}
    flags = {value: each.get("worse", False) for value, each in parts.items()}
    assert flags == {"north": False, "south": True, None: False}
    assert (sliced["status"], sliced["allowed_for"]) == ("exploratory", 3)
    assert report["verdict"]["overall"] == "pass"
    assert "new is worse than old where region is south" in printed(report, capsys)

    south = REGIONS == "south"
    arms = {"new": new["score"].to_numpy()[south], "old": old["score"].to_numpy()[south]}
    alone = grade(shop.outcome[south], arms).difference("new", "old", "auc")
    assert parts["south"]["delta_ci95"] == [alone.lower, alone.upper]

    rules = [on_slice("north"), on_slice("south")]
    verdict = report_of(api, shop, old, new, slices=["region"], rules=rules)["verdict"]
    assert [each["decision"] for each in verdict["criteria"]] == ["PASS", "PASS", "FAIL"]
    assert (verdict["overall"], verdict["criteria"][2]["delta"]) == ("fail", alone.value)


def test_a_thin_slice_leaves_nobody_in_the_report_and_passes_no_rule(api, shop):
    columns = {
        "email": [f"person{n}@example.org" for n in range(N)],
        "region": ["atoll"] * 29 + ["mainland"] * (N - 29),
        "unfilled": [""] * N,
    }
    terms = {"slices": list(columns), "rules": [on_slice("atoll")], "columns": columns}
    report = report_of(api, shop, shop.scores(0), shop.scores(3), **terms)
    assert "person" not in json.dumps(report)
    assert "atoll" not in json.dumps(report["slices"])
    withheld = {c["column"]: c["n_withheld_slices"] for c in report["slices"][0]["columns"]}
    assert withheld == {"email": N, "region": 1, "unfilled": 0}
    thin = report["verdict"]["criteria"][1]
    assert (report["verdict"]["overall"], thin["reason"]) == ("inconclusive", "slice_too_thin")
    assert not {"delta", "arm_value"} & set(thin)


def test_a_slice_with_few_positives_is_named_but_has_no_figures(api, shop):
    columns = {"region": ["islands"] * 40 + ["mainland"] * (N - 40)}
    report = report_of(
        api, shop, shop.scores(1), shop.scores(2), slices=["region"], columns=columns
    )
    [difference] = report["slices"][0]["columns"][0]["slices"][0]["differences"]
    assert set(difference) == {"metric", "arm", "reason"}
    assert report["slices"][0]["allowed_for"] == 1


@pytest.mark.parametrize("refund", [0, -5])
def test_spend_is_judged_as_a_ranking_unless_some_is_negative(api, shop, refund):
    spend = shop.outcome * shop.random.uniform(20, 60, N)
    spend[0] = refund
    terms = {"task": "regression", "metrics": ["value_capture@20pct", "lift@10pct"]}
    new = shop.scores(4)
    report = report_of(api, shop, shop.scores(0.2), new, columns={"outcome": spend}, **terms)
    [worth], (capture, lift) = report["worth"], report["verdict"]["criteria"]
    assert lift["reason"] == report["decision_metrics"]["labels"][0]["status"] == "not_applicable"
    if refund:
        assert capture["reason"] == worth["reason"] == "negative_outcomes"
        assert report["verdict"]["overall"] == "inconclusive"
        return
    top = np.argsort(-new["score"].to_numpy())[:180]
    assert capture["model"]["value"] == pytest.approx(spend[top].sum() / spend.sum())
    assert worth["value_capture"]["model"]["value_capture@20pct"] == capture["model"]
    assert report["verdict"]["overall"] == "pass"


@pytest.mark.parametrize(
    ("stage", "block"), [("worth_blocks", "worth"), ("label_slices", "slices")]
)
def test_a_fault_in_the_figures_leaves_the_verdict_standing(api, shop, monkeypatch, stage, block):
    monkeypatch.setattr(assembly, stage, lambda *_: 1 / 0)
    report = report_of(api, shop, shop.scores(0), shop.scores(3), slices=["region"])
    assert (report[block][0]["status"], report["verdict"]["overall"]) == ("failed", "pass")


def test_other_slice_values_make_another_dataset(api, shop):
    reports = [
        report_of(api, shop, shop.scores(1), slices=["region"], columns={"region": regions})
        for regions in (["a"] * N, ["b"] * N)
    ]
    assert len({each["evaluation_basis"]["dataset_fingerprint"] for each in reports}) == 2
