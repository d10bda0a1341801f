"""Each guard stops its false win, and lets a real one through."""

import numpy as np
import pytest

from metrics_core import grade
from metrics_core.banding import BandingPolicy
from metrics_core.decisions import Decision


def sample(positives=300, negatives=700):
    """Outcomes, a strong scorer and a weak one."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.arange(positives + negatives) < positives)
    return y, 3 * y + rng.normal(size=len(y)), 0.5 * y + rng.normal(size=len(y))


def compare(y, new, old, name="auc", **options):
    result = grade(y, {"new": new, "old": old}, metrics=[name], **options)
    return result.difference("new", "old", name)


def undecided(reason):
    return Decision("INSUFFICIENT_EVIDENCE", reason)


def width(estimate):
    return estimate.upper - estimate.lower


def test_a_real_win_passes_up_to_its_margin():
    difference = compare(*sample())
    assert difference.withheld is None
    assert difference.beats(0.2)
    assert not difference.beats(difference.lower)
    assert difference.decide(0.5) == Decision("FAIL", "difference_below_margin")


@pytest.mark.parametrize("name", ["auc", "average_precision", "lift@10pct"])
@pytest.mark.parametrize(
    ("positives", "negatives", "withheld"),
    [(29, 500, "insufficient_support"), (500, 29, "insufficient_support"), (30, 30, None)],
)
def test_each_class_needs_30_entities(positives, negatives, withheld, name):
    difference = compare(*sample(positives, negatives), name)
    assert difference.withheld == withheld
    assert difference.value is not None


def test_many_targets_of_a_few_entities_are_no_support():
    y, new, old = sample()
    assert compare(y, new, old, entities=np.arange(1000) % 29).withheld == "insufficient_support"


def test_a_class_of_one_blocks_macro_f1():
    y = ["common"] * 100 + ["usual"] * 100 + ["rare"]
    ignoring = [*y[:-1], "common"]
    difference = compare(y, ignoring, ignoring, "macro_f1", task="multiclass")
    assert difference.decide(0.03, "non_inferiority") == undecided("insufficient_support")


@pytest.mark.parametrize(("size", "withheld"), [(29, "insufficient_support"), (30, None)])
def test_a_regression_needs_30_entities(size, withheld):
    y = np.arange(size)
    assert compare(y, y + 1, y + 5, "rmse", task="regression").withheld == withheld


def test_r2_is_not_judged_when_resamples_often_leave_it_undefined():
    y = np.r_[np.zeros(198), 5.0, 7.0]
    assert compare(y, y, y + 1, "r2", task="regression").withheld == "insufficient_support"


def test_widening_fades_as_the_sample_grows():
    small, large = compare(*sample(30, 70)), compare(*sample(3000, 7000))
    assert width(small) > 1.2 * width(small.unguarded)
    assert width(large.unguarded) < width(large) < 1.05 * width(large.unguarded)


def test_an_entity_that_holds_most_targets_widens_the_interval():
    y, new, old = sample()
    difference = compare(y, new, old, entities=np.maximum(np.arange(1000), 600))
    assert width(difference) > 2 * width(difference.unguarded)


def test_a_flawless_sample_does_not_prove_a_flawless_model():
    y, _, old = sample(40, 400)
    difference = compare(y, y, old + 20 * y)
    assert width(difference.unguarded) == 0
    assert difference.decide(0.05, "non_inferiority").outcome == "INSUFFICIENT_EVIDENCE"
    assert difference.decide(0.15, "non_inferiority").outcome == "PASS"


def test_an_unchanged_model_is_no_worse_and_no_better():
    y, strong, _ = sample(40, 400)
    difference = compare(y, strong, strong.copy())
    assert difference.decide(0.001, "non_inferiority").outcome == "PASS"
    assert difference.decide() == Decision("FAIL", "difference_below_zero")


def test_two_perfect_short_lists_prove_little():
    y, new, old = sample()
    policy = BandingPolicy(list_size=10)
    difference = compare(y, new + 20 * y, old + 20 * y, "precision@list", policy=policy)
    assert width(difference.unguarded) == 0
    assert difference.decide(0.3, "non_inferiority").outcome == "INSUFFICIENT_EVIDENCE"


def test_a_heavy_tail_widens_a_regression_more_than_a_light_one():
    rng = np.random.default_rng(0)
    light, noise = rng.normal(size=(2, 1000))

    def widening(y):
        difference = compare(y, 0.8 * y, y + noise, "rmse", task="regression")
        return width(difference) / width(difference.unguarded)

    assert 1 < widening(light) < 1.5
    assert widening(np.exp(1.5 * light)) > 3


@pytest.mark.parametrize("targets_each", [1, 10])
@pytest.mark.parametrize("name", ["r2", "rmse"])
def test_wild_errors_widen_the_side_on_which_their_arm_is_worse(name, targets_each):
    rng = np.random.default_rng(0)
    y, tame, mild = rng.normal(size=(3, 2000))
    rows = {"task": "regression", "entities": np.arange(2000) // targets_each}

    def widening(errors):
        """Towards the candidate's loss, then towards its win."""
        difference = compare(y, y + 0.7 * errors / errors.std(), y + 0.7 * tame, name, **rows)
        plain = difference.unguarded
        down, up = plain.lower - difference.lower, difference.upper - plain.upper
        return np.array([down, up] if name == "r2" else [up, down]) / width(plain)

    to_loss, to_win = widening(rng.standard_t(4, 2000))
    assert to_loss > 2 * to_win
    assert to_loss > 2 * widening(mild).max()


