"""Curves, deciles, calibration and swap sets equal their slow twins, resample by resample."""

import math
from fractions import Fraction

import numpy as np
import pytest

from metrics_core import grade
from metrics_core.banding import BandingPolicy
from metrics_core.figures import ListFigures
from metrics_core.money import ValueModel
from metrics_core.registry import find_metric
from metrics_core.results import Estimate
from tests.metrics_core import slow_twin
from tests.metrics_core.cases import MONEY, POLICY, SHAPES, assert_summarises, random_case

RESAMPLES = 70
LIST_METRIC = {
    "binary": "lift@10pct",
    "multiclass": "lift@10pct",
    "regression": "value_capture@5pct",
}


class Twin:
    """One case's figures, and the rows of its resamples with each repeated by its weight."""

    def __init__(self, task, shape):
        self.seed = list(SHAPES).index(shape)
        self.case = case = random_case(task, self.seed, **SHAPES[shape])
        self.metric = LIST_METRIC[task]
        grading = case.grade([], resamples=RESAMPLES, seed=self.seed)
        self.figures = grading.figures("new", of_class=case.of_class(self.metric))
        self.lists = ListFigures(grading.measurer, "new", case.of_class(self.metric))
        ids = sorted(set(case.entities.tolist()), key=str.encode)
        drawn = slow_twin.weights_of(len(ids), RESAMPLES, self.seed)
        self.weights = [dict(zip(ids, row, strict=True)) for row in drawn]

    def targets(self, arm, beside=None):
        covered = self.case.covered(arm) & self.case.covered(beside or arm)
        rows = self.case.rows(arm, self.metric)
        kept = [row for row, is_covered in zip(rows, covered, strict=True) if is_covered]
        return sorted(kept, key=lambda row: (-row.score, row.entity.encode()))

    def entities(self, arm, beside=None):
        rows = self.case.rows(arm, self.metric)
        latest = {id: max(row.time for row in rows if row.entity == id) for id in self.weights[0]}
        return [row for row in self.targets(arm, beside) if row.time == latest[row.entity]]

    def difference(self, rate, point):
        """What stands behind a point of a curve of differences."""
        view, _ = self.lists.pairs["old"]
        return self.lists.difference("old", rate, self.lists.ladders[view].sizes[point.n_top])

    def resampled(self, rows):
        return [[row for row in rows for _ in range(times[row.entity])] for times in self.weights]

    def list_draws(self, name, rows, n_top):
        share, terms = Fraction(n_top, len(rows)), {"n_entities": len(rows), "money": MONEY}
        return np.array(
            [slow_twin.list_rate(name, each, share, **terms) for each in self.resampled(rows)]
        )


def estimate(found):
    return Estimate(found.value, found.lower, found.upper) if found else Estimate(reason="none")


def assert_holds(found, difference):
    assert [found.value, *found.ci95] == [difference.value, difference.lower, difference.upper]


def rates(groups):
    return np.array([np.mean([row.y for row in rows]) if rows else math.nan for rows in groups])


@pytest.fixture(
    scope="module",
    params=[(task, shape) for task in LIST_METRIC for shape in SHAPES],
    ids=" ".join,
)
def twin(request):
    return Twin(*request.param)


def test_gains_and_profit(twin):
    assert (twin.figures.profit is not None) == (twin.case.task == "binary")
    for name, curves in [("capture", twin.figures.gains), ("net_value", twin.figures.profit)]:
        if curves is None:
            continue
        own, new, old = (
            twin.entities("new"),
            twin.entities("new", "old"),
            twin.entities("old", "new"),
        )
        if name == "capture" and not any(row.y for row in own):
            assert curves.arms == curves.differences == {}
            continue
        lengths = [point.n_top for point in curves.arms["new"]]
        assert lengths == sorted(set(lengths))
        assert {min(POLICY.list_size, len(own)), len(own)} <= set(lengths)
        for point in curves.arms["new"]:
            assert point.share == point.n_top / len(own)
            assert_summarises(
                Estimate(point.value, *point.ci95), twin.list_draws(name, own, point.n_top)
            )
        for point in curves.differences["old"]:
            first, second = (twin.list_draws(name, rows, point.n_top) for rows in (new, old))
            difference = twin.difference(name, point)
            assert_summarises(difference.unguarded, first - second)
            assert_holds(point, difference)


