"""Mistakes that tools for this job are prone to, each with its right answer."""

import math
import tracemalloc
from itertools import permutations

import numpy as np
import pytest

from metrics_core import grade
from metrics_core.banding import Band, BandingPolicy
from metrics_core.decisions import Decision
from metrics_core.results import Estimate


def test_tied_scores_give_one_auc_in_every_row_order():
    for rows in permutations([(1, 0.9), (0, 0.9), (1, 0.5), (0, 0.1)]):
        y, scores = zip(*rows, strict=True)
        assert grade(y, {"a": scores}, resamples=1).metric("a", "auc").value == 0.625


def test_a_tie_across_the_cut_breaks_by_id_and_is_reported():
    result = grade(
        [0, 0, 0, 0, 1, 1],
        {"a": [0.1, 0.5, 0.5, 0.5, 0.5, 0.9]},
        entities=["c6", "c5", "c4", "c3", "c2", "c1"],
        policy=BandingPolicy(list_size=3),
    )
    cut = result.cut("a", "precision@list")
    assert result.metric("a", "precision@list").value == 2 / 3
    assert (cut.tie_spans_cut, cut.at_cut_score, cut.shared_value) == (True, 4, 0.5)
    assert not cut.id_order_matters


def test_one_positive_gives_a_wide_interval():
    auc = grade([1, 0, 0, 0], {"a": [0.6, 0.7, 0.2, 0.1]}).metric("a", "auc")
    assert auc == Estimate(2 / 3, 0.0, 1.0)


def test_perfect_separation_of_a_tiny_sample_does_not_win():
    result = grade([1, 1, 0, 0], {"new": [0.9, 0.8, 0.2, 0.1], "old": [0.5] * 4})
    difference = result.difference("new", "old", "auc")
    assert difference.value == 0.5
    assert difference.decide() == Decision("INSUFFICIENT_EVIDENCE", "insufficient_support")


def test_score_direction_is_never_guessed():
    scores = np.array([0.1, 0.3, 0.2, 0.8, 0.9])
    result = grade([1, 1, 0, 0, 0], {"given": scores, "negated": -scores})
    assert result.metric("given", "auc").value == 1 / 6
    assert result.metric("negated", "auc").value == 5 / 6


@pytest.mark.parametrize(("by_entity", "few"), [(True, 200), (False, 4096)])
def test_memory_does_not_grow_with_the_resamples(by_entity, few):
    rng = np.random.default_rng(0)
    y, scores = rng.random(100_000) < 0.3, rng.random(100_000)

    def peak(resamples):
        tracemalloc.start()
        options = {"resamples": resamples, "threads": 1, "by_entity": by_entity}
        grade(y, {"a": scores}, metrics=["auc"], **options).metric("a", "auc")
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(1)  # loads the kernels
    assert peak(20_000 if by_entity else 10_000) < 1.25 * peak(few)


def test_ids_that_look_like_one_number_are_different_entities():
    ids = ["007", "07", "7", "1234567890.1700000001", "1234567890.1700000002"]
    assert grade([1, 0, 1, 0, 1], {}, entities=ids).support().n_entities == 5


def test_a_smaller_error_is_the_win():
    rng = np.random.default_rng(0)
    y, noise = rng.normal(size=(2, 500))
    result = grade(y, {"close": y + noise / 2, "far": y + noise}, task="regression")
    for name in ("mae", "rmse"):
        assert result.difference("close", "far", name).value < 0
        assert result.difference("close", "far", name).beats()
        assert result.difference("far", "close", name).decide().outcome == "FAIL"


@pytest.mark.parametrize(("predicted", "f1"), [("aabb", 1.0), ("aabc", 5 / 6)])
def test_macro_f1_counts_only_the_classes_in_the_truth(predicted, f1):
    result = grade(list("aabb"), {"a": list(predicted)}, task="multiclass")
    assert result.metric("a", "macro_f1").value == pytest.approx(f1)


def test_r2_of_a_constant_target_is_undefined_and_passes_nothing():
    result = grade([0.1] * 3, {"a": [0.1] * 3, "b": [0.1, 0.2, 0.3]}, task="regression")
    assert result.metric("a", "r2") == Estimate(reason="constant_target")
    for kind in ("superiority", "non_inferiority", "equivalence"):
        decision = result.difference("a", "b", "r2").decide(1e9, kind)
        assert decision == Decision("INSUFFICIENT_EVIDENCE", "constant_target")
    assert result.difference("a", "b", "mae").value == pytest.approx(-0.1)


def test_a_list_longer_than_the_test_set_is_not_judged():
    rng = np.random.default_rng(0)
    arms = {"new": rng.random(1500), "old": rng.random(1500)}
    result = grade(rng.random(1500) < 0.3, arms, policy=BandingPolicy(list_size=2000))
    assert result.cut("new", "precision@list").n_top == 1500
    decision = result.difference("new", "old", "precision@list").decide(0.05, "equivalence")
    assert decision == Decision("INSUFFICIENT_EVIDENCE", "list_covers_everyone")


def test_the_top_share_is_cut_in_exact_arithmetic():
    assert math.ceil(0.07 * 100) == 8
    result = grade(
        np.arange(100) % 2,
        {"a": np.arange(100)},
        metrics=["lift@7pct"],
        policy=BandingPolicy((Band("top", top_fraction=0.07),)),
    )
    assert result.cut("a", "lift@7pct").n_top == 7
    assert result.band_counts("a")[0].count == 7


def test_counts_too_large_for_32_bits_do_not_overflow():
    """Three entities hold 600,000 targets, so there are 9 × 10¹⁰ pairs."""
    row = np.arange(600_000)
    y = row % 2
    result = grade(y, {"a": y + 2 * (row % 4 < 2)}, entities=row // 200_000, resamples=60)
    auc = result.metric("a", "auc")
    assert (auc.value, auc.upper) == (0.75, 0.75)


def test_r2_survives_a_large_mean():
    rng = np.random.default_rng(0)
    y, error = rng.integers(-9, 9, (2, 200)).astype(float)
    near, far = (
        grade(y + offset, {"a": y + offset + error}, task="regression").metric("a", "r2")
        for offset in (0, 1e12)
    )
    assert near == far
