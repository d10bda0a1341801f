"""Counts how often any slice is flagged as worse when none is, and a slice that truly is.

python -m benchmarks.slices [--seed N] [--trials N]

The two scorers are exactly as good as each other in every slice, which is the hardest case.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing import get_context

import numpy as np

from benchmarks import worlds
from benchmarks.false_pass import population_with_gain
from benchmarks.scenarios import Scenario
from metrics_core import grade

MOST_CHANCE_FLAGS = 0.05
_RESAMPLES = 2000


@dataclass(frozen=True)
class Case:
    scenario: Scenario  # its size is that of one slice, and its `real_gain` what one slice loses
    n_slices: int


@dataclass(frozen=True)
class FlagRates:
    any_slice: float
    first_slice: float
    any_unadjusted: float  # with no allowance for the number of slices


_ORDINARY = partial(worlds.alike, rate=0.2)
_ERRATIC = partial(worlds.erratic, rate=0.1, separation=1.2)
_SPEND = partial(worlds.shrunken_spend, spread=1.0, error=8)
_WHALES = partial(worlds.missed_whales, spread=1.5, whales=0.002)

CASES = (
    Case(Scenario("Two large slices", _ORDINARY, 2000, "auc", 0.05), 2),
    Case(Scenario("Ordinary scorers", _ORDINARY, 500, "auc", 0.14), 20),
    Case(Scenario("40 positives each", _ORDINARY, 200, "auc", 0.24), 50),
    Case(Scenario("Erratic", _ERRATIC, 500, "auc", 0.35), 20),
    Case(Scenario("Ten targets per entity", partial(worlds.repeated, skew=0), 100, "auc", 0.2), 10),
    Case(Scenario("Lists of 50", _ORDINARY, 500, "lift@10pct", 1.6), 20),
    Case(Scenario("Overconfident", worlds.overconfident, 300, "log_loss", 0.3), 20),
    Case(Scenario("Heavy tail", _SPEND, 500, "mae", 2.5), 20),
    Case(Scenario("Heavy tail", _WHALES, 1000, "value_capture@10pct", 0.15), 10),
)


def flag_rates(case: Case, loss: float, n: int, seed: int, *, swapped: bool = False) -> FlagRates:
    """The candidate trails by `loss` in the first slice. `swapped` makes `old` the candidate."""
    scenario = case.scenario
    level, behind = (
        population_with_gain(scenario, gain, seed).sampler(scenario.n_entities)
        for gain in (0.0, loss if swapped else -loss)
    )
    candidate = "old" if swapped else "new"
    rng, counts = np.random.default_rng([seed, case.n_slices]), np.zeros(3)
    for trial in range(n):
        parts = [behind(rng), *(level(rng) for _ in range(case.n_slices - 1))]
        columns = ((part.y, part.new, part.old, part.n_targets) for part in parts)
        y, new, old, n_targets = map(np.concatenate, zip(*columns, strict=True))
        data = replace(parts[0], y=y, new=new, old=old, n_targets=n_targets)
        result = grade(
            y,
            {"new": new, "old": old},
            entities=data.entities,
            times=data.times,
            task=scenario.task,
            metrics=[],
            slices={"part": data.entities // scenario.n_entities},
            resamples=_RESAMPLES,
            seed=trial,
            threads=1,
        )
        slices = result.slices(candidate, metrics=[scenario.metric]).columns["part"].slices
        found = [each.differences[0] for each in slices]
        unadjusted = any(each.difference.is_worse() for each in found)
        counts += any(each.worse for each in found), found[0].worse, unadjusted
    return FlagRates(*map(float, counts / n))


def simulate(case: Case, n: int, seed: int) -> tuple[FlagRates, FlagRates]:
    """With no true difference, for whichever candidate fares worse. Then with a real loss."""
    level = [flag_rates(case, 0.0, n, seed, swapped=swapped) for swapped in (False, True)]
    real = flag_rates(case, case.scenario.real_gain, n // 4, seed)
    return max(level, key=lambda rates: (rates.any_slice, rates.any_unadjusted)), real


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--trials", type=int, default=300)
    options = parser.parse_args()

    print("| Case | Metric | Slices | Flagged by chance | (unadjusted) | Real loss | Flagged |")
    print("|---|---|--:|--:|--:|--:|--:|")
    misses = 0
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        results = pool.map(partial(simulate, n=options.trials, seed=options.seed), CASES)
        for case, (level, real) in zip(CASES, results, strict=True):
            scenario, missed = case.scenario, level.any_slice > MOST_CHANCE_FLAGS
            misses += missed
            print(
                f"| {scenario.name} | `{scenario.metric}` "
                f"| {case.n_slices} of {scenario.n_entities:,} "
                f"| **{level.any_slice:.1%}**{' MISSED' * missed} | {level.any_unadjusted:.0%} "
                f"| {scenario.real_gain} | {real.first_slice:.0%} |",
                flush=True,
            )
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
