"""The pooled interval, against a slow version that repeats rows instead of weighing them."""

import math

import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score

from metrics_core import grade
from metrics_core.periods import PeriodQuestion, contributions, pooled_difference, pooled_reference
from tests.metrics_core.slow_twin import weights_of

RESAMPLES = 200
ENTITIES = 150


def slow_precision(y, scores, share):
    order = np.argsort(-scores, kind="stable")
    return y[order[: math.ceil(share * len(y) - 1e-9)]].mean()


def slow_auc(y, scores, _):
    above = scores[y == 1][:, None] - scores[y == 0]
    return (above > 0).mean() + (above == 0).mean() / 2


SLOW = {
    "auc": slow_auc,
    "brier": lambda y, scores, _: np.mean((y - scores) ** 2),
    "precision@list": slow_precision,
}


def make_period(random, *, share_present=0.7, skills=(1.5, 1.0)):
    entities = np.flatnonzero(random.random(ENTITIES) < share_present)
    y = (random.random(len(entities)) < random.uniform(0.4, 0.6)).astype(int)
    new, old = (1 / (1 + np.exp(random.normal(size=len(y)) - skill * y)) for skill in skills)
    return entities, y, {"new": new, "old": old.round(1)}


def contribution(period, metric, seed=0, candidate="new"):
    entities, y, arms = period
    grading = grade(y, arms, entities=entities, metrics=[metric], resamples=RESAMPLES, seed=seed)
    question = PeriodQuestion(candidate, "old", metric)
    [made] = contributions(grading, [question], entities=entities, n_entities=ENTITIES)
    return made, grading.difference("new", "old", metric)


def slow_draws(period, arm, metric, seed):
    entities, y, arms = period
    share = math.ceil(len(y) / 10) / len(y)
    resamples = (
        np.repeat(np.arange(len(y)), each[entities])
        for each in weights_of(ENTITIES, RESAMPLES, seed)
    )
    return np.array([SLOW[metric](y[rows], arms[arm][rows], share) for rows in resamples])


def bounds(draws):
    return np.quantile(draws[1:], [0.025, 0.975])


@pytest.mark.parametrize("metric", SLOW)
@pytest.mark.parametrize("seed", range(4))
def test_the_pooled_interval_is_that_of_the_slow_version(metric, seed):
    random = np.random.default_rng(seed)
    periods = [make_period(random, share_present=share) for share in (1, 0.7, 0.5, 0.8)[: seed + 1]]
    made, own = zip(*(contribution(each, metric, seed) for each in periods), strict=True)
    pooled = pooled_difference(made, metric)

    new, old = (
        np.array([slow_draws(each, arm, metric, seed) for each in periods])
        for arm in ("new", "old")
    )
    guards = [[d.lower, d.upper] - bounds(draws) for d, draws in zip(own, new - old, strict=True)]
    below, above = np.mean(guards, axis=0)
    mean = (new - old).mean(axis=0)
    expected = bounds(mean) + np.array([min(below, 0), max(above, 0)])
    assert [pooled.value, pooled.lower, pooled.upper] == pytest.approx([mean[0], *expected])
    assert [pooled.first.lower, pooled.first.upper] == pytest.approx(bounds(new.mean(axis=0)))
    bar = pooled_reference([contribution(each, metric, seed, None)[0] for each in periods])
    assert [bar.value, bar.lower, bar.upper] == pytest.approx(
        [old[:, 0].mean(), *bounds(old.mean(axis=0))]
    )


def test_the_slow_metrics_are_scikit_learns():
    _, y, arms = make_period(np.random.default_rng(0))
    for metric, theirs in [("auc", roc_auc_score), ("brier", brier_score_loss)]:
        assert SLOW[metric](y, arms["old"], None) == pytest.approx(theirs(y, arms["old"]))


@pytest.mark.parametrize("metric", SLOW)
def test_the_same_period_twelve_times_is_no_more_evidence_than_once(metric):
    made, own = contribution(make_period(np.random.default_rng(1), share_present=1), metric)
    pooled = pooled_difference([made] * 12, metric)
    assert [pooled.lower, pooled.upper] == pytest.approx([own.lower, own.upper])


def test_fresh_outcomes_narrow_the_interval():
    random = np.random.default_rng(2)
    made, own = zip(*(contribution(make_period(random), "auc") for _ in range(9)), strict=True)
    pooled = pooled_difference(made, "auc")
    assert pooled.upper - pooled.lower < 0.6 * np.mean([each.upper - each.lower for each in own])


def test_a_pooled_win_cannot_rest_on_the_order_of_ids():
    y = (np.arange(ENTITIES) < 50).astype(int)
    arms = {"new": np.zeros(ENTITIES), "old": np.random.default_rng(3).random(ENTITIES)}
    made, _ = contribution((np.arange(ENTITIES), y, arms), "precision@list")
    assert pooled_difference([made] * 2, "precision@list").decide().reason == "depends_on_id_order"
