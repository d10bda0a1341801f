"""Small seeded runs of the simulations: false passes, chance flags and power advice."""

from dataclasses import replace

import pytest

from benchmarks import power, slices
from benchmarks.false_pass import MOST_FALSE_PASSES, pass_rates
from benchmarks.scenarios import SCENARIOS


@pytest.mark.parametrize(
    "name",
    [
        "Erratic against flawless",
        "List of 10",
        "Heavy tail, capped forecasts",
        "Extreme errors",
        "CDNOW spend, real forecasts",
        "Money: list of 10",
        "Value: the largest 0.2% missed",
        "Many cuts against one",
        "The largest 0.03% missed",
        "Capped against the true mean",
        "Weights: wrong on the heaviest 0.2%",
        "Value by entity: the largest 1% missed",
    ],
)
@pytest.mark.slow
def test_guards_stop_the_false_passes_of_a_plain_interval(name):
    scenario = next(scenario for scenario in SCENARIOS if scenario.name == name)
    rates = pass_rates(scenario, 0.0, n=400, seed=1)
    assert rates.guarded <= MOST_FALSE_PASSES < rates.plain


def test_slices_are_seldom_flagged_by_chance():
    scenario = replace(slices.CASES[0].scenario, n_entities=300)
    rates = slices.flag_rates(slices.Case(scenario, n_slices=8), 0.0, n=100, seed=1)
    assert rates.any_slice <= slices.MOST_CHANCE_FLAGS < rates.any_unadjusted


def test_following_the_power_advice_decides_about_four_times_in_five():
    case = next(case for case in power.CASES if case.name == "40 positives")
    followed, (least, most) = power.follow_advice(case, n=150, seed=1), power.ABOUT_RIGHT
    assert least <= followed.decided <= most
    assert least <= followed.detected <= most
