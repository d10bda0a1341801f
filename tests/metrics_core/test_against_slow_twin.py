"""Every registered metric equals its slow twin. A metric with no twin fails here."""

import numpy as np
import pytest
import sklearn

from metrics_core import guards
from metrics_core.registry import find_metric
from tests.metrics_core import slow_twin
from tests.metrics_core.cases import POLICY, SHAPES, TASK_METRICS, random_case


@pytest.fixture(autouse=True)
def without_widening(monkeypatch):
    """The twin gives plain percentile intervals. The widenings have tests of their own."""
    for constant in ("STRETCH_ENTITIES", "LIST_SLACK_HITS", "LOSS_SLACK_ENTITIES"):
        monkeypatch.setattr(guards, constant, 0)
    with sklearn.config_context(skip_parameter_validation=True, assume_finite=True):
        yield


def assert_summarises(estimate, draws, *, span=np.inf):
    if draws is None:
        assert (estimate.value, estimate.lower, estimate.upper) == (None, None, None)
        assert estimate.reason
        return
    bounds = np.clip(np.nanpercentile(draws[1:], [2.5, 97.5]), -span, span)
    assert [estimate.value, estimate.lower, estimate.upper] == pytest.approx(
        [draws[0], *bounds], rel=1e-9, abs=1e-11
    )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("task", "name"), TASK_METRICS)
def test_estimates_and_differences_equal_the_twin(task, name, shape):
    seed = TASK_METRICS.index((task, name)) * len(SHAPES) + list(SHAPES).index(shape)
    case = random_case(task, seed, **SHAPES[shape])
    # scikit-learn is slow. Lists do without it, and can afford to run into a second block.
    resamples = 70 if find_metric(name).is_decision else 12
    result, of_class = case.grade([name], resamples=resamples, seed=seed), case.of_class(name)

    def twin(arm, covered, **options):
        rows = case.rows(arm, name)
        return slow_twin.draws(
            name, rows, covered, policy=POLICY, resamples=resamples, seed=seed, **options
        )

    both = case.covered("new") & case.covered("old")
    new, old = twin("new", both), twin("old", both)
    alone = new if both.all() else twin("new", case.covered("new"))
    difference = result.difference("new", "old", name, of_class=of_class)
    assert_summarises(result.metric("new", name, of_class=of_class), alone)
    assert_summarises(difference.first, new)
    assert_summarises(difference.second, old)
    assert_summarises(difference, None if new is None else new - old)
    if difference.ties_shared:
        shared = [twin(arm, both, share_ties=True) for arm in ("new", "old")]
        assert_summarises(difference.ties_shared, shared[0] - shared[1])
        if both.all():
            cut = result.cut("new", name, of_class=of_class)
            assert cut.shared_value == pytest.approx(shared[0][0])