@pytest.mark.parametrize("name", ["auc", "lift@10pct"])
def test_a_backwards_comparator_is_not_judged_until_its_direction_is_declared(name):
    y, new, old = sample()
    assert compare(y, new, -old, name).decide() == undecided("comparator_looks_inverted")
    assert compare(y, new, -old, name, declared_direction=["new"]).withheld
    assert compare(y, new, -old, name, declared_direction=["old"]).beats()


@pytest.mark.parametrize("name", ["lift@10pct", "auc_within_time"])
def test_a_comparator_that_is_backwards_only_within_each_time_is_not_judged(name):
    rng = np.random.default_rng(0)
    entities, period = np.divmod(np.arange(4000), 2)
    signal, chance, noise = rng.normal(size=(3, 4000))
    y, old = signal + chance + 2.5 * period > 2.5, 10 * period - signal
    rows = {"entities": entities, "times": period}
    pooled = compare(y, noise, old, **rows)
    assert pooled.second.lower > 0.6
    assert pooled.decide().outcome == "FAIL"
    assert compare(y, noise, old, name, **rows).decide() == undecided("comparator_looks_inverted")
    assert compare(y, noise, old, name, **rows, declared_direction=["old"]).beats()
    assert compare(y, noise, 10 * period + signal, name, **rows).withheld is None


@pytest.mark.parametrize(
    ("resamples", "withheld"), [(2, "too_few_resamples"), (199, "too_few_resamples"), (200, None)]
)
def test_a_difference_needs_200_resamples(resamples, withheld):
    difference = compare(*sample(), resamples=resamples)
    assert difference.withheld == withheld
    assert difference.value is not None


def test_a_backwards_candidate_simply_fails():
    y, new, old = sample()
    assert compare(y, -new, old).decide().outcome == "FAIL"


def test_a_comparator_at_chance_is_not_called_inverted():
    y, new, old = sample()
    difference = compare(y, new, old - 0.55 * y)
    assert difference.second.value < 0.5 < difference.second.upper
    assert difference.beats()


def test_low_coverage_is_not_judged():
    y, new, old = sample()
    half, less = (np.where(np.arange(1000) < n, old, np.nan) for n in (500, 499))
    assert compare(y, new, half).beats()
    assert compare(y, new, less).decide() == undecided("low_coverage")
    assert compare(y, less, new).withheld == "low_coverage"
    assert compare(y, new, less, min_coverage=0.4).beats()


def test_a_constant_model_does_not_win_by_a_file_sorted_on_the_outcome():
    y, _, old = sample()
    order = np.argsort(~y, kind="stable")
    result = grade(y[order], {"constant": np.zeros(1000), "old": old[order]})
    difference = result.difference("constant", "old", "precision@list")
    assert difference.first.value == 1
    assert difference.lower > 0
    assert difference.decide() == undecided("depends_on_id_order")
    assert not difference.beats()
    assert result.cut("constant", "precision@list").id_order_matters


def test_a_real_win_over_a_tied_comparator_stands():
    y, new, old = sample()
    difference = compare(y, new, old > 0, "precision@list")
    assert difference.ties_shared.lower > 0
    assert difference.beats()
