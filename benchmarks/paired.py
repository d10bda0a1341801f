"""The paired methods: the cases that each needs, its speed, and the bootstrap's false passes.

Power is summed over every outcome, not simulated.
"""

import sys
import time
from bisect import bisect_left
from fractions import Fraction
from functools import cache

import numpy as np
from scipy.stats import binom

from metrics_core.paired import EXACT_UNCONDITIONAL, RATE_METHODS, PairedInterval, bootstrap
from metrics_core.paired.rules import PairedRule
from metrics_core.paired.samples import Rates

SCENARIOS = {
    "Within 5 points, with 5% gains and 5% losses": (
        PairedRule("non_inferiority", 0.05),
        0.05,
        0.05,
    ),
    "Superiority, with 10% gains and 5% losses": (PairedRule("superiority"), 0.10, 0.05),
}
SECONDS_ALLOWED = {2_000: 0.5, 10_000: 3.0}
SIMULATIONS = 1000


def power(rule: PairedRule, method: str, size: int, gain: float, loss: float) -> float:
    """Walks along the least count of gains that passes, which rises with the losses."""

    @cache
    def passes(gains: int, losses: int) -> bool:
        sample = Rates(paired=size, gains=gains, losses=losses, method=method)
        return rule.decide(sample).outcome == "PASS"

    total, least = 0.0, 0
    fewest, most = (int(each) for each in binom.interval(1 - 1e-4, size, loss))
    for losses in range(fewest, most + 1):
        while least + losses <= size and not passes(least, losses):
            least += 1
        total += binom.pmf(losses, size, loss) * binom.sf(
            least - 1, size - losses, gain / (1 - loss)
        )
    return total


def cases_needed(rule: PairedRule, method: str, gain: float, loss: float) -> int:
    """Power is saw-toothed in the size, so this is one of the sizes at which it crosses 80%."""
    return bisect_left(range(1280), 0.8, lo=256, key=lambda n: power(rule, method, n, gain, loss))


def slowest_interval(size: int) -> float:
    def seconds(gains: float, losses: float) -> float:
        counts = {"gains": int(gains * size), "losses": int(losses * size)}
        began = time.perf_counter()
        assert Rates(paired=size, **counts, method=EXACT_UNCONDITIONAL).interval.lower
        return time.perf_counter() - began

    return max(seconds(g, j) for g in (0, 0.013, 0.07, 0.45) for j in (0, 0.011, 0.06, 0.4))


def false_passes(kind: str, n_groups: int) -> float:
    """How often the lower bound is above the truth, in groups of 1 to 9 that move as one."""
    random, wrong = np.random.default_rng(n_groups), 0
    for _ in range(SIMULATIONS):
        groups = np.repeat(np.arange(n_groups), random.integers(1, 10, n_groups))
        truth, found = 0.0, PairedInterval()
        if kind == "A rate that loses 5 points":
            truth, values = -0.05, -1.0 * (random.random(n_groups) < 0.05)[groups]
            found = bootstrap.mean_difference(values, groups, span=1)
        elif kind == "A rate with 20% gains and 20% losses":
            values = random.choice([-1.0, 0, 1], n_groups, p=[0.2, 0.6, 0.2])[groups]
            found = bootstrap.mean_difference(values, groups, span=1)
        elif kind == "A score with rare, large losses":
            values = (1 - random.lognormal(-0.5, 1, n_groups))[groups]
            found = bootstrap.mean_difference(values, groups, span=float(np.ptp(values)))
        else:
            values = random.normal(size=n_groups)[groups] + 0.1 * random.normal(size=len(groups))
            found = bootstrap.clustered_quantile(values, groups, Fraction(1, 2))
        wrong += found.lower > truth
    return wrong / SIMULATIONS


def main() -> int:
    missed = False
    print("| Cases for 80% power | Default | Conditional | Unconditional | Of the default |")
    print("|---|--:|--:|--:|--:|")
    for name, (rule, gain, loss) in SCENARIOS.items():
        sizes = [cases_needed(rule, method, gain, loss) for method in RATE_METHODS]
        print(f"| {name} | {' | '.join(map(str, sizes))} | {sizes[2] / sizes[0]:.0%} |")
        missed |= sizes[2] > 0.55 * sizes[0]

    print("\n| Unconditional interval, slowest of 16 | Time | Target |\n|---|--:|--:|")
    for size, allowed in SECONDS_ALLOWED.items():
        seconds = slowest_interval(size)
        print(f"| {size:,} cases | {seconds:.2f} s | {allowed:g} s |")
        missed |= seconds > allowed

    print("\n| Clustered cases: bound above the truth | 30 groups | 200 groups |\n|---|--:|--:|")
    for kind in (
        "A rate that loses 5 points",
        "A rate with 20% gains and 20% losses",
        "A score with rare, large losses",
        "A median",
    ):
        print(f"| {kind} | {' | '.join(f'{false_passes(kind, n):.1%}' for n in (30, 200))} |")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
