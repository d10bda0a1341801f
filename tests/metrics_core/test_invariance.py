"""What must change no number, bit for bit, for any registered metric."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import metrics_core
from metrics_core import ENGINE_VERSION, grade
from metrics_core.registry import METRICS, find_metric, standard_metrics
from tests.metrics_core.cases import TASK_METRICS, random_case

every_metric = pytest.mark.parametrize(("task", "name"), TASK_METRICS)


def awkward_case(task):
    return random_case(task, 5, n_entities=300, most_targets=4, levels=50, coverage=0.95)


def numbers(case, name, metrics=None, **options):
    result = case.grade(metrics or [name], **{"resamples": 200} | options)
    of_class = case.of_class(name)
    difference = result.difference("new", "old", name, of_class=of_class)
    assert difference.value is not None
    return result.metric("new", name, of_class=of_class), difference


def test_no_registered_metric_is_left_out():
    assert {name for _, name in TASK_METRICS} >= set(METRICS)


@every_metric
def test_row_order_changes_nothing(task, name):
    case = awkward_case(task)
    assert numbers(case.shuffled(1), name) == numbers(case, name)


@pytest.mark.parametrize(
    ("task", "name"),
    [(t, n) for t, n in TASK_METRICS if n != "auc_within_time" and not find_metric(n).is_decision],
)
def test_row_order_changes_nothing_when_no_time_orders_an_entitys_rows(task, name):
    case = random_case(task, 6, n_entities=40, most_targets=30)
    assert numbers(case.shuffled(1), name, times=None) == numbers(case, name, times=None)


@every_metric
def test_thread_count_changes_nothing(task, name):
    case = awkward_case(task)
    assert numbers(case, name, threads=3) == numbers(case, name, threads=1)


@every_metric
def test_other_arms_and_metrics_change_nothing(task, name):
    case = awkward_case(task)
    crowded = replace(case, arms={"third": case.shuffled(2).arms["old"], **case.arms})
    assert numbers(crowded, name, [*standard_metrics(task), name]) == numbers(case, name)


@every_metric
def test_swapping_the_arms_mirrors_the_difference(task, name):
    case = awkward_case(task)
    result, of_class = case.grade([name], resamples=200), case.of_class(name)
    forward = result.difference("new", "old", name, of_class=of_class)
    backward = result.difference("old", "new", name, of_class=of_class)
    assert [backward.value, backward.lower, backward.upper] == pytest.approx(
        [-forward.value, -forward.upper, -forward.lower]
    )


def test_integer_ids_and_datetimes_stand_for_their_order():
    case = awkward_case("binary")
    codes = np.unique(case.entities, return_inverse=True)[1]
    recoded = replace(case, entities=codes * 1000 - 7, times=case.times.astype("datetime64[D]"))
    assert numbers(recoded, "lift@10pct") == numbers(case, "lift@10pct")


def test_the_seed_moves_the_interval_but_not_the_value():
    case = awkward_case("binary")
    first, second = (numbers(case, "auc", seed=seed)[0] for seed in (0, 2**53 - 1))
    assert first.value == second.value
    assert first.lower != second.lower


def fixed_differences():
    """One metric of each kernel and a heavy tail, on data that no generator can change."""
    row = np.arange(600)
    noise = [(row * step % 1009) / 1009 for step in (389, 577, 733)]
    arms = {"new": (noise[0] + noise[1]) / 2, "old": np.round((noise[0] + 2 * noise[2]) / 3, 1)}
    classes = {name: (scores * 3).astype(int) for name, scores in arms.items()}
    questions = {
        "auc": (noise[0] > 0.7, arms),
        "average_precision": (noise[0] > 0.7, arms),
        "capture@10pct": (noise[0] > 0.7, arms),
        "macro_f1": ((noise[0] * 3).astype(int), classes),
        "r2": (noise[0], arms),
        "rmse": (noise[0] ** 20, {name: scores**6 for name, scores in arms.items()}),
    }
    found = {}
    for name, (y, scores) in questions.items():
        task = find_metric(name).tasks[0]
        result = grade(y, scores, entities=row // 2, times=row % 2, task=task, metrics=[name])
        difference = result.difference("new", "old", name)
        found[name] = [difference.lower, difference.upper]
    return found


def test_a_change_of_numbers_comes_with_a_new_engine_version():
    """Report ids promise the same numbers. If these move, raise ENGINE_VERSION with them."""
    pinned = {
        "auc": [0.101188575699, 0.214342302346],
        "average_precision": [0.147486450916, 0.306476479107],
        "capture@10pct": [-0.015834372511, 0.151126978866],
        "macro_f1": [0.082151798098, 0.186560565304],
        "r2": [0.319059554636, 0.540224605322],
        "rmse": [-0.092169981013, 0.018478436744],
    }
    assert ENGINE_VERSION == "4"
    for name, bounds in fixed_differences().items():
        assert bounds == pytest.approx(pinned[name], abs=1e-11)


def test_block_size_changes_nothing(tmp_path):
    """The width of a block is compiled in, so this runs a copy of the package with another."""
    package = Path(metrics_core.__file__).parent
    shutil.copytree(package, tmp_path / package.name, ignore=shutil.ignore_patterns("__pycache__"))
    weights = tmp_path / package.name / "weights.py"
    weights.write_text(weights.read_text().replace("LANES = 64", "LANES = 8"))
    script = f"""
import sys; sys.path.append({str(package.parent)!r})
from metrics_core.weights import LANES
from {__name__} import fixed_differences
print(LANES, fixed_differences())"""
    run = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.stdout.strip() == f"8 {fixed_differences()}", run.stderr
