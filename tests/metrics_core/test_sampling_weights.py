"""A weight stands for that many copies, in every registered metric and every figure."""

from dataclasses import asdict, is_dataclass, replace

import msgspec
import numpy as np
import pytest
from sklearn import metrics as sk

from metrics_core import grade
from metrics_core.banding import Band, BandingPolicy
from metrics_core.money import ValueModel
from metrics_core.periods import PeriodQuestion, contributions, pooled_difference
from metrics_core.registry import METRICS, TASKS, THEIR_LIST
from tests.metrics_core.cases import random_case

every_task = pytest.mark.parametrize("task", TASKS)
BANDS = [Band("high", top_fraction=0.11), Band("thin", top_fraction=0.115), Band("low", None, 0.5)]


def names_of(task):
    return [name for name, metric in METRICS.items() if task in metric.tasks]


def differences(case, names=None, **options):
    names = names or names_of(case.task)
    result = case.grade(names, **{"resamples": 200} | options)
    return {n: result.difference("new", "old", n, of_class=case.of_class(n)) for n in names}


def numbers(found, *, leave_out=()):
    """Every number of a result, by its path."""
    if is_dataclass(found) or isinstance(found, msgspec.Struct):
        found = asdict(found) if is_dataclass(found) else msgspec.structs.asdict(found)
    if not isinstance(found, dict | list):
        return {"": found}
    return {
        f"{key}.{path}": number
        for key, each in (found.items() if isinstance(found, dict) else enumerate(found))
        if key not in leave_out
        for path, number in numbers(each, leave_out=leave_out).items()
    }


def repeated(case):
    """Each copy is an entity of its own, next to the others in id order."""
    rows = np.repeat(np.arange(len(case.y)), case.weights)
    ids = np.unique(case.entities, return_inverse=True)[1][rows] * len(rows) + np.arange(len(rows))
    return replace(case.take(rows), entities=ids, weights=None)


def with_fractions(case, seed=0):
    return replace(case, weights=np.random.default_rng(seed).lognormal(0, 1, len(case.y)))


@every_task
def test_weights_of_one_change_no_difference_and_no_guard(task):
    case = random_case(task, 1, n_entities=200, most_targets=3, levels=40, coverage=0.95)
    ones = replace(case, weights=np.ones(len(case.y)))
    assert numbers(differences(ones)) == pytest.approx(numbers(differences(case)))


@every_task
@pytest.mark.parametrize("factor", [1e-9, 1e6])
def test_the_scale_of_weights_changes_no_rate_and_no_guard(task, factor):
    case = with_fractions(random_case(task, 2, n_entities=300, most_targets=2, levels=40))
    names = [name for name in names_of(task) if name != "net_value@list"]
    scaled, plain = (
        numbers(differences(each, names, policy=None, value_model=None))
        for each in (replace(case, weights=case.weights * factor), case)
    )
    assert scaled == pytest.approx(plain)


@every_task
def test_row_order_changes_nothing_even_with_no_times(task):
    case = with_fractions(random_case(task, 3, n_entities=40, most_targets=9, levels=5))
    names = [n for n in names_of(task) if "time" not in n and not METRICS[n].is_decision]
    assert differences(case.shuffled(1), names, times=None) == differences(case, names, times=None)


@pytest.mark.parametrize(
    ("name", "outside"),
    [
        ("auc", sk.roc_auc_score),
        ("average_precision", sk.average_precision_score),
        ("brier", sk.brier_score_loss),
        ("log_loss", sk.log_loss),
        ("gini", lambda *given, **weights: 2 * sk.roc_auc_score(*given, **weights) - 1),
        ("ks", lambda *given, **weights: -min(np.subtract(*sk.roc_curve(*given, **weights)[:2]))),
        ("recall@5fpr", lambda *given, **w: np.interp(0.05, *sk.roc_curve(*given, **w)[:2])),
        ("r2", sk.r2_score),
        ("mae", sk.mean_absolute_error),
        ("rmse", sk.root_mean_squared_error),
        ("poisson_deviance", sk.mean_poisson_deviance),
    ],
)
def test_fractional_weights_equal_scikit_learns(name, outside):
    case = with_fractions(random_case(METRICS[name].tasks[0], 4, n_entities=300, levels=25))
    expected = outside(case.y, case.arms["new"], sample_weight=case.weights)
    assert case.grade([name], resamples=1).metric("new", name).value == pytest.approx(expected)


@every_task
@pytest.mark.parametrize("levels", [0, 8])
def test_figures_bands_and_cuts_are_those_of_repeated_rows(task, levels):
    case = random_case(task, 5, n_entities=150, most_copies=9, levels=levels, coverage=0.9)
    case = replace(case, values=np.arange(150.0))
    of_class = case.of_class("lift@10pct")

    def drawn(case):
        result = case.grade(None, resamples=20, policy=BandingPolicy(BANDS, list_size=101))
        found = [result.figures("new", of_class=of_class)]
        if task != "regression":
            found.append(result.band_matrix("new", "old", of_class=of_class))
            found.append(result.cut("new", "precision@list", of_class=of_class))
        return numbers(found, leave_out=("ci95", "withheld", "id_order_matters"))

    weighted, copied = drawn(case), drawn(repeated(case))
    assert weighted == pytest.approx(copied)
    assert list(map(type, weighted.values())) == list(map(type, copied.values()))


