"""Power advice against the textbook's formula, and where no number of entities would do."""

import numpy as np
import pytest
from scipy.stats import norm

from metrics_core import grade
from metrics_core.banding import BandingPolicy

N = 10_000
Z = norm.ppf(0.975) + norm.ppf(0.8)


def forecasts(gap):
    """The absolute errors of `new` less those of `old` average `gap`, with a deviation of 1."""
    rng = np.random.default_rng(0)
    y, excess = rng.normal(0, 100, N), rng.uniform(size=N)
    excess = gap + (excess - excess.mean()) / excess.std()
    return grade(y, {"new": y + 5 + excess, "old": y + 5}, task="regression", metrics=["mae"])


def scorers(n, rate=0.3, **options):
    rng = np.random.default_rng(0)
    y = rng.random(n) < rate
    old = y + rng.normal(size=n)
    arms = {"new": 1.1 * y + rng.normal(size=n), "old": old, "same": old, "backwards": -old}
    return grade(y, arms, **options)


@pytest.mark.parametrize(
    ("gap", "margin", "kind", "distance", "likely"),
    [
        (-0.01, 0, "superiority", 0.01, "PASS"),
        (0.004, 0, "superiority", 0.004, "FAIL"),
        (-0.5, 0.51, "superiority", 0.01, "FAIL"),
        (0.02, 0.03, "non_inferiority", 0.01, "PASS"),
        (0.11, 0.1, "equivalence", 0.01, "FAIL"),
    ],
)
def test_the_advice_is_that_of_a_paired_z_test(gap, margin, kind, distance, likely):
    power = forecasts(gap).power("new", "old", "mae", margin, kind)
    assert power.entities_needed == pytest.approx((Z / distance) ** 2, rel=0.12)
    assert (power.more_entities, power.likely_decision) == (power.entities_needed - N, likely)
    assert power.detectable == pytest.approx(Z / N**0.5, rel=0.06)


def test_a_decided_rule_needs_no_more():
    power = forecasts(-0.2).power("new", "old", "mae")
    assert power.detectable
    assert power.entities_needed is power.never is None


@pytest.mark.parametrize(
    ("a", "b", "never"),
    [("same", "old", "difference_at_bar"), ("new", "backwards", "comparator_looks_inverted")],
)
def test_no_number_would_do(a, b, never):
    power = scorers(1000).power(a, b, "lift@10pct")
    assert (power.never, power.entities_needed) == (never, None)


def test_too_few_positives_need_enough_entities_to_be_judged_at_all():
    result = scorers(500, rate=0.02)
    power = result.power("same", "old", "auc", 0.01, "non_inferiority")
    assert power.detectable is None
    assert 30 < power.entities_needed * result.support().n_positive_entities / 500 < 40


def test_a_list_of_fixed_length_must_grow_along():
    result = scorers(1000, policy=BandingPolicy(list_size=50))
    power = result.power("new", "old", "precision@list", 0.01)
    assert power.list_size_needed == pytest.approx(power.entities_needed / 20, abs=1)
    assert result.power("new", "old", "lift@5pct", 0.01).list_size_needed is None
