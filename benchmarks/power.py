"""Checks the power advice by following it.

python -m benchmarks.power [--seed N] [--trials N]

Each pilot is a test set that leaves the rule undecided, and whose difference is close to the true
one, since the advice is for a difference that holds. A fresh test set of the advised size should be
decided about 80% of the time. A true difference as large as the smallest detectable one should pass
at least as often: it takes a better scorer than the pilot's, whose errors are often less noisy.
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing import get_context

import numpy as np

from benchmarks import worlds
from benchmarks.false_pass import compare, pass_rates, population_with_gain
from benchmarks.scenarios import Scenario
from metrics_core.blocks import Power
from metrics_core.power import power_of

ABOUT_RIGHT = (0.7, 0.92)
_CLOSE = 0.1  # of the true difference's distance from the bar
_PILOTS = 15
_RESAMPLES = 640

_ORDINARY = partial(worlds.alike, rate=0.2)
_SPEND = partial(worlds.shrunken_spend, spread=1.0, error=8)
_RANKED = partial(worlds.ranked_spend, spread=1.0)

CASES = (
    Scenario("Ordinary scorers", _ORDINARY, 1000, "auc", 0.02),
    Scenario("Ordinary scorers, truly worse", _ORDINARY, 1000, "auc", -0.02),
    Scenario("40 positives", _ORDINARY, 200, "auc", 0.05),
    Scenario("Erratic", partial(worlds.erratic, rate=0.1, separation=1.2), 1000, "auc", 0.05),
    Scenario("Ten targets per entity", partial(worlds.repeated, skew=0), 100, "auc", 0.04),
    Scenario("No worse", _ORDINARY, 1000, "auc", 0.02, tolerance=0.02),
    Scenario("Equivalent", _ORDINARY, 1000, "auc", 0.03, tolerance=0.03, equivalence_at=-1),
    Scenario("List of 100", _ORDINARY, 1000, "capture@10pct", 0.04),
    Scenario("Fixed list of 50", _ORDINARY, 1000, "precision@list", 0.1, list_size=50),
    Scenario("Overconfident", worlds.overconfident, 500, "brier", 0.015),
    Scenario("Light tails", worlds.bell_curve, 300, "r2", 0.06),
    Scenario("Heavy tail", _SPEND, 500, "mae", 1.0),
    Scenario("Ranked spend", _RANKED, 2000, "value_capture@10pct", 0.08),
)


@dataclass(frozen=True)
class Followed:
    entities_needed: int  # the median over the pilots
    decided: float
    detectable: float
    detected: float | None  # None for an equivalence, which has two bars


def pilots(case: Scenario, seed: int) -> list[Power]:
    truth = case.gain(case.real_gain)
    draw = population_with_gain(case, truth, seed).sampler(case.n_entities)
    rng, found = np.random.default_rng(seed), list[Power]()
    while len(found) < _PILOTS:
        difference = compare(case, draw(rng), case.list_size, _RESAMPLES, int(rng.integers(2**53)))
        power = power_of(difference, case.tolerance, case.kind)
        gain = (difference.value or 0.0) * (1 if difference.higher_is_better else -1)
        is_close = abs(gain - truth) < _CLOSE * abs(case.real_gain)
        if is_close and power.entities_needed and power.detectable:
            found.append(power)
    return found


def follow_advice(case: Scenario, n: int, seed: int) -> Followed:
    advice = pilots(case, seed)
    population = population_with_gain(case, case.gain(case.real_gain), seed)
    rng, decided = np.random.default_rng([seed, 1]), 0
    for trial in range(n):
        power = advice[trial % len(advice)]
        assert power.entities_needed
        fresh = population.sampler(power.entities_needed)(rng)
        difference = compare(case, fresh, power.list_size_needed, _RESAMPLES, trial)
        decided += difference.decide(case.tolerance, case.kind).outcome == power.likely_decision
    detectable = float(np.median([power.detectable or 0.0 for power in advice]))
    at_detectable = replace(case, real_gain=detectable)
    return Followed(
        entities_needed=int(np.median([power.entities_needed or 0 for power in advice])),
        decided=decided / n,
        detectable=detectable,
        detected=None
        if case.equivalence_at
        else pass_rates(at_detectable, detectable, n, seed).guarded,
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--trials", type=int, default=600)
    options = parser.parse_args()

    def shown(rate: float | None, most: float) -> str:
        if rate is None:
            return ""
        return f"**{rate:.0%}**{'' if ABOUT_RIGHT[0] <= rate <= most else ' MISSED'}"

    print("| Case | Metric | Entities | Advised | Then decided | Detectable | Then passed |")
    print("|---|---|--:|--:|--:|--:|--:|")
    misses = 0
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        results = pool.map(partial(follow_advice, n=options.trials, seed=options.seed), CASES)
        for case, result in zip(CASES, results, strict=True):
            row = (
                f"| {case.name} | `{case.metric}` | {case.n_entities:,} "
                f"| {result.entities_needed:,} | {shown(result.decided, ABOUT_RIGHT[1])} "
                f"| {result.detectable:.2g} | {shown(result.detected, 1)} |"
            )
            misses += "MISSED" in row
            print(row, flush=True)
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