def test_deciles(twin):
    ranked = twin.entities("old")
    total, deciles = sum(row.y for row in ranked), twin.figures.deciles["old"]
    assert sum(decile.n_entities for decile in deciles) == len(ranked)

    def cut(rows, tenths):
        n_top = math.ceil(Fraction(tenths, 10) * len(ranked))
        return math.ceil(Fraction(n_top, len(ranked)) * len(rows))

    for decile in deciles:
        number = decile.decile
        groups = [
            rows[cut(rows, number - 1) : cut(rows, number)] for rows in twin.resampled(ranked)
        ]
        assert_summarises(estimate(decile.rate), rates(groups))
        assert decile.n_entities == len(groups[0])
        assert decile.found == pytest.approx(sum(row.y for row in groups[0]))
        if not total:
            assert decile.lift is decile.captured is None
            continue
        assert decile.lift == pytest.approx(rates(groups)[0] / rates([ranked])[0])
        above = ranked[: cut(ranked, number)]
        assert decile.captured == pytest.approx(sum(row.y for row in above) / total)


def test_calibration(twin):
    if twin.case.task == "regression":
        assert twin.figures.calibration == {}
        return
    rows, bins = twin.targets("old"), {}
    for row in rows:
        higher = sum(other.score > row.score for other in rows)
        bins.setdefault(10 * higher // len(rows), []).append(row)
    calibration = twin.figures.calibration["old"]
    gap = 0
    for found, members in zip(calibration.bins, reversed(bins.values()), strict=True):
        assert found.n_targets == len(members)
        assert found.predicted == pytest.approx(np.mean([row.score for row in members]))
        assert_summarises(estimate(found.observed), rates(twin.resampled(members)))
        gap += abs(sum(row.score - row.y for row in members)) / len(rows)
    assert [calibration.predicted, calibration.observed, calibration.mean_gap] == pytest.approx(
        [np.mean([row.score for row in rows]), rates([rows])[0], gap]
    )


def test_swap_sets(twin):
    ranked = twin.entities("new", "old"), twin.entities("old", "new")
    new, old = (rows[: POLICY.list_size] for rows in ranked)
    on_new, on_old = ({row.entity for row in rows} for rows in (new, old))
    swaps = twin.figures.swaps["old"]
    for group, rows in [
        (swaps.staying, [row for row in new if row.entity in on_old]),
        (swaps.entering, [row for row in new if row.entity not in on_old]),
        (swaps.leaving, [row for row in old if row.entity not in on_new]),
    ]:
        assert (group.n_entities, group.found) == pytest.approx((len(rows), sum(r.y for r in rows)))
        assert_summarises(estimate(group.rate), rates(twin.resampled(rows)) if rows else None)
    first, second = (twin.list_draws("precision", rows, swaps.n_top) for rows in ranked)
    gained = twin.lists.difference("old", "found", "list")
    assert_holds(swaps.gained, gained)
    assert_summarises(gained.unguarded, swaps.n_top * (first - second))
    assert swaps.gained.value == pytest.approx(swaps.entering.found - swaps.leaving.found)


@pytest.mark.parametrize(
    ("task", "curve", "name", "n_top"),
    [
        ("binary", "gains", "capture@10pct", 60),
        ("binary", "profit", "net_value@list", POLICY.list_size),
        ("regression", "gains", "value_capture@5pct", 30),
    ],
)
def test_a_curve_passes_through_its_metric_with_the_same_guards(task, curve, name, n_top):
    result = random_case(task, 1, n_entities=600, most_targets=2).grade(None, resamples=200)
    points = getattr(result.figures("new"), curve).differences["old"]
    [point] = (each for each in points if each.n_top == n_top)
    difference = result.difference("new", "old", name)
    assert_holds(point, difference)
    lists = ListFigures(result.measurer, "new", None)
    top = find_metric(name).top
    assert lists.difference("old", top.rate, top.size) == difference


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_neither_row_order_nor_threads_change_a_figure(task):
    case = random_case(task, 5, n_entities=300, most_targets=4, levels=50, coverage=0.95)
    first = case.grade([], resamples=200, threads=1).figures("new")
    assert case.shuffled(1).grade(None, resamples=200, threads=3).figures("new") == first


def test_net_value_is_the_money_of_the_list():
    y, scores = [1, 0, 1, 0, 1], {"new": [5, 4, 3, 2, 1]}
    terms = {"policy": BandingPolicy(list_size=3), "value_model": ValueModel(50, 4)}
    assert grade(y, scores, **terms).metric("new", "net_value@list").value == 2 * 50 - 3 * 4


def test_scores_that_are_not_probabilities_have_no_calibration():
    figures = grade([0, 1, 1], {"chance": [0.1, 0.5, 1], "dollars": [0.1, 0.5, 30]}).figures()
    assert list(figures.calibration) == ["chance"]
    assert figures.swaps == figures.gains.differences == {}


def test_value_capture_needs_outcomes_that_are_not_negative():
    result = grade([3, -1, 2], {"a": [1, 2, 3]}, task="regression", metrics=["value_capture@5pct"])
    assert result.metric("a", "value_capture@5pct").reason == "negative_outcomes"
    assert result.figures().deciles == {}


@pytest.mark.parametrize(("factor", "withheld"), [(1e-6, None), (-1, "comparator_looks_inverted")])
def test_a_ranking_of_value_has_a_direction_but_no_units(factor, withheld):
    case = random_case("regression", 0, n_entities=400)
    case.arms["old"] *= factor
    assert case.grade(None).difference("new", "old", "value_capture@10pct").withheld == withheld


@pytest.mark.parametrize("largest", [1e300, 1.7e308, 5e-324])
def test_extreme_amounts_give_numbers_or_reasons(largest):
    case = random_case("regression", 0, n_entities=100)
    spend = grade(case.y / case.y.max() * largest, case.arms, task="regression", resamples=70)
    money = grade(case.y > 0, case.arms, value_model=ValueModel(largest, largest), resamples=70)
    for result, name in [(spend, "value_capture@10pct"), (money, "net_value@list")]:
        difference = result.difference("new", "old", name)
        shown = repr([result.figures("new"), difference, result.power("new", "old", name)])
        assert "nan" not in shown
        assert "inf" not in shown


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        (lambda: ValueModel(0, 1), "value_per_positive"),
        (lambda: ValueModel(1, math.inf), "cost_per_contact"),
        (lambda: grade([0, 1], {"a": [0, 1]}, metrics=["net_value@list"]), "needs a value_model"),
        (lambda: grade([0, 1], {}, task="regression", value_model=MONEY), "does not apply"),
        (lambda: grade([0, 1], {"a": [0, 1]}).figures("b"), "Unknown arm 'b'"),
        (lambda: random_case("multiclass", 0).grade([]).figures(), "Give of_class"),
    ],
)
def test_bad_input_names_its_cause(ask, cause):
    with pytest.raises(ValueError, match=cause):
        ask()


def test_results_keep_the_names_that_the_first_release_gave_them():
    rng = np.random.default_rng(0)
    y = rng.random(2000) < 0.2
    arms = {"new": 1.05 * y + rng.normal(size=2000), "old": y + rng.normal(size=2000)}
    result = grade(y, arms, metrics=["auc"], resamples=200)
    figures, power = result.figures("new"), result.power("new", "old", "auc", margin=0.01)
    point = figures.gains.arms["new"][0]
    assert [point.estimate.lower, point.estimate.upper] == point.ci95
    assert point.estimate.value == point.value
    assert [each.number for each in figures.deciles["new"]] == list(range(1, 11))
    assert power.likely_outcome == power.likely_decision
