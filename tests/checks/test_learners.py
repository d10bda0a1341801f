import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from tessera_core.learners import samples
from tessera_core.learners.checks import load_check
from tessera_core.learners.outcomes import Skip
from tests.checks.examples import CHECKS, TASKS, as_matrix, examples, fit, mixed, outcomes_from

pytestmark = pytest.mark.filterwarnings("error")
every_check = pytest.mark.parametrize("name", CHECKS)
every_task = pytest.mark.parametrize("task", TASKS)


def skip_reason(name, task, train):
    with pytest.raises(Skip) as skipped:
        fit(name, task, train)
    return skipped.value.reason


@every_check
@every_task
def test_a_score_depends_on_its_row_alone(name, task):
    check, features = fit(name, task, mixed(task, 300)), mixed(task, 37, seed=1).features

    together = as_matrix(check.score(features))

    assert together.dtype == np.float64
    for start, end in [(0, 0), (0, 1), (5, 6), (3, 20), (36, 37)]:
        assert (
            as_matrix(check.score(features[start:end])).tobytes() == together[start:end].tobytes()
        )
    assert json.loads(check.artifact())["check"] == name
    assert as_matrix(load_check(check.artifact()).score(features)).tobytes() == together.tobytes()


@every_check
def test_constant_columns_change_no_score(name):
    train, features = mixed("binary", 300), mixed("binary", 50, seed=1).features
    constants = {"event_count_all": 3.0, "text": "same", "empty": None, "nan": float("nan")}
    padded = pl.DataFrame(
        {key: [value] * 300 for key, value in constants.items()},
        schema_overrides={"empty": pl.Float64},
    ).hstack(train.features)

    with_constants = fit(name, "binary", replace(train, features=padded))

    assert np.array_equal(
        with_constants.score(features), fit(name, "binary", train).score(features)
    )


@every_check
@pytest.mark.parametrize(
    ("task", "outcomes"),
    [
        ("binary", []),
        ("binary", [0, 1] * 14),
        ("binary", [0] * 96 + [1] * 4),
        ("regression", [2.5] * 96 + [1, 2, 3, 4]),
        ("multiclass", ["a"] * 92 + ["b", "c"] * 4),
    ],
)
def test_too_few_outcomes_are_skipped(name, task, outcomes):
    train = examples({"x": np.arange(len(outcomes), dtype=float)}, outcomes)
    assert skip_reason(name, task, train) == "insufficient_label_support"


@every_check
@pytest.mark.parametrize("features", [{}, {"x": [1.0] * 40}, {"id": list(map(str, range(40)))}])
def test_no_usable_feature_is_skipped(name, features):
    assert skip_reason(name, "binary", examples(features, [0, 1] * 20)) == "no_features"


def test_recency_needs_a_number():
    train = examples({"plan": ["a", "b"] * 20}, [0, 1] * 20)
    assert skip_reason("recency", "binary", train) == "no_features"


@every_check
@pytest.mark.parametrize("n_entities", [1, 12, 30])
@pytest.mark.parametrize(
    ("task", "outcomes"),
    [
        ("binary", [0] * 25 + [1] * 5),
        ("regression", [0] * 25 + [1, 2, 3, 4, 5]),
        ("multiclass", ["a"] * 24 + ["only"] + ["b"] * 5),
    ],
)
def test_the_least_support_is_enough(name, n_entities, task, outcomes):
    train = examples({"x": np.arange(30.0)}, outcomes, np.arange(30) * n_entities // 30)
    assert np.isfinite(as_matrix(fit(name, task, train).score(train.features))).all()


@every_check
def test_every_train_class_gets_a_probability(name):
    train, validation = mixed("multiclass", 300), mixed("multiclass", 1100, seed=1)
    train.outcomes[:3] = ["one", "two", "two"]
    validation.outcomes[0] = "unseen"

    scores = fit(name, "multiclass", train, validation).score(validation.features)

    assert list(scores) == ["high", "low", "middle", "one", "two"]
    np.testing.assert_allclose(sum(scores.values()), 1)
    np.testing.assert_allclose(scores["two"], 2 * scores["one"])


@every_check
@pytest.mark.parametrize("scale", [1e-310, 1e-40, 1e307])
def test_any_magnitude_is_learned(name, scale):
    x = np.random.default_rng(0).normal(size=300)
    train = examples({"x": x * scale}, -x * scale)

    predicted = fit(name, "regression", train).score(train.features)

    assert np.corrcoef(predicted / scale, -x)[0, 1] > 0.97


@every_check
@every_task
def test_extreme_and_unseen_cells_get_finite_scores(name, task):
    x = np.random.default_rng(0).normal(size=200)
    extremes = [1.7e308, -1.7e308, 5e-324, 0.0, None, float("nan")]
    features = {"x": x, "wild": [*extremes, *x[6:]], "text": ["a", "b"] + [None] * 198}
    check = fit(name, task, examples(features, outcomes_from(task, x)))

    scores = check.score(pl.DataFrame({"x": extremes, "wild": extremes, "text": ["new", None] * 3}))

    assert np.isfinite(as_matrix(scores)).all()
    json.loads(check.artifact())


@every_check
def test_being_missing_is_a_signal(name):
    train = examples({"x": [1.0, None] * 100}, [0, 1] * 100)
    present, missing = fit(name, "binary", train).score(train.features[:2])
    assert present < 0.1 < 0.9 < missing


def test_recency_prefers_event_features_to_a_better_column():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=500)
    features = {
        "leak": signal,
        "event_count_all": rng.normal(size=500),
        "days_since_last_event": rng.normal(size=500) - signal,
    }

    def chosen(names):
        train = examples({name: features[name] for name in names}, signal > 0)
        return json.loads(fit("recency", "binary", train).artifact())["model"]["feature"]

    assert chosen(features) == "days_since_last_event"
    assert chosen(["leak"]) == "leak"


@every_check
def test_thinning_a_large_train_split_keeps_the_base_rate(name, monkeypatch):
    monkeypatch.setattr(samples, "_MOST_ROWS", 2000)
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    train = examples({"x": x}, x + rng.logistic(size=len(x)) > 4)

    scores = fit(name, "binary", train).score(train.features)

    assert scores.mean() == pytest.approx(train.outcomes.mean(), rel=0.15)
