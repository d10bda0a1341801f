"""Every registered metric equals its slow twin. A metric with no twin fails here."""

from dataclasses import replace

import numpy as np
import pytest
import sklearn

from metrics_core.registry import find_metric
from tests.metrics_core import slow_twin
from tests.metrics_core.cases import (
    MONEY,
    POLICY,
    TASK_METRICS,
    WEIGHTED_TOO,
    assert_summarises,
    random_case,
)


@pytest.fixture(autouse=True)
def quicker_scikit_learn():
    with sklearn.config_context(skip_parameter_validation=True, assume_finite=True):
        yield


@pytest.mark.parametrize("shape", WEIGHTED_TOO)
@pytest.mark.parametrize(("task", "name"), TASK_METRICS)
def test_estimates_and_differences_equal_the_twin(task, name, shape):
    seed = TASK_METRICS.index((task, name)) * len(WEIGHTED_TOO) + list(WEIGHTED_TOO).index(shape)
    check(random_case(task, seed, **WEIGHTED_TOO[shape]), name, seed)


@pytest.mark.parametrize("shape", WEIGHTED_TOO)
def test_a_value_for_each_target_equals_the_twin(shape):
    case = random_case("binary", 3, **WEIGHTED_TOO[shape])
    values = np.random.default_rng(3).lognormal(3, 1, len(case.y))
    check(replace(case, values=values), "net_value@list", 3)


def check(case, name, seed):
    # scikit-learn is slow. Lists do without it, and can afford to run into a second block.
    resamples = 70 if find_metric(name).is_decision else 12
    result, of_class = case.grade([name], resamples=resamples, seed=seed), case.of_class(name)

    def twin(arm, covered, **options):
        rows = case.rows(arm, name)
        return slow_twin.draws(
            name,
            rows,
            covered,
            policy=POLICY,
            money=MONEY,
            resamples=resamples,
            seed=seed,
            **options,
        )

    both = case.covered("new") & case.covered("old")
    new, old = twin("new", both), twin("old", both)
    alone = new if both.all() else twin("new", case.covered("new"))
    difference = result.difference("new", "old", name, of_class=of_class)
    assert_summarises(result.metric("new", name, of_class=of_class), alone)
    assert_summarises(difference.first, new)
    assert_summarises(difference.second, old)
    if new is None:
        assert_summarises(difference, None)
        assert difference.withheld == difference.reason
        return
    assert_summarises(difference.unguarded, new - old)
    assert difference.value == difference.unguarded.value
    assert difference.lower <= difference.unguarded.lower + 1e-12
    assert difference.upper >= difference.unguarded.upper - 1e-12
    if difference.ties_shared:
        new, old = (twin(arm, both, share_ties=True) for arm in ("new", "old"))
        assert difference.ties_shared.value == pytest.approx(new[0] - old[0], abs=1e-11)
        if both.all() and case.task != "regression":
            assert result.cut("new", name, of_class=of_class).shared_value == pytest.approx(new[0])
