"""The allowance for several candidates, against the normal theory that it should agree with."""

import numpy as np
import pytest
from scipy import optimize, stats

from metrics_core import grade
from metrics_core.leaderboard import allowance


@pytest.mark.parametrize("count", [2, 12])
def test_independent_candidates_get_dunnetts_critical_value(count):
    rng = np.random.default_rng(count)
    y = rng.random(3000) < 0.4
    arms = {str(number): y + rng.normal(size=3000) for number in range(count + 1)}
    graded = grade(y, arms, metrics=["auc"], resamples=8000)
    *candidates, rival = arms

    def all_below(bound):  # Each difference shares half of its variance, through the rival.
        return stats.norm.expect(lambda z: stats.norm.cdf(2**0.5 * bound + z) ** count) - 0.975

    expected = optimize.brentq(all_below, 1, 4, xtol=1e-3) / 1.96
    assert allowance(graded, candidates, rival, "auc") == pytest.approx(expected, rel=0.03)


def test_twins_and_candidates_with_no_value_cost_nothing():
    rng = np.random.default_rng(0)
    y = rng.random(500) < 0.4
    new, old = (1 / (1 + np.exp(-y.astype(float) - rng.normal(size=500))) for _ in range(2))
    arms = {"a": new, "b": new, "same": old, "no chances": 9 * new, "old": old}
    graded = grade(y, arms, metrics=["brier"])
    assert allowance(graded, list(arms)[:-1], "old", "brier") == 1
