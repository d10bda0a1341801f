"""The calibration slope and the observed-to-expected ratio."""

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from metrics_core import grade


def calibration(y, scores, **options):
    return grade(y, {"a": scores}, metrics=[], resamples=1, **options).figures().calibration["a"]


@pytest.mark.parametrize(("n", "slope", "level"), [(300, 1, 0), (20_000, 0.4, -4), (500, -3, 1)])
def test_they_equal_a_weighted_logistic_regression_and_a_ratio_of_sums(n, slope, level):
    rng = np.random.default_rng(n)
    scores, weights = expit(rng.normal(-1, 2, n)), rng.lognormal(size=n)
    y = rng.random(n) < expit(level + slope * logit(scores))
    fit = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12)
    fit.fit(logit(scores)[:, None], y, sample_weight=weights)
    found = calibration(y, scores, weights=weights)
    assert found.slope.value == pytest.approx(fit.coef_[0, 0], rel=1e-7)
    assert found.observed_to_expected.value == pytest.approx(weights @ y / (weights @ scores))


def test_the_intervals_cover_the_truth_when_entities_repeat():
    rng, covered = np.random.default_rng(0), []
    entities, times = np.divmod(np.arange(1500), 3)
    for _ in range(150):
        scores = expit(rng.normal(-1, 1, 500))
        y = rng.random(500) < scores
        found = calibration(y[entities], scores[entities], entities=entities, times=times)
        covered.append([e.lower < 1 < e.upper for e in (found.slope, found.observed_to_expected)])
    assert np.mean(covered, axis=0) == pytest.approx([0.95, 0.95], abs=0.04)


def test_no_slope_fits_a_constant_a_yes_or_no_or_a_perfect_split():
    y = np.arange(100) % 2
    for scores in (np.full(100, 0.25), np.arange(100) % 3 // 2, 0.2 + 0.6 * y):
        found = calibration(y, scores)
        assert found.slope is None
        assert found.observed_to_expected.value == pytest.approx(50 / scores.sum())
    assert calibration(y, np.zeros(100)).observed_to_expected is None