def test_a_list_ends_inside_an_entity():
    policy = BandingPolicy([Band("top", top_fraction=0.5)], list_size=2)
    result = grade([1, 0, 1], {"a": [3, 2, 1]}, weights=[1.5, 2.25, 0.5], policy=policy)
    assert result.metric("a", "precision@list").value == pytest.approx(0.75)
    assert [each.count for each in result.band_counts("a")] == pytest.approx([2.125, 2.125])
    assert result.figures().gains.arms["a"][-1].value == pytest.approx(1)


def test_their_list_slices_and_groups_are_those_of_repeated_rows():
    case = random_case("binary", 6, n_entities=300, most_copies=4)
    case = replace(case, arms=case.arms | {"old": 1.0 * (case.arms["old"] > 0.6)})

    def values(case):
        result = case.grade(None, resamples=20, slices={"time": case.times})
        parts = result.slices("new").columns["time"].slices
        found = [result.difference("new", "old", THEIR_LIST).value]
        found += [each.difference.value for part in parts for each in part.differences]
        leave_out = ("ci95", "n_entities", "n_positive_entities")
        return numbers([found, result.groups("time")], leave_out=leave_out)

    assert values(case) == pytest.approx(values(repeated(case)))


def test_periods_pool_their_weighted_differences():
    case = with_fractions(random_case("binary", 7, n_entities=200, most_targets=2))
    ids, names = np.unique(case.entities), ["ks", "recall@5fpr", "capture@10pct"]
    periods = [case.take(case.times == time) for time in (0, 1)]
    for name in names:
        gradings = [each.grade([name], resamples=200) for each in periods]
        brought = [
            contributions(
                grading,
                [PeriodQuestion("new", "old", name)],
                entities=np.flatnonzero(np.isin(ids, period.entities)),
                n_entities=len(ids),
            )[0]
            for grading, period in zip(gradings, periods, strict=True)
        ]
        own = [grading.difference("new", "old", name).value for grading in gradings]
        assert pooled_difference(brought, name).value == pytest.approx(np.mean(own))


@every_task
def test_support_is_counted_in_effective_entities(task):
    case = random_case(task, 8, n_entities=400)
    lopsided = replace(case, weights=np.where(np.arange(400) < 20, 1000.0, 1.0))
    assert {each.withheld for each in differences(case).values()} == {None}
    assert {each.withheld for each in differences(lopsided).values()} == {"insufficient_support"}
    support = lopsided.grade(None, resamples=1).support()
    assert (support.n_entities, support.weighted_entities) == (400, 20_380)
    assert support.effective_entities == pytest.approx(20_380**2 / 20_000_380)


def test_coverage_direction_and_scale_are_judged_by_weight():
    rng = np.random.default_rng(9)
    y, is_heavy = rng.normal(10, 3, 2000), np.arange(2000) < 400

    def withheld(on_the_heavy, **weights):
        arms = {"new": y, "old": np.where(is_heavy, on_the_heavy, y + rng.normal(size=2000))}
        result = grade(y, arms, task="regression", metrics=["mae"], resamples=200, **weights)
        return result.difference("new", "old", "mae").withheld

    mishaps = {
        "low_coverage": np.nan,
        "comparator_looks_inverted": 20 - y,
        "comparator_looks_misscaled": 1.5 * y + 3,
    }
    for reason, scores in mishaps.items():
        assert withheld(scores) is None
        assert withheld(scores, weights=np.where(is_heavy, 50, 1)) == reason


def test_a_slice_of_rows_that_weigh_nothing_is_not_shown():
    case = random_case("binary", 10, n_entities=200)
    result = case.grade(None, weights=1 * (case.times == 0), slices={"time": case.times})
    assert [each.value for each in result.slices("new").columns["time"].slices] == [0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1, np.nan, 1]}, "missing"),
        ({"weights": [1, -1, 1]}, "negative"),
        ({"weights": [1, np.inf, 1]}, "infinite"),
        ({"weights": [0, 0, 0]}, "all 0"),
        ({"weights": [1, 1]}, "has 2 values"),
        ({"weights": [1e13] * 3}, "Rescale"),
        ({"weights": [1, 1e-10, 1]}, "below 1e-09 to 0"),
        ({"weights": [0.5, 0.25, 0.25], "policy": BandingPolicy(list_size=2)}, "add up to 1,"),
        ({"weights": [0.5, 0.25, 0.25], "value_model": ValueModel(3)}, "count entities"),
        ({"value_model": ValueModel([1, 1, np.nan])}, "missing for a positive"),
        ({"value_model": ValueModel([1, 1, -1])}, "negative for a positive"),
        ({"value_model": ValueModel([1, 1, 1e300])}, "larger units"),
        ({"value_model": ValueModel([1, 1])}, "has 2 values"),
    ],
)
def test_bad_weights_and_values_name_their_cause(options, message):
    with pytest.raises(ValueError, match=message):
        grade([1, 0, 1], {"a": [3, 2, 1]}, **options)


def test_one_value_for_every_target_is_the_same_as_one_value():
    case = random_case("binary", 11, n_entities=300, most_targets=2, levels=20)
    column = replace(case, values=np.where(case.y, 40.0, np.nan))
    each, one = (differences(c, ["net_value@list"], policy=None) for c in (column, case))
    assert numbers(each) == pytest.approx(numbers(one))
