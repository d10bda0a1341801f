"""A comparator that is no forecast of the outcome is not judged. A poor forecast is."""

import numpy as np
import pytest

from metrics_core import grade

pytestmark = pytest.mark.filterwarnings("error")

SIZE = 3000
rng = np.random.default_rng(0)
CHANCE = rng.beta(0.6, 2.5, SIZE)
SPEND = (rng.random(SIZE) < CHANCE) * rng.lognormal(3.7, 1, SIZE)
FORECAST = CHANCE * SPEND.sum() / CHANCE.sum()
GRADE = 1 + np.digitize(CHANCE, [0.05, 0.15, 0.3, 0.5])
BELL, NOISE = rng.normal(size=(2, SIZE))

INVERTED = {
    "negated": (SPEND, -SPEND),
    "churn probability": (SPEND, 1 - CHANCE),
    "mirrored about the mean": (50 + BELL, 50 - BELL + NOISE),
    "mostly at the maximum": (np.minimum(BELL, -0.5), -BELL),
}
MISSCALED = {
    "perfect, in cents": (SPEND, 100 * SPEND),
    "ordinary, in cents": (SPEND, 100 * FORECAST),
    "constant, in cents": (SPEND, np.full(SIZE, 100 * SPEND.mean())),
    "a year for a quarter": (SPEND, 4 * FORECAST),
    "in thousands": (SPEND, SPEND / 1000),
    "a logarithm": (SPEND, np.log1p(FORECAST)),
    "a probability": (SPEND, CHANCE),
    "a grade": (SPEND, GRADE),
    "a grade, for small amounts": (SPEND / 2, GRADE),
    "refunds, in cents": (-SPEND, -100 * FORECAST),
    "a change, in percent": (BELL, 50 * (BELL + NOISE)),
    "pounds for kilograms": (70 + 12 * BELL, 2.2 * (70 + 12 * BELL + 5 * NOISE)),
    "kelvin for celsius": (8 * BELL, 273 + 8 * BELL),
    "with gaps": (SPEND, np.where(NOISE > 1, np.nan, 100 * FORECAST)),
}
HONEST = {
    "ordinary": (SPEND, FORECAST),
    "twice too high": (SPEND, 2 * FORECAST),
    "twice too low": (SPEND, FORECAST / 2),
    "very noisy": (SPEND, SPEND + 300 * NOISE),
    "unrelated": (SPEND, np.roll(SPEND, 1)),
    "timid": (SPEND, 0.9 * SPEND.mean() + 0.1 * FORECAST),
    "the mean": (SPEND, np.full(SIZE, SPEND.mean())),
    "zero": (SPEND, np.zeros(SIZE)),
    "one wild value": (SPEND, np.r_[1e6, FORECAST[1:]]),
    "a noisy change": (BELL, BELL + 10 * NOISE),
    "biased": (50 + BELL, 51 + BELL + NOISE / 2),
}


def constant_against(y, old, name="rmse", **options):
    arms = {"constant": np.full(SIZE, y.mean()), "old": old}
    result = grade(y, arms, task="regression", **options)
    return result.difference("constant", "old", name)


@pytest.mark.parametrize("name", ["r2", "mae", "rmse"])
@pytest.mark.parametrize(
    ("cases", "reason"),
    [(INVERTED, "comparator_looks_inverted"), (MISSCALED, "comparator_looks_misscaled")],
)
def test_a_doubtful_comparator_is_not_judged_until_its_direction_is_declared(cases, reason, name):
    for case, (y, old) in cases.items():
        assert constant_against(y, old, name).withheld == reason, case
        assert constant_against(y, old, name, declared_direction=["old"]).withheld is None, case


@pytest.mark.parametrize("case", HONEST)
def test_a_poor_forecast_in_the_right_units_is_judged(case):
    assert constant_against(*HONEST[case]).withheld is None


def test_a_candidate_in_other_units_simply_fails():
    result = grade(BELL, {"new": 100 * BELL, "old": BELL + NOISE}, task="regression")
    assert result.difference("new", "old", "rmse").decide().outcome == "FAIL"
