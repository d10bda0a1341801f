import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import pytest

from metrics_core.measures.measure import OVER_ALL_TARGETS
from metrics_core.registry import (
    METRICS,
    TASKS,
    UnknownMetric,
    find_metric,
    primary_metric,
    standard_metrics,
)

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("percent", ["0.5", "0.001", "7", "12.25", "20", "100"])
def test_any_share_can_be_named(percent):
    metric = find_metric(f"capture@{percent}pct")
    assert metric.is_decision
    assert metric.top.size == Fraction(percent) / 100


@pytest.mark.parametrize(
    "percent", ["0", "0.0", "101", "100.1", "05", "5.0", "0.50", ".5", "5.", "-1", "1e1", "٥", ""]
)
def test_a_share_has_one_spelling(percent):
    with pytest.raises(UnknownMetric):
        find_metric(f"lift@{percent}pct")


@pytest.mark.parametrize(
    "name", ["recall@100fpr", "recall@5pct", "lift@5fpr", "bad_rate@0approval"]
)
def test_a_cut_has_its_own_unit_and_leaves_someone_on_each_side(name):
    with pytest.raises(UnknownMetric):
        find_metric(name)


def test_an_unknown_name_is_told_the_known_ones():
    with pytest.raises(UnknownMetric, match=r"'AUC'.*auc, .*alert_precision@budget"):
        find_metric("AUC")


def test_standard_metrics():
    assert standard_metrics("regression") == ("r2", "mae", "rmse")
    assert len(standard_metrics("multiclass")) == 1 + 9
    assert len(standard_metrics("binary")) == 4 + 9
    assert [primary_metric(task) for task in TASKS] == ["auc", "macro_f1", "r2"]


def test_only_losses_are_better_when_lower():
    lower = {name for name, metric in METRICS.items() if not metric.higher_is_better}
    assert lower == {"brier", "log_loss", "mae", "rmse", "poisson_deviance", "bad_rate@80approval"}


def test_the_light_modules_load_no_numerical_library():
    script = """
import sys
from metrics_core import ENGINE_VERSION, banding, decisions, registry, results
print({"numpy", "numba", "django"} & set(sys.modules))"""
    run = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert run.stdout.strip() == "set()", run.stderr


def test_each_metric_over_all_targets_has_a_measure_and_no_other_does():
    assert set(OVER_ALL_TARGETS) == {
        each.family for each in METRICS.values() if not each.is_decision
    }


def test_the_metrics_that_run_from_0_to_1():
    assert {name.partition("@")[0] for name, each in METRICS.items() if each.is_share} == {
        *("auc", "auc_within_time", "average_precision", "brier", "macro_f1"),
        *("capture", "value_capture", "precision", "recall", "alert_precision"),
        *("gini", "ks", "bad_rate", "normalized_gini"),
    }
