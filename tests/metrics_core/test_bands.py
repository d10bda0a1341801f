import numpy as np
import pytest

from metrics_core import grade
from metrics_core.banding import Band, BandingPolicy
from metrics_core.blocks import BandCount, BandMatrix
from metrics_core.registry import METRICS, standard_metrics

BY_SCORE = BandingPolicy((Band("high", 0.8), Band("medium", 0.5)))
BY_SHARE = BandingPolicy((Band("top", top_fraction=0.25), Band("rest", top_fraction=1)))


def test_band_erasure_is_an_auc_win_with_no_banded_win():
    """The model ranks the bottom better, where nobody acts, and agrees everywhere else."""
    rng = np.random.default_rng(0)
    chance = rng.random(5000)
    y = rng.random(5000) < chance
    old = np.where(chance >= 0.5, chance, rng.random(5000) / 2)
    policy = BandingPolicy((*BY_SCORE.bands, Band("low", 0.0)), list_size=500, alert_budget=50)
    result = grade(y, {"new": chance, "old": old}, policy=policy)

    assert result.difference("new", "old", "auc").beats(0.005)
    counts = np.array(result.band_matrix("new", "old").counts)
    assert np.trace(counts) == counts.sum() == 5000
    for name in (name for name in standard_metrics("binary") if METRICS[name].is_decision):
        assert result.difference("new", "old", name).value == 0
        assert not result.difference("new", "old", name).beats()


def test_min_score_is_inclusive_and_lower_scores_are_unbanded():
    arms = {"a": [0.8, 0.5, 0.5, 0.9], "b": [0.79, 0.49, 0.5, 0.8]}
    result = grade([1, 0, 1, 0], arms, policy=BY_SCORE)
    assert result.band_matrix("a", "b") == BandMatrix(
        "a",
        "b",
        ["high", "medium", "unbanded"],
        counts=[[1, 1, 0], [0, 1, 1], [0, 0, 0]],
        positives=[[0, 1, 0], [0, 1, 0], [0, 0, 0]],
    )
    assert result.band_counts("a") == [BandCount("high", 2, 1), BandCount("medium", 2, 1)]


def test_top_fraction_compares_dollars_and_chances_at_equal_volume():
    arms = {"dollars": [900, 20, 5, 1], "chance": [0.9, 0.3, 0.2, 0.1]}
    matrix = grade([1, 0, 0, 1], arms, policy=BY_SHARE).band_matrix("dollars", "chance")
    assert matrix == BandMatrix(
        "dollars", "chance", ["top", "rest"], [[1, 0], [0, 3]], [[1, 0], [0, 1]]
    )


def test_top_fraction_breaks_ties_in_utf8_byte_order():
    result = grade([0, 0, 1, 0], {"a": [1] * 4}, entities=["a", "é", "Z", "b"], policy=BY_SHARE)
    assert result.band_counts("a")[0] == BandCount("top", 1, 1)


def test_a_matrix_holds_the_entities_whose_latest_target_both_arms_cover():
    arms = {"a": [0.1, 0.9, 0.1, 0.6], "b": [0.9, np.nan, np.nan, 0.9]}
    result = grade([0, 1, 0, 1], arms, entities=list("xxyy"), times=[1, 2, 1, 2], policy=BY_SCORE)
    assert result.band_matrix("a", "b").counts == [[0, 0], [1, 0]]


def test_arms_that_share_no_entity_have_an_empty_matrix():
    result = grade([0, 1], {"a": [1, np.nan], "b": [np.nan, 1]}, policy=BY_SHARE)
    assert result.band_matrix("a", "b").counts == [[0, 0], [0, 0]]


def test_a_class_is_banded_against_the_rest():
    arms = {"a": {"x": [0.9, 0.4, 0.1], "y": [0.1, 0.6, 0.9]}}
    result = grade(list("xxy"), arms, task="multiclass", policy=BY_SCORE)
    assert [band.positives for band in result.band_counts("a", of_class="y")] == [1, 0, 0]


@pytest.mark.parametrize(
    ("build", "complaint"),
    [
        (lambda: Band("", 0.5), "needs a name"),
        (lambda: Band("unbanded", 0.5), "is kept for"),
        (lambda: Band("a"), "exactly one"),
        (lambda: Band("a", 0.5, 0.5), "exactly one"),
        (lambda: Band("a", float("nan")), "finite"),
        (lambda: Band("a", 10**400), "finite"),
        (lambda: Band("a", "0.5"), "finite"),
        (lambda: Band("a", top_fraction=0), "above 0"),
        (lambda: Band("a", top_fraction=1.1), "at most 1"),
        (lambda: BandingPolicy((Band("a", 0.5), Band("a", 0.2))), "unique"),
        (lambda: BandingPolicy((Band("a", 0.5), Band("b", 0.5))), "descending"),
        (lambda: BandingPolicy(BY_SHARE.bands[::-1]), "ascending"),
        (lambda: BandingPolicy((Band("a", 0.5), Band("b", top_fraction=1))), "every band"),
        (lambda: BandingPolicy(list_size=0), "list_size"),
        (lambda: BandingPolicy(alert_budget=1.5), "alert_budget"),
        (lambda: BandingPolicy(list_size=True), "list_size"),
    ],
)
def test_a_bad_policy_is_refused(build, complaint):
    with pytest.raises(ValueError, match=complaint):
        build()
