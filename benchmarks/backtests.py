"""Counts how often a backtest's pooled interval misses the truth, and times a large backtest.

python -m benchmarks.backtests [--trials N] [--entities N]
"""

import argparse
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from metrics_core import grade
from metrics_core.arrays import Floats
from metrics_core.periods import PeriodQuestion, contributions, pooled_difference
from metrics_core.registry import Task

POPULATION = 300_000
RESAMPLES = 500
MOST_MISSES = 0.04  # 2.5%, and room for the noise of 400 trials


@dataclass(frozen=True)
class Scenario:
    metric: str
    entities: int
    periods: int
    persistence: float  # the share of an entity's luck that stays with it from period to period
    presence: float = 1.0  # the chance that an entity has a target in a period
    task: Task = "binary"


SCENARIOS = (
    Scenario("auc", 400, 6, persistence=0.0),
    Scenario("auc", 400, 6, persistence=0.95),
    Scenario("auc", 600, 12, persistence=0.6, presence=0.6),
    Scenario("precision@list", 400, 6, persistence=0.0),
    Scenario("precision@list", 400, 6, persistence=0.95),
    Scenario("brier", 400, 6, persistence=0.6),
    Scenario("r2", 400, 6, persistence=0.6, task="regression"),
)


def world(random: np.random.Generator, scenario: Scenario, size: int) -> list[Floats]:
    """Outcomes, new scores and old ones, by period and entity. The base rate drifts."""

    def luck() -> Floats:
        kept, fresh = random.normal(size=size), random.normal(size=(scenario.periods, size))
        return scenario.persistence**0.5 * kept + (1 - scenario.persistence) ** 0.5 * fresh

    drift, signal = np.linspace(-1.3, -0.7, scenario.periods)[:, np.newaxis], luck()
    outcome, new, old = (drift + signal + noise * luck() for noise in (1.0, 0.5, 0.9))
    if scenario.task == "regression":
        return [np.exp(each / 2) for each in (outcome, new, old)]
    return [(outcome > 0).astype(np.float64), *(1 / (1 + np.exp(-each)) for each in (new, old))]


def pooled(
    scenario: Scenario, random: np.random.Generator, size: int, resamples: int, *, linked: bool
) -> tuple[float, float, float]:
    """Unless the periods are `linked`, each resamples its entities as if they were new ones."""
    parts, seed = [], int(random.integers(2**40))
    for period, (y, new, old) in enumerate(zip(*world(random, scenario, size), strict=True)):
        present = np.flatnonzero(random.random(size) < scenario.presence)
        grading = grade(
            y[present],
            {"new": new[present], "old": old[present]},
            task=scenario.task,
            metrics=[scenario.metric],
            resamples=resamples,
            seed=seed if linked else seed + period,
            declared_direction=["old"],
        )
        question = PeriodQuestion("new", "old", scenario.metric)
        parts += contributions(grading, [question], entities=present, n_entities=size)
    result = pooled_difference(parts, scenario.metric)
    assert result.value is not None
    assert result.lower is not None
    assert result.upper is not None
    return result.value, result.lower, result.upper


def miss_rates(scenario: Scenario, trials: int, *, linked: bool) -> tuple[float, float]:
    """How often the interval is wholly above the truth, and wholly below it."""
    random = np.random.default_rng(0)
    truth, *_ = pooled(scenario, random, POPULATION, 2, linked=True)
    found = np.array(
        [
            pooled(scenario, random, scenario.entities, RESAMPLES, linked=linked)
            for _ in range(trials)
        ]
    )
    return float(np.mean(found[:, 1] > truth)), float(np.mean(found[:, 2] < truth))


def time_the_command(entities: int, periods: int) -> None:
    scenario = Scenario("auc", entities, periods, persistence=0.6)
    keys = pl.DataFrame(
        {
            "customer_id": np.tile(np.arange(entities), periods),
            "as_of": np.repeat([f"2025-{n + 1:02}-01T00:00:00Z" for n in range(periods)], entities),
        }
    )
    with TemporaryDirectory() as folder:
        columns = world(np.random.default_rng(0), scenario, entities)
        for name, values in zip(("labels", "new", "old"), columns, strict=True):
            column = pl.Series("outcome" if name == "labels" else "score", values.ravel())
            keys.with_columns(column).write_parquet(Path(folder, f"{name}.parquet"))
        environment = os.environ | {"TESSERA_DATA_DIR": f"{folder}/data", "TESSERA_URL": ""}
        files = ["--labels", "labels.parquet", "--model", "new.parquet", "--against", "old.parquet"]
        for command in ("bakeoff", "backtest"):
            started = time.perf_counter()
            subprocess.run(
                [Path(sys.executable).with_name("tessera"), command, *files],
                cwd=folder,
                env=environment,
                check=True,
                capture_output=True,
            )
            seconds = time.perf_counter() - started
            print(f"tessera {command}, {entities:,} entities × {periods} periods: {seconds:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("--entities", type=int, default=100_000)
    arguments = parser.parse_args()
    print(
        "| Metric | Entities | Periods | Persistence | Too high | Too low | Worse side, unlinked |"
    )
    print("|---|---|---|---|---|---|---|")
    worst = 0.0
    for each in SCENARIOS if arguments.trials else ():
        high, low = miss_rates(each, arguments.trials, linked=True)
        unlinked = max(miss_rates(each, arguments.trials, linked=False))
        worst = max(worst, high, low)
        print(
            f"| {each.metric} | {each.entities} | {each.periods} | {each.persistence:g} "
            f"| {high:.1%} | {low:.1%} | {unlinked:.1%} |",
            flush=True,
        )
    time_the_command(arguments.entities, 12)
    sys.exit(worst > MOST_MISSES)


if __name__ == "__main__":
    main()
