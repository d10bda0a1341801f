"""A list that is acted on is the list that was graded."""

import numpy as np
import pytest

from metrics_core import grade
from metrics_core.banding import Band, BandingPolicy
from metrics_core.blocks import BandCount
from metrics_core.ranking import descending_order, rank

BY_SCORE = BandingPolicy((Band("high", 0.8), Band("medium", 0.5)), list_size=70, alert_budget=9)
BY_SHARE = BandingPolicy((Band("top", top_fraction=0.07), Band("rest", top_fraction=1)))


@pytest.mark.parametrize("policy", [BY_SCORE, BY_SHARE, BandingPolicy()])
@pytest.mark.parametrize("decimals", [1, 9])
@pytest.mark.parametrize("size", [1, 40, 1001])
def test_a_ranking_agrees_with_the_grading(policy, decimals, size):
    rng = np.random.default_rng(size)
    scores, y = rng.random(size).round(decimals), rng.random(size) < 0.4
    ranked, result = rank(scores, policy), grade(y, {"a": scores}, policy=policy)

    assert ranked.order.tolist() == sorted(range(size), key=lambda entity: -scores[entity])
    members = [ranked.order[ranked.band == band] for band in range(len(ranked.band_names))]
    assert result.band_counts("a") == [
        BandCount(name, len(entities), y[entities].sum())
        for name, entities in zip(ranked.band_names, members, strict=True)
        if len(entities) or name != "unbanded"
    ]
    lengths = {"precision@list": ranked.list_size, "alert_precision@budget": ranked.alert_budget}
    for name, length in lengths.items():
        cut, listed = result.cut("a", name), ranked.order[:length]
        assert (cut.n_top, cut.positives) == (length, y[listed].sum())
        assert cut.cut_score == scores[listed[-1]]


@pytest.mark.parametrize("spread", [1e-15, 1e-12, 1.0, 1e300])
def test_the_order_is_that_of_a_stable_sort_however_close_the_scores(spread):
    rng = np.random.default_rng(0)
    scores = rng.choice([-1.0, 0.0, 1.0, np.nan], 70_000) + spread * rng.normal(size=70_000).round(
        2
    )
    order, ranked = descending_order(scores)
    np.testing.assert_array_equal(order, np.argsort(-scores, kind="stable"))
    np.testing.assert_array_equal(ranked, scores[order])


def test_ties_keep_id_order_and_sizes_are_cut_to_the_entities():
    ranked = rank([-0.0, 0.5, 0.9, 0.5, 0.0], BY_SCORE)
    assert ranked.order.tolist() == [2, 1, 3, 0, 4]
    assert ranked.band.tolist() == [0, 1, 1, 2, 2]
    assert ranked.band_names == ["high", "medium", "unbanded"]
    assert (ranked.list_size, ranked.alert_budget) == (5, 5)


def test_no_scores_make_an_empty_ranking():
    ranked = rank([], BY_SHARE)
    assert (len(ranked.order), len(ranked.band), ranked.list_size, ranked.alert_budget) == (0,) * 4


@pytest.mark.parametrize(("score", "complaint"), [(np.nan, "missing"), (np.inf, "infinite")])
def test_a_score_that_is_not_finite_is_refused(score, complaint):
    with pytest.raises(ValueError, match=complaint):
        rank([0.5, score], BY_SCORE)
