"""Counts how often any of several candidates passes, when each is exactly as good as the rival.

python -m benchmarks.best_of_many [--seed N] [--trials N]
"""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context

import numpy as np

from benchmarks.false_pass import MOST_FALSE_PASSES
from metrics_core import grade
from metrics_core.leaderboard import allowance, is_behind
from metrics_core.registry import find_metric

ENTITIES = 1000
MOST_POWER_LOST = 0.03


@dataclass(frozen=True)
class Field:
    """Every scorer has as much noise as the others, so that all are equal by symmetry."""

    size: int
    metric: str = "auc"
    shared: float = 0.0  # the share of a candidate's noise that all the candidates have
    gain: float = 0.0  # by how much less noise each has than the rival


FIELDS = (
    *(Field(size) for size in (2, 12, 50)),
    *(
        Field(12, metric)
        for metric in ("average_precision", "precision@list", "brier", "mae", "r2")
    ),
    Field(12, shared=0.9),
    Field(12, shared=0.999),
    Field(12, shared=0.999, gain=0.3),
    Field(12, gain=0.3),
)


def trial(field: Field, rng: np.random.Generator) -> tuple[bool, bool, bool, bool]:
    """Whether any passes, any would alone, the first would alone, and the first is behind."""
    task = find_metric(field.metric).tasks[0]
    signal, common, rival, luck = rng.normal(size=(4, ENTITIES))
    own = rng.normal(size=(field.size, ENTITIES))
    noise = (1 - field.gain) * (field.shared**0.5 * common + (1 - field.shared) ** 0.5 * own)
    scores = signal + np.vstack([noise, rival])
    if task == "binary":
        y, scores = signal + luck > 1.2, 1 / (1 + np.exp(1.5 - scores))
    else:
        y, scores = np.exp(signal + luck / 2), np.exp((scores + signal) / 2)
    names = list(map(str, range(field.size)))
    arms = dict(zip([*names, "rival"], scores, strict=True))
    seed = int(rng.integers(2**53))
    graded = grade(y, arms, task=task, metrics=[field.metric], seed=seed, threads=1)
    alone = [graded.difference(name, "rival", field.metric) for name in names]
    factor = allowance(graded, names, "rival", field.metric)
    sign = 1 if alone[0].higher_is_better else -1
    best = names[int(np.argmax([sign * (each.value or 0) for each in alone]))]
    return (
        any(each.stretched(factor).beats() for each in alone),
        any(each.beats() for each in alone),
        alone[0].beats(),
        best != names[0] and is_behind(graded, names, names[0], best, field.metric),
    )


def rates(field: Field, trials: int, seed: int) -> list[float]:
    rng = np.random.default_rng([seed, FIELDS.index(field)])
    return list(map(float, np.mean([trial(field, rng) for _ in range(trials)], axis=0)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--trials", type=int, default=2000)
    options = parser.parse_args()
    print(
        "| Candidates | Metric | Any passes | With no allowance | One alone | Told from the best |"
    )
    print("|---|---|--:|--:|--:|--:|")
    misses = 0
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        found = pool.map(partial(rates, trials=options.trials, seed=options.seed), FIELDS)
        for field, (joint, plain, single, behind) in zip(FIELDS, found, strict=True):
            missed = joint < single - MOST_POWER_LOST if field.gain else joint > MOST_FALSE_PASSES
            missed |= behind > MOST_FALSE_PASSES
            misses += missed
            kind = "better" if field.gain else "equal"
            alike = f", {field.shared:.1%} alike" if field.shared else ""
            print(
                f"| {field.size} {kind}{alike} | `{field.metric}` | **{joint:.1%}**"
                f"{' MISSED' * missed} | {plain:.1%} | {single:.1%} | {behind:.1%} |",
                flush=True,
            )
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
