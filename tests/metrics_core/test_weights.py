"""The generator draws Poisson(1) weights, independent across entities, resamples and seeds."""

import math

import numpy as np
import pytest

from tests.metrics_core.slow_twin import weights_of


@pytest.fixture(scope="module")
def weights():
    return weights_of(2000, 2000, seed=0)[1:]


def test_resample_zero_is_the_sample():
    assert (weights_of(100, 5, seed=3)[0] == 1).all()


def test_weights_follow_the_poisson_distribution(weights):
    for weight, seen in enumerate(np.bincount(weights.ravel())[:7]):
        expected = weights.size / math.e / math.factorial(weight)
        assert abs(seen - expected) < 4 * math.sqrt(expected)
    assert weights.mean() == pytest.approx(1, abs=0.002)
    assert weights.var() == pytest.approx(1, abs=0.004)


@pytest.mark.parametrize("between", ["resamples", "entities"])
def test_no_two_are_correlated(weights, between):
    series = weights if between == "resamples" else weights.T
    z = np.corrcoef(series)[np.triu_indices(len(series), 1)] * math.sqrt(series.shape[1])
    assert np.abs(z).max() < 6.2  # of two million pairs
    assert z.mean() == pytest.approx(0, abs=0.003)
    assert z.std() == pytest.approx(1, abs=0.003)


@pytest.mark.parametrize("shift", [0, 1])
@pytest.mark.parametrize("seed", [1, 2**32, 2**53 - 1])
def test_another_seed_is_unrelated(weights, seed, shift):
    other = weights_of(2001, 200, seed)[1:, shift : 2000 + shift]
    correlation = np.corrcoef(weights[:200].ravel(), other.ravel())[0, 1]
    assert abs(correlation) < 4 / math.sqrt(other.size)


def test_a_weight_depends_only_on_seed_entity_and_resample(weights):
    assert (weights_of(77, 130, seed=0)[1:] == weights[:130, :77]).all()
