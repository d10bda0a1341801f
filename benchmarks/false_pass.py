"""Counts how often `grade()` passes a model that is not better, and one that is.

python -m benchmarks.false_pass [--seed N] [--trials N] [--power-trials N] [--only REGEX]
"""

import argparse
import re
import sys
import zlib
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing import get_context

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.scenarios import SCENARIOS, Scenario
from benchmarks.worlds import Population
from metrics_core import grade
from metrics_core.banding import BandingPolicy
from metrics_core.decisions import decide
from metrics_core.money import ValueModel
from metrics_core.registry import NET_VALUE, THEIR_LIST
from metrics_core.results import Difference

MOST_FALSE_PASSES = 0.035
MONEY = ValueModel(value_per_positive=40, cost_per_contact=2)


def compare(
    scenario: Scenario, data: Population, list_size: int | None, resamples: int, seed: int
) -> Difference:
    money = MONEY if data.values is None else replace(MONEY, value_per_positive=data.values)
    result = grade(
        data.y,
        {"new": data.new, "old": data.old},
        entities=data.entities,
        times=data.times,
        weights=data.weights,
        task=scenario.task,
        metrics=[] if scenario.metric == THEIR_LIST else [scenario.metric],
        policy=BandingPolicy(list_size=list_size),
        value_model=money if scenario.metric == NET_VALUE else None,
        doubts={"old": "doubted"} if scenario.doubts and scenario.doubts(data) else None,
        resamples=resamples,
        seed=seed,
        threads=1,
    )
    return result.difference("new", "old", scenario.metric)


def true_gain(scenario: Scenario, population: Population) -> float:
    """How much better `new` is on the whole population, with no help from the order of ids."""
    list_size = None  # a list too long for the test set stands for an ordinary one
    if scenario.list_size and scenario.list_size < scenario.n_entities:
        list_size = scenario.list_size * len(population.n_targets) // scenario.n_entities
    difference = compare(scenario, population, list_size, resamples=1, seed=0)
    gain = (difference.ties_shared or difference).value
    assert gain is not None
    if scenario.metric == NET_VALUE:  # a total, so it is scaled to the test set's list
        gain *= scenario.n_entities / len(population.n_targets)
    return gain if difference.higher_is_better else -gain


def population_with_gain(scenario: Scenario, gain: float, seed: int) -> Population:
    """Finds by bisection the skill at which `new` is better by `gain`."""
    low, high = 0.0, 1.0
    for _ in range(18):
        skill = (low + high) / 2
        population = scenario.world(np.random.default_rng(seed), skill)
        found = true_gain(scenario, population)
        low, high = (skill, high) if found < gain else (low, skill)
    # One large amount crossing a cut makes the gain jump. Only the boundary must be hit closely.
    slack = 0.02 if gain == scenario.gain(0.0) else 0.1
    if abs(found - gain) > slack * abs(scenario.real_gain):
        raise ValueError(f"{scenario.name}: no skill gives a gain of {gain}, only {found}.")
    return population


def trials(scenario: Scenario, past_boundary: float, n: int, seed: int) -> Iterator[Difference]:
    tuned = scenario.power_on if past_boundary and scenario.power_on else scenario
    population = population_with_gain(tuned, tuned.gain(past_boundary), seed)
    draw_test_set = population.sampler(scenario.n_entities)
    rng = np.random.default_rng([seed, zlib.crc32(scenario.name.encode()), scenario.n_entities])
    for _ in range(n):
        data = draw_test_set(rng)
        if scenario.mishap:
            data = scenario.mishap(data)
        yield compare(scenario, data, scenario.list_size, 2000, int(rng.integers(2**53)))


@dataclass(frozen=True)
class PassRates:
    guarded: float
    plain: float  # a percentile interval, judged with no guard at all


def pass_rates(scenario: Scenario, past_boundary: float, n: int, seed: int) -> PassRates:
    guarded = plain = 0
    for difference in trials(scenario, past_boundary, n, seed):
        guarded += difference.decide(scenario.tolerance, scenario.kind).outcome == "PASS"
        if difference.unguarded:
            decision = decide(
                difference.unguarded.lower,
                difference.unguarded.upper,
                margin=scenario.tolerance,
                kind=scenario.kind,
                higher_is_better=difference.higher_is_better,
            )
            plain += decision.outcome == "PASS"
    return PassRates(guarded / n, plain / n)


def simulate(scenario: Scenario, n: int, n_power: int, seed: int) -> tuple[PassRates, PassRates]:
    """The pass rates on the rule's very boundary, then with a real gain."""
    null = pass_rates(scenario, 0.0, n, seed)
    return null, pass_rates(scenario, scenario.real_gain, n_power, seed)


def table_row(scenario: Scenario, null: PassRates, real: PassRates) -> str:
    within = f" within {scenario.tolerance}" if scenario.tolerance else ""
    if scenario.equivalence_at:
        within = f" equivalent, at {scenario.equivalence_at * scenario.tolerance:+}"
    missed = " MISSED" * (null.guarded > MOST_FALSE_PASSES)
    of = f" in `{scenario.power_on.metric}`" if scenario.power_on else ""
    return (
        f"| {scenario.name} | {scenario.n_entities:,} | `{scenario.metric}`{within} "
        f"| **{null.guarded:.2%}**{missed} | {null.plain:.1%} "
        f"| {scenario.real_gain}{of} | **{real.guarded:.0%}** | {real.plain:.0%} |"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--power-trials", type=int, help="as many as --trials, unless given")
    parser.add_argument("--only", default="", help="run those whose name or metric matches this")
    options = parser.parse_args()
    chosen = [
        scenario
        for scenario in SCENARIOS
        if re.search(options.only, f"{scenario.name} {scenario.metric}")
    ]

    print("| Scenario | Entities | Rule | False PASS | (plain) | Gain | Power | (plain) |")
    print("|---|--:|---|--:|--:|--:|--:|--:|")
    misses = 0
    with ProcessPoolExecutor(None, get_context("spawn"), threadpool_limits, (1,)) as pool:
        n, n_power = options.trials, options.power_trials or options.trials
        results = pool.map(partial(simulate, n=n, n_power=n_power, seed=options.seed), chosen)
        for scenario, (null, real) in zip(chosen, results, strict=True):
            misses += null.guarded > MOST_FALSE_PASSES
            print(table_row(scenario, null, real), flush=True)
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
