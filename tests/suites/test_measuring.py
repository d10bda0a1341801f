"""Pairing, directions and the choice of method."""

from decimal import Decimal

import numpy as np
import polars as pl
import pytest

from metrics_core.paired import (
    BOOTSTRAP,
    BOUNDED,
    CONDITIONAL_EXACT,
    EXACT_UNCONDITIONAL,
    ORDER_STATISTIC,
)
from tessera_core.errors import InvalidArgument
from tessera_flows.suites import wording
from tessera_flows.suites.pairing import subtract
from tests.suites.support import BETTER, NOT_WORSE, compare, suite


def outcomes(result):
    return [(each.decision, each.reason) for each in result.decisions]


def warnings(result):
    return [each.reason for each in result.warnings]


def test_a_case_absent_from_either_side_is_missing_and_an_excluded_one_is_not():
    candidate = suite(40).slice(0, 38).reverse()
    errors, excluded = ["boom" if n == 9 else "" for n in range(40)], [n == 20 for n in range(40)]
    baseline = suite(40, 4, error=errors, excluded=excluded).filter(pl.col("case_id") != "c010")
    result = compare(candidate, baseline, NOT_WORSE)
    ok = result.metrics["ok"]
    assert (result.paired, ok.paired, ok.missing, ok.excluded, ok.increased) == (35, 35, 4, 1, 4)
    assert warnings(result) == ["cases_absent", "cases_absent", "excluded_on_one_side"]


def test_dropping_the_failures_wins_nothing():
    result = compare(suite(200, 40).filter("ok"), suite(200, 20), NOT_WORSE, BETTER)
    assert result.exit_code == 3
    assert "PASS" not in dict(outcomes(result))


def test_runs_that_share_no_case_decide_nothing():
    other = suite(5, f1=[0.5] * 5).with_columns(case_id="x" + pl.col("case_id"))
    result = compare(suite(5, f1=[0.5] * 5), other, BETTER, BETTER | {"id": "b", "metric": "f1"})
    assert outcomes(result) == [("INSUFFICIENT_EVIDENCE", "no_observations")] * 2
    assert wording.difference(result.metrics["ok"]) == "no interval"


@pytest.mark.parametrize(
    ("column", "metric", "declared", "rise_wins"),
    [
        ("latency_ms", "latency_p50", {}, False),
        ("totalTokens", "totalTokens_p50", {}, False),
        ("totalTokens", "totaltokens", {}, False),
        ("cost_usd", "cost_usd", {}, False),
        ("costs", "costs", {}, False),
        ("edits", "edits_p50", {"edits_p95": {"better": "lower"}}, False),
        ("costume_fit", "costume_fit", {}, True),
        ("edits", "edits_p50", {"edits": {"better": "lower"}}, False),
        ("cost_saved", "cost_saved", {"cost_saved": {"better": "higher"}}, True),
        ("tokens_per_second", "tokens_per_second", {}, True),
        ("token_f1", "token_f1", {}, True),
    ],
)
def test_superiority_asks_for_what_is_better(column, metric, declared, rise_wins):
    high, low = (suite(60, **{column: np.arange(60) + start}) for start in (20, 10))
    rule = BETTER | {"metric": metric}
    found = [
        compare(*runs, rule, metrics=declared).exit_code for runs in ((high, low), (low, high))
    ]
    assert found == ([0, 1] if rise_wins else [1, 0])


def test_a_cap_on_a_metric_declares_that_lower_is_better():
    result = compare(
        suite(200), suite(200, 20), BETTER, NOT_WORSE | {"direction": "max", "margin": 0.5}
    )
    assert [each.decision for each in result.decisions] == ["FAIL", "PASS"]


def test_a_cap_on_one_quantile_turns_the_others_of_its_column():
    runs = [suite(200, edits=np.arange(200) + rise) for rise in (3, 0)]
    cap = NOT_WORSE | {"metric": "edits_p95", "direction": "max", "margin": 5}
    median = BETTER | {"metric": "edits_p50"}
    assert [each.decision for each in compare(*runs, median, cap).decisions] == ["FAIL", "PASS"]
    both_ways = {"edits": {"better": "lower"}, "edits_p95": {"better": "higher"}}
    with pytest.raises(InvalidArgument, match="`edits_p50`: its column is declared better both"):
        compare(*runs, median, metrics=both_ways)


