"""A slice is a test set of its own, and a flag allows for all the others."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from scipy.stats import norm

from metrics_core import grade
from metrics_core.banding import BandingPolicy
from metrics_core.binning import Coded
from metrics_core.registry import find_metric
from metrics_core.slices import MOST_SLICES
from tests.metrics_core import slow_twin
from tests.metrics_core.cases import MONEY, TASK_METRICS, assert_summarises, random_case


def scorers(n, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.random(n) < 0.3
    return y, {name: y + rng.normal(size=n) for name in ("new", "old")}


@pytest.mark.parametrize(("task", "name"), TASK_METRICS)
def test_a_slice_equals_the_twin_on_its_rows_alone(task, name):
    case = random_case(task, 3, n_entities=80, most_targets=3, coverage=0.9, levels=20)
    region = np.array([["north", None][ord(each[-1]) % 2] for each in case.entities])
    whole = case.grade([], slices={"region": region}, resamples=8, seed=4)
    inside = region == "north"
    part = replace(
        case,
        y=case.y[inside],
        entities=case.entities[inside],
        times=case.times[inside],
        arms={
            arm: {c: s[inside] for c, s in scores.items()}
            if task == "multiclass"
            else scores[inside]
            for arm, scores in case.arms.items()
        },
    )
    share = Fraction(len(set(part.entities)), 80)
    policy = BandingPolicy(list_size=math.ceil(7 * share), alert_budget=math.ceil(3 * share))
    both = part.covered("new") & part.covered("old")
    new, old = (
        slow_twin.draws(
            name, part.rows(arm, name), both, policy=policy, resamples=8, seed=4, money=MONEY
        )
        for arm in ("new", "old")
    )
    of_class = case.of_class(name)
    within = whole.within("region", "north", metrics=[name])
    difference = within.difference("new", "old", name, of_class=of_class)
    assert_summarises(difference.unguarded, new - old)

    north, empty = whole.slices("new", metrics=[name]).columns["region"].slices
    assert (north.value, north.n_targets, empty.value) == ("north", inside.sum(), None)
    assert [each.difference for each in north.differences if each.of_class == of_class] == [
        difference
    ]
    by_class = task == "multiclass" and find_metric(name).is_decision
    assert len(north.differences) == (3 if by_class else 1)


def test_an_entity_is_listed_only_in_the_slice_of_its_latest_target():
    y, arms = scorers(800)
    rows = {"entities": np.arange(800) // 2, "times": np.arange(800) % 2}
    result = grade(y, arms, **rows, slices={"age": np.resize(["young", "old"], 800)})
    young, old = (result.within("age", value) for value in ("young", "old"))
    assert young.metric("new", "auc").value
    assert young.metric("new", "lift@10pct").reason == "no_covered_targets"
    assert old.metric("new", "lift@10pct") == result.metric("new", "lift@10pct")


def test_a_thin_slice_is_counted_and_never_named():
    y, arms = scorers(1000)
    entities = np.repeat(np.arange(100), 10)
    size = np.where(entities < 29, "secret", np.where(entities < 59, "thirty", "more"))
    result = grade(y, arms, entities=entities, slices={"id": entities.astype(str), "size": size})
    found = result.slices("new")
    assert "secret" not in repr(found)
    assert [each.n_entities for each in found.columns["size"].slices] == [41, 30]
    assert vars(found.columns["id"]) == {
        "slices": [],
        "n_withheld_slices": 100,
        "n_withheld_targets": 1000,
    }
    assert result.within("size", "secret") is result.within("size", "absent") is None


def test_only_the_largest_slices_of_a_column_are_shown():
    values = np.repeat(np.arange(MOST_SLICES + 2), 30 + np.arange(MOST_SLICES + 2))
    result = grade(
        *scorers(len(values)),
        slices={"shop": Coded(range(MOST_SLICES + 2), values)},
        resamples=1,
        metrics=["auc"],
    )
    column = result.slices("new").columns["shop"]
    assert (column.slices[0].value, column.n_withheld_slices, column.n_withheld_targets) == (
        2,
        2,
        61,
    )


@pytest.mark.parametrize("name", ["auc", "brier"])
def test_a_flag_is_a_loss_on_the_interval_stretched_for_every_comparison(name):
    y, arms = scorers(6000)
    part = np.arange(6000) % 12
    arms["new"] -= y * part / 12
    arms = {arm: 1 / (1 + np.exp(-scores)) for arm, scores in arms.items()}
    found = grade(y, arms, slices={"part": part}, metrics=[name]).slices("new", families=3)
    assert found.allowed_for == 36
    stretch, sign = norm.isf(0.025 / 36) / 1.96, 1 if name == "auc" else -1
    plain, flags = [], []
    for each in found.columns["part"].slices:
        [entry] = each.differences
        value, best = (
            sign * entry.difference.value,
            max(sign * entry.difference.lower, sign * entry.difference.upper),
        )
        assert entry.worse == (value + stretch * (best - value) < 0)
        plain.append(best < 0)
        flags.append(entry.worse)
    assert 0 < sum(flags) < sum(plain)


def test_an_unchanged_model_is_worse_nowhere():
    y, arms = scorers(600)
    same = grade(y, {"new": arms["old"], "old": arms["old"]}, slices={"part": np.arange(600) % 2})
    slices = same.slices("new").columns["part"].slices
    assert not any(entry.worse for each in slices for entry in each.differences)


def test_a_slice_inherits_what_is_wrong_with_the_whole_file():
    y, arms = scorers(3000)
    part = np.arange(3000) < 300
    noise = np.random.default_rng(1).random(3000)
    arms["old"] = np.where(part, noise, -arms["old"])
    within = grade(y, arms, slices={"part": part}).within("part", True)
    assert within.difference("new", "old", "auc").withheld == "comparator_looks_inverted"
    assert within.metric("old", "brier").reason == "scores_not_probabilities"


def test_bad_input_names_its_cause():
    y, arms = scorers(10)
    with pytest.raises(ValueError, match="'region' has 2 values"):
        grade(y, arms, slices={"region": ["a", "b"]})
    with pytest.raises(ValueError, match="Unknown slice column"):
        grade(y, arms).within("region", "a")
    with pytest.raises(ValueError, match="Unknown arm 'older'"):
        grade(y, arms).slices("new", ["older"])
