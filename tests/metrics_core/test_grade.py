"""What `grade` accepts, refuses and leaves undefined."""

import json
from dataclasses import asdict, is_dataclass

import msgspec
import numpy as np
import pytest

from metrics_core import grade
from metrics_core.registry import MAX_PREDICTION_TIMES, TASKS, standard_metrics
from metrics_core.results import Estimate, Support
from tests.metrics_core.cases import random_case

pytestmark = pytest.mark.filterwarnings("error")

NAN = float("nan")
Y, SCORES = [1, 0, 1, 0], [0.9, 0.2, 0.6, 0.7]
MULTICLASS = {"task": "multiclass", "y": list("abab")}


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"y": []}, "between 1 and"),
        ({"y": [1, 0, 2, 0]}, "only 0 and 1"),
        ({"y": [1, 0, NAN, 0]}, "y holds a missing value"),
        ({"y": ["1", "0", "1", "0"]}, "y must hold numbers"),
        ({"y": [[1, 0], [1, 0]]}, "one-dimensional"),
        ({"y": [[1, 0], 1]}, "one-dimensional"),
        ({"arms": [SCORES]}, "arms must map"),
        ({"arms": {"a": [0.1]}}, "Arm 'a' has 1 values, but y has 4"),
        ({"arms": {"a": [0.1, 0.2, 0.3, np.inf]}}, "infinite"),
        ({"arms": {"a": [1, 2, 3, 10**400]}}, "must hold numbers"),
        ({"arms": {"a": np.ma.masked_less(SCORES, 0.5)}}, "masked"),
        ({"arms": {"a": {"x": SCORES}}}, "only a multiclass task"),
        ({"entities": ["a", None, "b", "c"]}, "entities holds a missing value"),
        ({"entities": ["a", NAN, "b", "c"]}, "entities holds a missing value"),
        ({"entities": ["a", 1, "b", "c"]}, "only text or only whole numbers"),
        ({"entities": [0.5, 1, 2, 3]}, "only text or only whole numbers"),
        ({"times": [0.5, 1, 2, 3]}, "integers, dates, datetimes"),
        ({"times": np.array(["NaT"] * 4, "datetime64[s]")}, "times holds a missing value"),
        ({"task": "ranking"}, "Unknown task"),
        ({"metrics": "auc"}, "collection of names"),
        ({"metrics": ["f1"]}, "Unknown metric"),
        ({"metrics": ["r2"]}, "does not apply to a binary task"),
        ({"metrics": ["auc_within_time"]}, "needs times"),
        ({"metrics": ["lift@1pct"], "entities": list("aabb")}, "latest target"),
        ({"metrics": ["lift@1pct"], "entities": list("aabb"), "times": [1, 2, 3, 3]}, "latest"),
        ({"resamples": 0}, "resamples"),
        ({"seed": -1}, "seed"),
        ({"seed": 2**53}, "seed"),
        ({"threads": 0}, "threads"),
        ({"min_coverage": NAN}, "min_coverage"),
        ({"declared_direction": ["b"]}, "declared_direction"),
        ({"policy": {"list_size": 2}}, "BandingPolicy"),
        (MULTICLASS | {"y": ["a", None, "a", "b"]}, "y holds a missing value"),
        (MULTICLASS, "only text or only whole numbers"),
        (MULTICLASS | {"arms": {"a": [0, 1, 0, 1]}}, "both name classes by text"),
        (MULTICLASS | {"arms": {"a": {}}}, "at least one class"),
    ],
)
def test_bad_input_is_refused_with_its_cause(change, complaint):
    with pytest.raises(ValueError, match=complaint):
        grade(**{"y": Y, "arms": {"a": SCORES}} | change)


@pytest.mark.parametrize(
    ("ask", "complaint"),
    [
        (lambda result: result.metric("b", "macro_f1"), "Unknown arm 'b'"),
        (lambda result: result.metric("a", "lift@2pct", of_class="a"), "was not graded"),
        (lambda result: result.metric("a", "lift@1pct"), "Give of_class"),
        (lambda result: result.metric("a", "macro_f1", of_class="a"), "Leave out of_class"),
        (lambda result: result.metric("a", "lift@1pct", of_class="z"), "not a class"),
        (lambda result: result.cut("a", "macro_f1"), "no cut"),
        (lambda result: result.band_counts("a", of_class="a"), "Bands need"),
        (lambda result: result.auc_by_time("a"), "does not apply"),
    ],
)
def test_a_question_that_makes_no_sense_is_refused(ask, complaint):
    with pytest.raises(ValueError, match=complaint):
        ask(grade(list("abab"), {"a": list("abba")}, task="multiclass"))


@pytest.mark.parametrize(
    ("y", "scores", "name", "reason"),
    [
        ([0, 0], [0.1, 0.2], "auc", "no_positive_targets"),
        ([1, 1], [0.1, 0.2], "auc", "no_negative_targets"),
        ([0, 1], [0.1, NAN], "average_precision", "no_positive_targets"),
        ([0, 0], [0.1, 0.2], "recall@list", "no_positive_entities"),
        ([0, 1], [0.1, 1.2], "brier", "scores_not_probabilities"),
        ([0, 1], [-1e308, 0.2], "log_loss", "scores_not_probabilities"),
        ([0, 1], [NAN, NAN], "auc", "no_covered_targets"),
        ([0, 1], [NAN, NAN], "precision@list", "no_covered_targets"),
        ([0, 1], [0.1, 0.2], "auc_within_time", "no_time_with_both_classes"),
    ],
)
def test_an_undefined_metric_has_a_reason(y, scores, name, reason):
    result = grade(y, {"a": scores, "b": [0.5, 0.5]}, times=[1, 2], metrics=[name])
    assert result.metric("a", name) == Estimate(reason=reason)
    difference = result.difference("b", "a", name)
    assert (difference.value, difference.reason, difference.withheld) == (None, reason, reason)


