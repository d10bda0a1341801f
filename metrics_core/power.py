"""What a test set can detect, and how large one must be to decide a rule.

The advice is checked with `python -m benchmarks.power`.
"""

import math
from collections.abc import Callable
from statistics import NormalDist

from metrics_core.blocks import Power
from metrics_core.decisions import BY_ID_ORDER, Kind, Outcome, decide
from metrics_core.noise import Noise
from metrics_core.results import Difference

POWER = 0.8
MOST_ENTITIES = 100_000_000  # past this many, the answer is that no number would do

_ONE_SIDED, _TWO_SIDED = (NormalDist().inv_cdf(level) for level in (POWER, (1 + POWER) / 2))
_SPARE_SUPPORT = 1.25  # a class that is expected to be just large enough is too small half the time
_CURED_BY_ENTITIES = (None, "insufficient_support")


def power_of(difference: Difference, margin: float, kind: Kind) -> Power:
    noise, value = difference.noise, difference.value
    if noise is None or value is None:
        return Power()
    towards_pass = noise.below if difference.higher_is_better else noise.above
    detectable = towards_pass.at() + _ONE_SIDED * noise.standard_error
    if difference.withheld not in _CURED_BY_ENTITIES:
        return Power(never=difference.withheld)
    known = None if difference.withheld else detectable
    if difference.decide(margin, kind).outcome != "INSUFFICIENT_EVIDENCE":
        return Power(smallest_detectable=known)
    if not noise.support:
        return Power(never="insufficient_support")

    def outcome(lower: float, upper: float) -> Outcome:
        better = difference.higher_is_better
        return decide(lower, upper, margin=margin, kind=kind, higher_is_better=better).outcome

    likely, values = outcome(value, value), [value]
    if likely == "PASS" and difference.ties_shared and difference.ties_shared.value is not None:
        values.append(shared := difference.ties_shared.value)
        if outcome(shared, shared) != "PASS":
            return Power(smallest_detectable=known, never=BY_ID_ORDER)
    # An equivalence can be missed on either side.
    luck = _TWO_SIDED if (kind, likely) == ("equivalence", "PASS") else _ONE_SIDED

    def decides(growth: float) -> bool:
        bad_luck = luck * noise.standard_error / math.sqrt(growth)
        lower = min(values) - bad_luck - noise.below.at(growth)
        return outcome(lower, max(values) + bad_luck + noise.above.at(growth)) == likely

    growth = _least_growth(decides, noise)
    if growth is None:
        return Power(smallest_detectable=known, never="difference_at_bar")
    more = _rounded_up(noise.n_entities * (growth - 1))
    needed = noise.n_entities + more
    longer_list = (
        int(-(-noise.fixed_list * needed // noise.n_entities)) if noise.fixed_list else None
    )
    return Power(
        smallest_detectable=known,
        entities_needed=needed,
        more_entities=more,
        list_size_needed=longer_list,
        likely_decision=likely,
    )


def _least_growth(decides: Callable[[float], bool], noise: Noise) -> float | None:
    low = _SPARE_SUPPORT / noise.support if noise.support < 1 else 1.0
    high = MOST_ENTITIES / noise.n_entities
    if high < low or not decides(high):
        return None
    while high > low * 1.001:
        middle = math.sqrt(low * high)
        low, high = (low, middle) if decides(middle) else (middle, high)
    return high


def _rounded_up(count: float) -> int:
    """To two significant figures, which is more than the advice can promise."""
    step: int = 10 ** max(len(str(int(count))) - 2, 0)
    return step * math.ceil(count / step)