@pytest.mark.parametrize(("column", "exit_code"), [("cost_usd", 1), ("within_cost", 0)])
def test_a_cost_of_0_or_1_is_still_a_cost(column, exit_code):
    runs = (suite(60, **{column: [value] * 60}) for value in (1, 0))
    assert compare(*runs, BETTER | {"metric": column}).exit_code == exit_code


def test_a_score_takes_the_bounded_method_only_with_a_range_that_holds():
    runs = [suite(100, stars=[2 + n % 3 + rise for n in range(100)]) for rise in (1, 0)]
    rule = BETTER | {"metric": "Stars"}
    assert compare(*runs, BETTER).unmeasured == ["stars"]
    assert compare(*runs, rule).metrics["Stars"].method == BOOTSTRAP
    ranged = compare(*runs, rule, metrics={"stars": {"range": [1, 5]}})
    assert (ranged.metrics["Stars"].method, ranged.exit_code) == (BOUNDED, 0)
    with pytest.raises(InvalidArgument, match="candidate has 33 results for `Stars` outside"):
        compare(*runs, rule, metrics={"stars": {"range": [1, 4]}})


def test_cases_that_move_together_count_as_their_groups():
    def reason(size, group_size, wrong):
        groups = {"group_id": [n // group_size for n in range(size)]}
        result = compare(
            suite(size, **groups), suite(size, wrong), BETTER, difference_method=EXACT_UNCONDITIONAL
        )
        assert warnings(result) == ["method_not_used"]
        assert (
            f"over {size // group_size} groups, approximate"
            in wording.facts(result.metrics["ok"])[-1]
        )
        return result.decisions[0].reason, result.decisions[0].advice

    assert compare(suite(400), suite(400, 20), BETTER).exit_code == 0
    undecided, advice = reason(400, 10, 20)
    assert undecided == "interval_overlaps_zero"
    assert advice.endswith("in further groups like these)")
    assert reason(400, 10, 200) == ("difference_above_zero", None)
    assert reason(400, 20, 200) == ("insufficient_support", None)


def test_runs_must_agree_on_groups():
    with pytest.raises(InvalidArgument, match="1 of the cases a different `group_id`"):
        compare(suite(2, group_id=["a", "b"]), suite(2, group_id=["a", "a"]), BETTER)


def test_auc_needs_missing_rows_to_be_accepted_and_labels_to_agree():
    random, label = np.random.default_rng(0), np.arange(300) % 2
    new, old = (
        suite(300, label=label, score=k * label + random.normal(size=300)) for k in (2, 0.3)
    )
    rule = BETTER | {"metric": "roc_auc"}
    whole = compare(new, old, rule)
    assert (whole.exit_code, list(whole.metrics)) == (0, ["roc_auc", "ok"])
    assert compare(new.reverse().drop("label"), old, rule).metrics == whole.metrics
    assert outcomes(
        compare(new.head(297), old, rule, rule | {"id": "b", "max_missing_fraction": 0.01})
    ) == [
        ("INSUFFICIENT_EVIDENCE", "missingness_unbounded"),
        ("PASS", "difference_above_zero"),
    ]
    with pytest.raises(InvalidArgument, match="a different `label`"):
        compare(new.with_columns(label=1 - label), old, rule)


def test_numbers_print_outwards_and_margins_in_full():
    new = suite(5, latency_ms=[1.5, 1.25, 13.5, 1, 1], tokens=[9, 9, 9, 9, 9])
    rules = [
        NOT_WORSE | {"margin": 0.0025},
        NOT_WORSE | {"id": "b", "metric": "latency_p50", "direction": "max", "margin": 0.5},
        BETTER | {"metric": "tokens_p50"},
    ]
    result = compare(new, suite(5, latency_ms=[1] * 5, tokens=[12] * 5), *rules)
    assert [wording.question(each, result.metrics[each.metric]) for each in result.decisions] == [
        "non-inferiority, margin 0.25 points",
        "maximum increase 0.5 ms",
        "superiority, lower is better",
    ]
    assert wording.difference(result.metrics["latency_p50"]) == "+0.25 ms [-inf, +inf] ms"
    assert wording.difference(result.metrics["tokens_p50"]) == "-3 [-inf, +inf]"
    assert (result.decisions[2].reason, result.decisions[2].sizing.total_cases) == (
        "interval_unbounded",
        6,
    )


def test_a_metric_that_one_cell_spoils_is_not_left_out_in_silence():
    result = compare(suite(2, f1=["0.5", "#DIV/0!"]), suite(2, f1=[0.5, 0.7]), BETTER)
    [warning] = result.warnings
    assert "The candidate's column `f1` could not be read as a metric. Row 2" in warning.message


@pytest.mark.parametrize(
    ("new", "old", "rule", "decision"),
    [
        (0.1 + 0.2, 0.3, {"kind": "superiority"}, "FAIL"),
        (0.3, 0.2, {"kind": "equivalence", "margin": 0.1}, "FAIL"),
        (8.3, 3.3, {"kind": "non_inferiority", "margin": 5, "direction": "max"}, "PASS"),
    ],
)
def test_binary_rounding_decides_no_rule(new, old, rule, decision):
    runs = (suite(40, f1=[value] * 40) for value in (new, old))
    [found] = compare(*runs, {"id": "a", "metric": "f1_p50", **rule}).decisions
    assert found.decision == decision


def test_differences_are_those_of_decimal_arithmetic():
    random = np.random.default_rng(0)
    digits = random.integers(-(10**12), 10**12, (2, 2000)) // 10 ** random.integers(0, 11, 2000)
    powers = random.integers(-8, 3, 2000).tolist()
    new, old = (
        np.array(list(map(Decimal.scaleb, map(Decimal, each), powers))) for each in digits.tolist()
    )
    assert subtract(new.astype(float), old.astype(float)).tolist() == list(map(float, new - old))
    extremes = np.array([3e-300, 2.0**60])
    assert subtract(extremes, extremes / 2).tolist() == (extremes / 2).tolist()


@pytest.mark.parametrize("odd", [100, -1])
@pytest.mark.parametrize("metric", ["ok", "ok_p50"])
def test_pass_or_fail_is_not_compared_with_another_scale_unless_declared(odd, metric):
    runs, rule = (suite(60, ok=[odd] * 40 + [0] * 20), suite(60)), BETTER | {"metric": metric}
    for side, order in (("candidate", 1), ("baseline", -1)):
        with pytest.raises(InvalidArgument, match=f"The {side} has 40 results for `ok` outside"):
            compare(*runs[::order], rule)
    assert compare(*runs, rule, metrics={"ok": None}).exit_code == (0 if odd > 0 else 1)


def test_partial_credit_is_on_the_scale_of_pass_or_fail():
    ok = compare(suite(60, ok=[0.5] * 60), suite(60), BETTER).metrics["ok"]
    assert (ok.kind, ok.estimate) == ("score", -0.5)


def test_a_score_that_never_varied_does_not_show_that_it_cannot():
    run = suite(30, judge=[5] * 30)
    assert compare(run, run, NOT_WORSE | {"metric": "judge"}).exit_code == 3


def test_unchanged_groups_pass_at_the_size_that_was_advised():
    def decision(size):
        run = suite(size, 10, group_id=np.arange(size) // 2)
        return compare(run, run, NOT_WORSE).decisions[0]

    advised = decision(60).sizing.total_cases
    assert [decision(size).decision for size in (advised - 2, advised)] == [
        "INSUFFICIENT_EVIDENCE",
        "PASS",
    ]


def test_a_declared_method_is_for_rates_alone():
    runs = (suite(60, wrong, stars=[3] * 60, latency_ms=[9] * 60) for wrong in (0, 5))
    stars = {"stars": {"range": [1, 5]}}
    found = compare(*runs, BETTER, metrics=stars, difference_method=CONDITIONAL_EXACT).metrics
    assert {name: each.method for name, each in found.items()} == {
        "ok": CONDITIONAL_EXACT,
        "stars": BOUNDED,
        "latency_p50": ORDER_STATISTIC,
    }
