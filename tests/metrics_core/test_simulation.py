"""A small seeded run of the false-pass simulation, on dangers that only a widening answers."""

import pytest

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
    ],
)
def test_guards_stop_the_false_passes_of_a_plain_interval(name):
    scenario = next(scenario for scenario in SCENARIOS if scenario.name == name)
    rates = pass_rates(scenario, 0.0, n=400, seed=1)
    assert rates.guarded <= MOST_FALSE_PASSES < rates.plain
