"""The three intervals for a difference of rates, against outside values and by enumeration."""

import csv
import math
from fractions import Fraction

import numpy as np
import pytest
from scipy.special import gammaln, xlogy
from scipy.stats import binom

from metrics_core.noise import TAIL
from metrics_core.paired import BOUNDED, EXACT_UNCONDITIONAL, RATE_METHODS, bars_of
from metrics_core.paired.rules import PairedRule
from metrics_core.paired.samples import Rates
from metrics_core.paired.trinomial import chances_of, least_gains
from tests.reference_data import reference_file


def rates(n, gains, losses, missing=0, method=BOUNDED):
    return Rates(paired=n, gains=gains, losses=losses, missing=missing, method=method)


def test_every_reference_interval():
    rows = list(csv.DictReader(reference_file("paired-intervals.csv").read_text().splitlines()))
    assert len(rows) == 44
    for row in rows:
        counts = (int(row[key]) for key in ("n", "gains", "losses", "missing"))
        found = rates(*counts, row["method"]).interval
        expected = [float(row[key]) for key in ("estimate", "lower", "upper")]
        assert [found.estimate, found.lower, found.upper] == pytest.approx(expected, abs=1e-6), row


@pytest.mark.parametrize(
    ("counts", "points"),
    [
        ((200, 0, 0, 0), [(-2.7, 2.7), (-2.2, 2.2), (-1.9, 1.9)]),
        ((200, 20, 0, 0), [(4.6, 17.9), (3.5, 15.8), (6.1, 15.1)]),
        ((34, 4, 0, 0), [(-7.2, 34.3), (-9.9, 29.8), (0.3, 27.5)]),
        ((34, 4, 0, 4), [(-24.8, 44.7), (-29.5, 39.7), (-17.8, 37.4)]),
    ],
)
def test_the_check_values_of_each_method(counts, points):
    found = [rates(*counts, method).interval for method in RATE_METHODS]
    assert [
        (math.floor(i.lower * 1000) / 10, math.ceil(i.upper * 1000) / 10) for i in found
    ] == points


