"""Large test sets, whose entities are resampled in random groups."""

import subprocess
import sys

import numpy as np
import pytest

from benchmarks.widths import sampled_short_list
from metrics_core import by_group, grade, resampling
from metrics_core.arrays import ONE_EACH, run_ends
from metrics_core.by_entity import EntityBlock
from metrics_core.periods import PeriodQuestion, contributions, pooled_difference
from metrics_core.tallies import Rows
from metrics_core.weights import LANES
from tests.metrics_core.cases import TASK_METRICS, WEIGHTED_TOO, random_case

N = resampling.MOST_ENTITIES_ONE_BY_ONE + 1


def large(n=N):
    rng = np.random.default_rng(0)
    y = rng.random(n) < 0.2
    return y, {"new": 1.1 * y + rng.normal(size=n), "old": y + rng.normal(size=n)}


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize("shape", [*WEIGHTED_TOO, "many", "many with weights"])
def test_every_value_is_that_of_the_entities(monkeypatch, task, shape):
    monkeypatch.setattr(resampling, "MOST_ENTITIES_ONE_BY_ONE", 0)
    many = {"n_entities": 1500, "most_targets": 2, "most_copies": 3 * ("weights" in shape)}
    case = random_case(task, 1, **WEIGHTED_TOO.get(shape, many))
    names = [name for of, name in TASK_METRICS if of == task]
    groups, entities = (case.grade(names, resamples=3, by_entity=each) for each in (False, True))
    for name in names:
        ours, theirs = (
            each.difference("new", "old", name, of_class=case.of_class(name))
            for each in (groups, entities)
        )
        assert (ours.first.value, ours.value) == pytest.approx((theirs.first.value, theirs.value))
        if theirs.ties_shared:
            assert ours.ties_shared.value == pytest.approx(theirs.ties_shared.value)


@pytest.mark.parametrize("levels", [5, 10**9])
@pytest.mark.parametrize("kind", ["positives", "rare positives", "copies", "amounts"])
def test_each_resample_is_close_to_the_kernels_on_the_same_weights(kind, levels):
    rng, n = np.random.default_rng(levels), 70_000
    groups = by_group.group_block(n, 0, 0, LANES - 1)
    indicators = np.arange(by_group.GROUPS, dtype=float) == np.arange(by_group.GROUPS)[:, None]
    weights = groups._weights.totals(1.0 * indicators).astype(np.uint8)[groups._group_of_entity]
    entities = EntityBlock(weights, 0)
    chance = np.linspace(1, 0, n) ** 30 / 30 if kind == "rare positives" else np.linspace(0.6, 0, n)
    entity, positive = rng.permutation(n).astype(np.uint32), rng.random(n) < chance
    sizes = rng.lognormal(size=n)
    rows = {
        "copies": Rows(entity, sizes, positive * sizes),
        "amounts": Rows(entity, np.ones(n), positive * sizes),
    }.get(kind, Rows(entity, ONE_EACH, positive.astype(np.int32)))
    ends = run_ends(np.sort(rng.integers(levels, size=n)))

    def results(block):
        hits, seen, area, precision = block.curve_sums(rows, ends, with_precision=True)
        places = np.ceil(np.array([[0.0001], [0.01], [0.3]]) * seen)
        found = block.top_sums(rows, ends, places if len(rows.copies) else places.astype(np.int64))
        gap = block.widest_gap(rows, ends, np.array([-1 / (seen - hits), 1 / hits]))
        of_classes = () if kind == "amounts" else (precision / hits, gap)
        return hits / seen, area / hits / (seen - hits), *of_classes, *(found / places)

    for ours, exact in zip(results(groups), results(entities), strict=True):
        assert ours[0] == pytest.approx(exact[0], rel=1e-10)
        assert np.sqrt(np.mean((ours - exact) ** 2)) <= 0.25 * exact.std() + 1e-12


def test_the_switch_and_the_way_around_it():
    y, arms = large()
    options = {"metrics": ["auc"], "slices": {"half": np.arange(N) % 2}}
    groups, entities = grade(y, arms, **options), grade(y, arms, by_entity=True, **options)
    assert (groups.resampled_groups, entities.resampled_groups) == (2048, None)
    ours, theirs = (each.difference("new", "old", "auc") for each in (groups, entities))
    assert ours.upper - ours.lower == pytest.approx(theirs.upper - theirs.lower, rel=0.1)
    assert ours.lower != theirs.lower
    assert groups.slices("new") == entities.slices("new")  # which are under the switch


@pytest.mark.parametrize("metric", ["average_precision", "alert_precision@budget"])
def test_negatives_that_each_stand_for_hundreds_narrow_nothing(metric):
    widths = np.zeros(2)
    for seed in range(3):
        given = sampled_short_list(np.random.default_rng(seed), N)
        for by_entity in (0, 1):
            result = grade(**given, metrics=[metric], resamples=500, by_entity=bool(by_entity))
            found = result.metric("new", metric)
            widths[by_entity] += found.upper - found.lower
    assert widths[0] == pytest.approx(widths[1], rel=0.15)


def test_ids_that_repeat_a_pattern_widen_nothing():
    y = np.arange(N) % by_group.GROUPS < 400
    brier = grade(y, {"a": np.zeros(N)}, metrics=["brier"]).metric("a", "brier")
    assert brier.upper - brier.lower == pytest.approx(2 * 1.96 * y.std() / N**0.5, rel=0.1)


def test_no_number_depends_on_row_order_threads_or_other_metrics():
    y, arms = large()
    weights, rows = (
        np.random.default_rng(1).lognormal(size=N),
        np.random.default_rng(2).permutation(N),
    )
    one = grade(y, arms, weights=weights, resamples=300, threads=1)
    shuffled = {name: scores[rows] for name, scores in arms.items()}
    options = {"entities": rows, "weights": weights[rows], "resamples": 300, "threads": 3}
    other = grade(y[rows], shuffled, metrics=["average_precision", "lift@5pct"], **options)
    assert one.figures("new") == other.figures("new")
    for name in ("average_precision", "lift@5pct"):
        assert one.difference("new", "old", name) == other.difference("new", "old", name)


def test_a_flawless_arm_stays_within_bounds():
    y, arms = large()
    result = grade(y, {"a": arms["new"] + 20 * y}, resamples=200)
    for name in ("auc", "average_precision", "precision@list"):
        found = result.metric("a", name)
        assert 1 - 1e-9 < found.lower <= found.upper <= 1


def test_periods_that_repeat_the_same_entities_are_no_fresh_evidence():
    y, arms = large()
    question, result = PeriodQuestion("new", "old", "auc"), grade(y, arms, metrics=["auc"])
    periods = [
        contributions(result, [question], entities=2 * np.arange(N) + first, n_entities=2 * N)[0]
        for first in (0, 0, 1)
    ]
    alone, twice, fresh = (
        (found := pooled_difference(some, "auc").unguarded).upper - found.lower
        for some in (periods[:1], periods[:2], periods[1:])
    )
    assert twice == pytest.approx(alone)
    assert fresh == pytest.approx(alone / 2**0.5, rel=0.12)


def test_groups_need_no_numba():
    program = f"""import sys, numpy as np, metrics_core.jit
metrics_core.grade(np.arange({N}) % 2, {{"a": np.arange({N}) / {N}}}, resamples=9).figures("a")
assert "numba" not in sys.modules"""
    subprocess.run([sys.executable, "-c", program], check=True)
