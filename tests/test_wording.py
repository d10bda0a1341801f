import math
from itertools import product

import pytest

from metrics_core.decisions import KINDS, decide
from tessera_core.wording import IN_A_SUITE, REASONS, duration, explain, share, with_interval


@pytest.mark.parametrize(
    ("value", "ci95", "shown"),
    [
        (0.0020984, [-0.00075, 0.004784], "+0.0021 [-0.0008, +0.0048]"),
        (0.02, [-1e-9, 0.04], "+0.020 [-0.001, +0.040]"),
        (0.02, [1e-9, 0.04], "+0.020 [+0.000, +0.040]"),
        (-1234.56, [-2000.4, -500.6], "-1,235 [-2,001, -500]"),
        (0.0, [0.0, 0.0], "+0.000 [+0.000, +0.000]"),
        (1e300, [-1.7e308, 1.7e308], "+1.000e+300 [-1.700e+308, +1.700e+308]"),
    ],
)
def test_bounds_round_outwards_to_the_precision_of_the_interval(value, ci95, shown):
    assert with_interval(value, ci95, signed=True) == shown


def test_a_shortfall_never_reads_as_everything():
    assert [share(part, 100_000) for part in (0, 99_999, 100_000)] == ["0%", "99.9%", "100%"]


def test_a_duration_takes_its_largest_unit():
    assert [duration(s) for s in (0, 3_600, 2_419_200)] == ["0 seconds", "1 hour", "28 days"]


@pytest.mark.parametrize("kind", KINDS)
def test_whatever_the_decision_table_says_has_words(kind):
    bounds = [None, -math.inf, -2, -0.5, 0.5, 2, math.inf]
    for lower, upper, margin in product(bounds, bounds, [1] + [0] * (kind == "superiority")):
        assert decide(lower, upper, margin=margin, kind=kind).reason in REASONS


def test_a_narrower_reason_comes_before_the_general_one():
    assert "30 cases" in explain("insufficient_support", IN_A_SUITE)
    assert explain("difference_above_zero", IN_A_SUITE) == REASONS["difference_above_zero"]