def test_the_conditional_bound_is_not_monotone_and_the_default_has_a_least_width():
    lower = [rates(200, gains, 0, 0, RATE_METHODS[1]).interval.lower for gains in (0, 1)]
    assert lower == pytest.approx([-0.0217, -0.0307], abs=5e-5)
    widths = [rates(n, n // 10, n // 10).interval.upper for n in (10**6, 10**8)]
    assert widths == pytest.approx([0.0049, 0.0048], abs=5e-5)


def worst_error(n, method, hidden=0):
    """The highest chance of a lower bound above the truth, with `hidden` of the losses missing.

    It peaks just below each value that the bound can take, so those are the differences tried.
    """
    gains, losses = np.array([(g, j) for g in range(n + 1) for j in range(n + 1 - g)]).T
    ties = n - gains - losses
    lost = np.minimum(losses, hidden)
    bounds = np.array(
        [
            rates(int(n - k), int(g), int(j - k), int(k), method).interval.lower
            for g, j, k in zip(gains, losses, lost, strict=True)
        ]
    )
    ways = gammaln(n + 1) - gammaln(gains + 1) - gammaln(losses + 1) - gammaln(ties + 1)
    worst = 0.0
    for truth in np.unique(bounds[bounds > -1]) - 1e-12:
        wrong = bounds > truth
        q = np.linspace(max(0, -truth), (1 - truth) / 2, 151)[:, None]
        terms = xlogy(gains[wrong], q + truth) + xlogy(losses[wrong], q)
        terms += ways[wrong] + xlogy(ties[wrong], np.maximum(1 - 2 * q - truth, 0))
        worst = max(worst, np.exp(terms).sum(axis=1).max())
    return worst


@pytest.mark.parametrize("method", RATE_METHODS)
@pytest.mark.parametrize(("n", "hidden"), [(1, 0), (2, 0), (5, 0), (12, 0), (12, 2)])
def test_no_bound_is_wrong_more_than_once_in_forty(method, n, hidden):
    assert 0 < worst_error(n, method, hidden) <= TAIL


@pytest.mark.parametrize(
    ("method", "percent"), [*zip(RATE_METHODS, [0.45, 1.25, 2.5], strict=True)]
)
def test_the_worst_error_at_34_cases(method, percent):
    worst = worst_error(34, method)
    assert worst <= TAIL
    assert 100 * worst == pytest.approx(percent, abs=0.03)


@pytest.mark.parametrize("size", [1, 7, 200, 3000])
@pytest.mark.parametrize("limit", [-0.9, -0.05, 0.0003, 0.4])
def test_the_walk_gives_the_plain_sum(size, limit):
    least, losses = least_gains(size, limit), np.arange(size + 1)
    q = np.linspace(max(0, -limit), (1 - limit) / 2, 7)
    for p in (q + limit, np.minimum(q + limit + 0.03, 1 - q)):
        plain = [
            binom.pmf(losses, size, b) @ binom.sf(least - 1, size - losses, min(a / (1 - b), 1))
            for a, b in zip(p, q, strict=True)
        ]
        assert chances_of(least, p, q) == pytest.approx(plain, abs=1e-9)


@pytest.mark.parametrize(
    ("n", "gains", "losses", "margin", "total"),
    [
        (34, 4, 0, 0.05, 39),
        (34, 4, 0, 0, 64),
        (50, 0, 0, 0.05, 107),
        (100, 6, 4, 0.05, 221),
        (60, 9, 3, 0, 191),
    ],
)
def test_the_check_values_of_the_advice(n, gains, losses, margin, total):
    kind = "non_inferiority" if margin else "superiority"
    assert PairedRule(kind, margin).size_to_pass(rates(n, gains, losses)) == total
    assert (
        PairedRule(kind, margin, higher_is_better=False).size_to_pass(rates(n, losses, gains))
        == total
    )


def test_the_cases_that_identical_runs_need():
    rule = PairedRule("non_inferiority", 0.05)
    assert [rule.size_to_pass(rates(50, 0, 0, 0, each)) for each in RATE_METHODS] == [107, 86, 72]


@pytest.mark.parametrize("method", RATE_METHODS)
@pytest.mark.parametrize(
    "rule", [PairedRule("superiority"), PairedRule("equivalence", 0.35)], ids=lambda r: r.kind
)
def test_advice_is_the_first_size_from_which_the_decision_stays_a_pass(method, rule):
    def passes(size):
        gains, losses = round(Fraction(size * 5, 20)), round(Fraction(size, 20))
        return rule.decide(rates(size, gains, losses, 0, method)).outcome == "PASS"

    total = rule.size_to_pass(rates(20, 5, 1, 0, method))
    assert not passes(total - 1)
    assert all(map(passes, range(total, total + 65)))


def test_advice_says_why_it_has_no_size():
    rule = PairedRule("non_inferiority", 0.05)
    assert rule.size_to_pass(rates(34, 4, 0, 4)) == "missing_pairs"
    assert rule.size_to_pass(rates(200, 0, 10)) == "wrong_side"
    assert PairedRule("equivalence", 0.05).size_to_pass(rates(200, 10, 0)) == "wrong_side"
    assert PairedRule("superiority").size_to_pass(rates(200, 5, 5)) == "wrong_side"
    assert PairedRule("non_inferiority", 0.004).size_to_pass(rates(200, 20, 20)) == "too_many_cases"
    assert len(bars_of("equivalence", 0.1, higher_is_better=True)) == 2


def test_what_keeps_a_rule_from_the_table():
    def reason(sample, share=None):
        return PairedRule("superiority", max_missing_fraction=share).decide(sample).reason

    assert reason(rates(0, 0, 0, 5), 0.1) == "no_observations"
    assert (
        reason(rates(93, 60, 0, 7), 0.07) == reason(rates(93, 60, 0, 7)) == "difference_above_zero"
    )
    assert reason(rates(92, 60, 0, 8), 0.07) == "missingness_exceeds_policy"
    assert reason(rates(34, 4, 0, 0, EXACT_UNCONDITIONAL)) == "difference_above_zero"