@pytest.mark.parametrize("y_scale", [1e-320, 1e-160, 1, 1e150, 1e154, 1e308])
@pytest.mark.parametrize("arm_scale", [1e-320, 1, 1e150, 1e153, 1e308])
def test_extreme_amounts_give_finite_numbers_or_a_reason(y_scale, arm_scale):
    y, new, old = np.random.default_rng(0).uniform(-1, 1, (3, 40))
    arms = {"new": new * arm_scale, "old": old}
    result = grade(y * y_scale, arms, task="regression", resamples=60)
    for name in standard_metrics("regression"):
        for estimate in (result.metric("new", name), result.difference("new", "old", name)):
            json.dumps(asdict(estimate), allow_nan=False)
            assert (estimate.value is None) == (estimate.reason is not None)
    if max(y_scale, arm_scale) == 1e308:
        assert result.metric("new", "rmse").reason == "not_finite"


@pytest.mark.parametrize("task", TASKS)
def test_results_are_plain_python_values(task):
    case = random_case(task, 0, levels=4)
    result = case.grade(None, resamples=60)

    def types_in(value):
        if isinstance(value, msgspec.Struct):
            value = msgspec.structs.asdict(value)
        elif is_dataclass(value):
            value = asdict(value)
        parts = value.values() if isinstance(value, dict) else value
        return (
            set().union(*map(types_in, parts)) if isinstance(value, dict | list) else {type(value)}
        )

    for name in standard_metrics(task):
        of_class = case.of_class(name)
        found = [result.difference("new", "old", name, of_class=of_class), result.support("new")]
        if "@" in name:
            found.append(result.cut("new", name, of_class=of_class))
            found.append(result.band_matrix("new", "old", of_class=of_class))
        assert types_in(found) <= {bool, int, float, str, type(None)}


def test_earlier_positives_count_for_auc_but_not_for_lists():
    result = grade([1, 0, 1, 0], {"a": SCORES}, entities=list("xxyy"), times=[1, 2, 1, 2])
    assert result.support() == Support(4, 2, 2, 0)
    assert result.metric("a", "auc").value == 0.75
    assert result.metric("a", "lift@10pct").reason == "no_positive_entities"
    assert result.metric("a", "precision@list") == Estimate(0.0, 0.0, 0.0)
    assert result.cut("a", "lift@10pct").shared_value is None


def test_an_earlier_target_never_stands_in_for_an_uncovered_latest():
    arms = {"a": [0.9, NAN, 0.6, NAN]}
    result = grade([1, 1, 0, 0], arms, entities=list("xxyy"), times=[1, 2, 1, 2])
    assert result.support("a") == Support(2, 1, 0, 0)
    assert result.metric("a", "precision@list").reason == "no_covered_targets"
    assert result.cut("a", "precision@list") is None


def test_without_a_latest_target_the_default_leaves_out_decision_metrics():
    result = grade(Y, {"a": SCORES}, entities=list("xxyy"))
    assert result.metric("a", "auc").value == 0.75
    assert result.support() == Support(4, 2, 2, None)
    with pytest.raises(ValueError, match="Pass times"):
        result.metric("a", "lift@10pct")


def test_the_default_list_and_budget_are_shares_of_all_entities():
    scores = np.where(np.arange(201) < 150, np.arange(201), NAN)
    result = grade(np.arange(201) % 2, {"a": scores})
    names = ("precision@list", "alert_precision@budget", "lift@10pct")
    assert [result.cut("a", name).n_top for name in names] == [21, 3, 15]


def test_a_time_with_one_class_is_left_out_of_the_mean():
    result = grade([1, 0, 0, 0], {"a": SCORES}, times=[5, 5, 9, 9], metrics=["auc_within_time"])
    assert result.auc_by_time("a") == {5: 1.0, 9: None}
    assert result.metric("a", "auc_within_time").value == 1


def test_too_many_times_are_not_measured_one_by_one():
    row = np.arange(2 * (MAX_PREDICTION_TIMES + 1))
    result = grade(row % 2, {"a": row}, times=row // 2, metrics=["auc_within_time"])
    assert result.metric("a", "auc_within_time").reason == "too_many_prediction_times"
    assert result.auc_by_time("a") == {}


def test_tied_class_scores_predict_the_first_name():
    result = grade(["a", "b"], {"m": {"b": [0.5, 0.6], "a": [0.5, 0.4]}}, task="multiclass")
    assert result.classes == ("a", "b")
    assert result.metric("m", "macro_f1").value == 1


def test_predicted_classes_have_gaps_but_no_ranking():
    result = grade([1, 2, 2], {"m": [1, 2, NAN]}, task="multiclass")
    assert result.support("m") == Support(2, None, 2, None)
    assert result.support(of_class=2) == Support(3, 2, 3, 2)
    assert result.metric("m", "macro_f1").value == 1
    assert result.metric("m", "lift@10pct", of_class=1).reason == "no_class_scores"
    assert result.cut("m", "lift@10pct", of_class=1) is None


def test_a_grading_is_untouched_by_later_changes_to_its_inputs():
    y, scores = np.array(Y), np.array(SCORES)
    result = grade(y, {"a": scores, "b": [0.1, 0.2, NAN, 0.3]})
    y[:], scores[:] = 0, 0
    assert result.difference("a", "b", "auc").value == 1
