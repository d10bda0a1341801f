from math import inf, nan

import pytest

from metrics_core.decisions import KINDS, Decision, decide, overall

UNDECIDED = "INSUFFICIENT_EVIDENCE"


@pytest.mark.parametrize(
    ("kind", "margin", "lower", "upper", "outcome", "reason"),
    [
        ("superiority", 0, 0.1, 2, "PASS", "difference_above_zero"),
        ("superiority", 0, 0, 2, UNDECIDED, "interval_overlaps_zero"),
        ("superiority", 0, -1, 0, "FAIL", "difference_below_zero"),
        ("superiority", 1, 1.1, 2, "PASS", "difference_above_margin"),
        ("superiority", 1, 1, 2, UNDECIDED, "interval_overlaps_margin"),
        ("superiority", 1, 0.5, 1, "FAIL", "difference_below_margin"),
        ("superiority", 0, 1, inf, "PASS", "difference_above_zero"),
        ("superiority", 0, -inf, 1, UNDECIDED, "interval_unbounded"),
        ("non_inferiority", 1, -1, 0, "PASS", "lower_bound_above_margin"),
        ("non_inferiority", 1, -2, -1, UNDECIDED, "interval_overlaps_margin"),
        ("non_inferiority", 1, -2, -1.1, "FAIL", "upper_bound_below_margin"),
        ("non_inferiority", 1, -2, inf, UNDECIDED, "interval_unbounded"),
        ("equivalence", 1, -0.9, 0.9, "PASS", "interval_within_margins"),
        ("equivalence", 1, -1, 0.9, UNDECIDED, "interval_overlaps_margins"),
        ("equivalence", 1, -0.9, 1, UNDECIDED, "interval_overlaps_margins"),
        ("equivalence", 1, 1, 2, "FAIL", "interval_outside_margins"),
        ("equivalence", 1, -2, -1, "FAIL", "interval_outside_margins"),
    ],
)
def test_the_table(kind, margin, lower, upper, outcome, reason):
    assert decide(lower, upper, margin=margin, kind=kind) == Decision(outcome, reason)


@pytest.mark.parametrize(
    ("interval", "superior", "non_inferior"),
    [((-3, -2), "PASS", "PASS"), ((0.2, 0.8), "FAIL", "PASS"), ((1.5, 2), "FAIL", "FAIL")],
)
def test_lower_is_better_has_the_right_sign(interval, superior, non_inferior):
    rule = {"margin": 1, "higher_is_better": False}
    assert decide(*interval, **rule).outcome == superior
    assert decide(*interval, **rule, kind="non_inferiority").outcome == non_inferior


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("interval", [(nan, nan), (5, nan), (nan, 0), (5, None), (None, None)])
def test_an_undefined_bound_passes_nothing(kind, interval):
    assert decide(*interval, margin=1, kind=kind) == Decision(UNDECIDED, "interval_unavailable")


@pytest.mark.parametrize(
    ("kind", "margin"),
    [("superiority", -0.1), ("superiority", nan), ("non_inferiority", 0), ("better", 1)],
)
def test_a_bad_rule_is_refused(kind, margin):
    with pytest.raises(ValueError, match=r"margin|kind"):
        decide(0, 1, margin=margin, kind=kind)


@pytest.mark.parametrize(
    ("outcomes", "verdict"),
    [
        (["PASS", "PASS"], "pass"),
        (["PASS", UNDECIDED], "inconclusive"),
        (["PASS", UNDECIDED, "FAIL"], "fail"),
        ([], "inconclusive"),
    ],
)
def test_overall(outcomes, verdict):
    assert overall(iter(outcomes)) == verdict
