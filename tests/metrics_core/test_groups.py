import msgspec
import numpy as np
import pytest

from metrics_core import grade
from metrics_core.banding import BandingPolicy
from metrics_core.binning import bin_numbers
from metrics_core.blocks import GroupComparison
from tests.metrics_core.slow_twin import weights_of

N = 900
RNG = np.random.default_rng(0)
REGION = np.repeat(["east", "north", "secret", "west"], [250, 500, 29, 121])
Y = RNG.random(N) < 0.3
SCORES = Y + RNG.normal(size=N) + 0.5 * (REGION == "east") - 9 * (REGION == "west")


def compared(arms, **options):
    result = grade(Y, arms, slices={"region": REGION}, policy=BandingPolicy(list_size=200))
    return result.groups("region", **options)


def test_rates_and_ratios_equal_those_counted_in_each_resample():
    found = compared({"new": SCORES})
    east, north, _ = found.arms["new"].groups
    assert (found.reference, east.value, east.n_entities) == ("north", "east", 250)
    drawn, listed = weights_of(N, 2000, 0), np.sort(SCORES)[-200] <= SCORES
    for name, rows in {"share_on_list": True, "recall": Y, "false_positive_rate": ~Y}.items():
        among = (rows & (value == REGION) for value in ("east", "north"))
        own, other = (drawn @ (each & listed) / (drawn @ each) for each in among)
        rate = getattr(east, name)
        for block, draws in ((rate, own), (rate.ratio, own / other)):
            expected = [draws[0], *np.percentile(draws[1:], [2.5, 97.5])]
            assert [block.value, *block.ci95] == pytest.approx(expected)
        assert getattr(north, name).ratio is None


def test_a_group_with_nobody_on_the_list_is_not_certain_to_have_nobody():
    west = compared({"new": SCORES}).arms["new"].groups[-1].share_on_list
    assert west.value == west.ratio.value == 0
    assert west.upper == pytest.approx(1 - 0.025 ** (1 / 121), rel=0.01)  # Clopper and Pearson's
    assert west.ratio.upper > 0.1
    against_west = compared({"new": SCORES}, reference="west").arms["new"].groups
    assert {each.share_on_list.ratio for each in against_west} == {None}


def test_the_order_of_ids_makes_no_disparity_out_of_a_tie():
    for group in compared({"flat": np.zeros(N)}).arms["flat"].groups:
        assert group.share_on_list.value == pytest.approx(200 / N)


def test_thin_groups_are_counted_and_never_named():
    found = compared({"new": SCORES, "patchy": np.where(np.arange(N) < 221, np.nan, SCORES)})
    assert "secret" not in repr(found)
    assert [each.n_withheld_groups for each in found.arms.values()] == [1, 2]
    assert msgspec.json.decode(msgspec.json.encode(found), type=GroupComparison) == found
    with pytest.raises(ValueError, match=r"Choose the reference from \['east', 'north', 'west'\]"):
        compared({"new": SCORES}, reference="secret")
    assert grade(Y, {"a": SCORES}, slices={"id": np.arange(N).astype(str)}).groups("id") is None


@pytest.mark.parametrize(
    ("values", "names"),
    [
        (
            range(18, 81),
            ["under 30", "30 to under 45", "45 to under 55", "55 to under 70", "70 and over"],
        ),
        ([0] * 90 + list(range(12, 22)), ["under 10", "10 and over"]),
        ([-0.25, 0.5] * 9, ["under 0.5", "0.5 and over"]),
        ([2.5, 2.5, None], ["2.5"]),
        ([None], []),
    ],
)
def test_ranges_have_round_edges(values, names):
    assert bin_numbers(values).names == names


@pytest.mark.parametrize("scale", [1e-9, 1, -1e7])
def test_each_number_lies_in_the_range_that_it_is_named_by(scale):
    values = scale * np.random.default_rng(1).lognormal(size=1000)
    names, codes = bin_numbers(values)
    edges = [-np.inf, *(float(name.split()[0]) for name in names[1:]), np.inf]
    assert all(edges[code] <= v < edges[code + 1] for v, code in zip(values, codes, strict=True))
    assert np.bincount(codes) == pytest.approx([200] * 5, abs=100)


def test_numbers_are_sliced_in_ranges_and_one_can_still_be_asked_for():
    age = np.where(np.arange(N) < 100, 30, np.arange(N) % 63 + 18.0)
    age[-40:] = np.nan
    result = grade(Y, {"new": SCORES}, slices={"age": age}, resamples=1)
    values = [each.value for each in result.slices("new").columns["age"].slices]
    assert values == [*bin_numbers(age).names, None]
    assert result.within("age", values[0]).support().n_targets == sum(age < 30)
    assert result.within("age", 30).support().n_targets == sum(age == 30)
