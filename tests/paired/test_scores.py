"""Intervals for scores, quantiles and clustered cases."""

import math
from fractions import Fraction

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import logsumexp
from scipy.stats import binom
from sklearn.metrics import roc_auc_score

from metrics_core.paired import PairedInterval, bootstrap
from metrics_core.paired.quantiles import bounding_ranks
from metrics_core.paired.rules import PairedRule
from metrics_core.paired.samples import BoundedScores, Quantile, Resampled

HALF = Fraction(1, 2)


def plain_lower_bound(differences, span, missing):
    y = np.append((differences + span) / (2 * span), np.zeros(missing))

    def excess(m):
        return logsumexp([np.log1p(j / 21 * (y / m - 1)).sum() for j in range(1, 21)]) - math.log(
            800
        )

    return span * (2 * brentq(excess, 1e-9, 1, xtol=1e-13) - 1)


@pytest.mark.parametrize(("size", "missing"), [(40, 0), (40, 3), (20_000, 1)])
def test_a_bounded_score_has_the_bound_of_the_plain_formula_and_never_a_tighter(size, missing):
    differences = np.random.default_rng(0).uniform(-1, 2, size)
    found = BoundedScores(differences=differences, span=4, missing=missing).interval
    lower, upper = (sign * plain_lower_bound(sign * differences, 4, missing) for sign in (1, -1))
    assert lower - 1e-7 < found.lower <= lower + 1e-11
    assert upper - 1e-11 <= found.upper < upper + 1e-7


@pytest.mark.parametrize(
    ("size", "missing", "expected"),
    [
        (200, 0, (100, 86, 115)),
        (6, 0, (3, 1, 6)),
        (5, 0, (3, -math.inf, math.inf)),
        (196, 4, (98, 82, 115)),
    ],
)
def test_the_check_values_of_the_median(size, missing, expected):
    values = np.arange(size, 0.0, -1)
    assert Quantile(differences=values, level=HALF, missing=missing).interval == PairedInterval(
        *expected
    )


@pytest.mark.parametrize("percent", [1, 7, 50, 95, 99])
def test_ranks_are_those_of_the_binomial_distribution(percent):
    for size in [*range(1, 130), 5000, 1_000_000]:
        low, high = bounding_ranks(size, Fraction(percent, 100))
        below, above = (
            binom.cdf([low - 1, low], size, percent / 100),
            binom.sf([high - 1, high - 2], size, percent / 100),
        )
        assert below[0] <= 0.025 < below[1]
        assert above[0] <= 0.025 < above[1]
    found = Quantile(differences=np.arange(1.0, 101), level=Fraction(percent, 100)).interval
    assert found.estimate == percent  # 0.07 × 100 is above 7 in floating point


@pytest.mark.parametrize(
    "sample_of",
    [
        lambda values: BoundedScores(differences=values, span=5),
        lambda values: Quantile(differences=values, level=Fraction(3, 4)),
    ],
    ids=["score", "quantile"],
)
def test_advice_agrees_with_repeating_the_differences(sample_of):
    values, rule = (
        np.linspace(-2, 2, 10),
        PairedRule("non_inferiority", 1.2, higher_is_better=False),
    )
    assert rule.decide(sample_of(values)).outcome == "INSUFFICIENT_EVIDENCE"
    total = rule.size_to_pass(sample_of(values))
    outcomes = [
        rule.decide(sample_of(np.tile(values, n))).outcome for n in (total // 20, total // 10 + 1)
    ]
    assert outcomes == ["INSUFFICIENT_EVIDENCE", "PASS"]


def test_a_mean_is_close_to_the_normal_interval_and_copies_add_no_evidence():
    values = np.random.default_rng(1).normal(3, 2, 2000)
    found = bootstrap.mean_difference(values, None, span=100)
    assert found.estimate == pytest.approx(values.mean())
    assert (found.upper - found.lower) / 2 == pytest.approx(1.96 * 2 / math.sqrt(2000), rel=0.15)
    copied = bootstrap.mean_difference(
        np.repeat(values, 5), np.repeat(np.arange(2000), 5), span=100
    )
    assert (copied.lower, copied.upper) == pytest.approx((found.lower, found.upper), abs=0.002)


def test_groups_that_never_changed_do_not_show_that_none_can():
    found = bootstrap.mean_difference(np.zeros(400), np.arange(400) // 10, span=1)
    assert found.lower < 0.025 ** (1 / 40) - 1 < 1 - 0.025 ** (1 / 40) < found.upper < 0.1
    few = bootstrap.mean_difference(np.ones(290), np.arange(290) // 10, span=1, is_limit=True)
    assert (few.reason, few.upper) == ("insufficient_support", 1)


def test_a_clustered_median_is_as_wide_as_its_groups_make_it():
    groups = np.repeat(np.arange(200), 10)
    found = bootstrap.clustered_quantile(groups + 1.0, groups, HALF)
    assert found.estimate == 100
    assert 80 <= found.lower <= 86
    assert 115 <= found.upper <= 120


def test_auc_is_that_of_scikit_learn_and_missing_rows_must_be_accepted():
    random = np.random.default_rng(2)
    labels = (random.random(600) < 0.4).astype(float)
    new, old = (strength * labels + random.normal(size=600) for strength in (1.5, 0.5))
    found, *own = bootstrap.auc_difference(labels, new, old, None)
    assert own == pytest.approx([roc_auc_score(labels, new), roc_auc_score(labels, old)])
    sample = Resampled(paired=600, missing=6, found=found)
    reasons = [
        PairedRule("superiority", max_missing_fraction=x).decide(sample).reason
        for x in (None, 0, 0.01)
    ]
    assert reasons == [
        "missingness_unbounded",
        "missingness_exceeds_policy",
        "difference_above_zero",
    ]
    assert bootstrap.auc_difference(0 * labels, new, old, None)[0].reason == "interval_unavailable"
