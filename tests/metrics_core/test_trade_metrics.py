"""What is particular to the metrics of credit, fraud and lifetime value."""

import numpy as np
import pytest

from metrics_core import grade
from metrics_core.tails import has_heavy_tail

RNG = np.random.default_rng(0)
Y = RNG.random(1000) < 0.3
GOOD, FAIR = (separation * Y + RNG.normal(size=1000) for separation in (2, 1))
MEAN = RNG.lognormal(2, 1, 1000)
SPEND = MEAN * RNG.gamma(0.3, 1 / 0.3, 1000)


def difference(name, new, old, y=Y):
    task = "binary" if y is Y else "regression"
    result = grade(y, {"new": new, "old": old}, task=task, metrics=[name], resamples=200)
    return result.difference("new", "old", name)


def test_gini_is_judged_exactly_as_auc_is():
    gini, auc = (difference(name, 9 * Y + FAIR, GOOD) for name in ("gini", "auc"))
    assert [gini.lower, gini.upper] == pytest.approx([2 * auc.lower, 2 * auc.upper])


@pytest.mark.parametrize("name", ["gini", "ks", "recall@5fpr", "bad_rate@80approval"])
def test_a_backwards_score_neither_wins_nor_is_beaten(name):
    assert difference(name, GOOD, FAIR).beats()
    assert difference(name, -GOOD, FAIR).decide().outcome == "FAIL"
    assert difference(name, FAIR, -GOOD).withheld == "comparator_looks_inverted"


def test_a_tie_at_the_cut_gets_what_breaking_it_at_random_would():
    assert difference("recall@5fpr", GOOD, np.zeros(1000)).second.value == pytest.approx(0.05)
    flat = difference("bad_rate@80approval", GOOD, np.zeros(1000)).second
    assert flat.value == pytest.approx(Y.mean())


def test_only_deviance_minds_the_units_of_a_forecast():
    in_cents = (MEAN, 100 * MEAN, SPEND)
    assert difference("poisson_deviance", *in_cents).withheld == "comparator_looks_misscaled"
    ranked = difference("normalized_gini", *in_cents)
    assert (ranked.value, ranked.withheld) == (0, None)
    assert difference("normalized_gini", MEAN, -MEAN, SPEND).withheld == "comparator_looks_inverted"


def test_deviance_is_undefined_at_or_below_zero():
    assert (
        difference("poisson_deviance", MEAN, np.floor(MEAN), SPEND).reason
        == "forecasts_not_positive"
    )
    assert difference("poisson_deviance", MEAN, MEAN, SPEND - 1).reason == "negative_outcomes"


def test_normalized_gini_takes_losses_and_any_units():
    plain = difference("normalized_gini", MEAN, FAIR, SPEND)
    moved = difference("normalized_gini", MEAN, FAIR, 1e200 * (SPEND - SPEND.mean()))
    assert [moved.value, moved.lower] == pytest.approx([plain.value, plain.lower])


def test_rankings_that_agree_about_the_largest_amounts_pay_little_for_unseen_ones():
    is_large = np.quantile(SPEND, 0.96) < SPEND

    def allowance(old):
        found = difference("normalized_gini", MEAN + 1e6 * is_large, old, SPEND)
        return found.unguarded.lower - found.lower

    assert allowance(FAIR + 1e6 * is_large) < allowance(FAIR) / 4


def test_spend_has_a_heavy_tail_and_a_bell_curve_has_not():
    assert has_heavy_tail(SPEND)
    assert has_heavy_tail([*(1e200 * SPEND), None])
    assert not any(map(has_heavy_tail, (GOOD, RNG.exponential(size=9999), [3, 3], [])))
