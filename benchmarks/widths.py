"""Intervals from resampling groups, beside those from resampling entities, for every metric.

python -m benchmarks.widths [--seeds N] [--entities N] [--only REGEX]

Each seed draws a new test set. A ratio is of mean widths, the groups' over the entities'.
"""

import argparse
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import Any

import numpy as np
from numpy.random import Generator
from threadpoolctl import threadpool_limits

from metrics_core import Grading, grade
from metrics_core.arrays import Floats
from metrics_core.banding import BandingPolicy
from metrics_core.money import ValueModel
from metrics_core.registry import METRICS, THEIR_LIST
from metrics_core.resampling import MOST_ENTITIES_ONE_BY_ONE

MOST_OFF = 0.05
Given = dict[str, Any]  # to `grade`


def _chances(rng: Generator, risk: Floats, apart: float = 0.7) -> dict[str, Floats]:
    common = risk + (1 - apart**2) ** 0.5 * rng.normal(size=len(risk))
    logits = {arm: common + apart * rng.normal(size=len(risk)) - 2 for arm in ("new", "old")}
    return {arm: 1 / (1 + np.exp(-logit)) for arm, logit in logits.items()}


def binary(rng: Generator, n: int, *, positives: int = 0, apart: float = 0.7) -> Given:
    risk = rng.normal(size=n)
    y = np.argsort(np.argsort(-risk - rng.normal(size=n))) < (positives or n // 7)
    return {"y": y, "arms": _chances(rng, risk, apart), "value_model": ValueModel(40, 2)}


def coarse(rng: Generator, n: int) -> Given:
    given = binary(rng, n)
    new, old = given["arms"].values()
    return given | {"arms": {"new": new.round(1), "old": 1.0 * (old > 0.4)}}


def short_list(rng: Generator, n: int) -> Given:
    return binary(rng, n) | {"policy": BandingPolicy(list_size=20, alert_budget=5)}


def low_coverage(rng: Generator, n: int) -> Given:
    given = binary(rng, n)
    given["arms"]["old"][rng.random(n) > 400 / n] = np.nan
    return given | {"min_coverage": 0}


def several_targets(rng: Generator, n: int) -> Given:
    """An entity's risk, and each arm's error about it, persist."""
    sizes = np.minimum(rng.geometric(0.5, n), 6)
    entities, given = np.repeat(np.arange(n), sizes), binary(rng, n)
    blur = rng.uniform(0.9, 1, len(entities))
    return given | {
        "y": given["y"][entities] ^ (rng.random(len(entities)) < 0.02),
        "arms": {arm: scores[entities] * blur for arm, scores in given["arms"].items()},
        "entities": entities,
        "times": np.arange(len(entities)) - (np.cumsum(sizes) - sizes)[entities],
    }


def weighted(rng: Generator, n: int) -> Given:
    values = ValueModel(rng.lognormal(3, 1.5, n), 2)
    return binary(rng, n) | {"weights": rng.lognormal(0, 1.5, n), "value_model": values}


def sampled(rng: Generator, n: int, *, weight: int, apart: float = 2) -> Given:
    """Every positive is kept, and one negative in so many."""
    y = rng.random(n) < 0.2
    arms = _chances(rng, 2.5 * (apart * y + rng.normal(size=n)) - 6)
    weights = np.where(y, 1, weight)
    return {"y": y, "arms": arms, "weights": weights, "value_model": ValueModel(400, 2)}


def sampled_short_list(rng: Generator, n: int) -> Given:
    policy = BandingPolicy(list_size=3000, alert_budget=300)
    return sampled(rng, n, weight=500, apart=1.5) | {"policy": policy}


def giants(rng: Generator, n: int) -> Given:
    """Forty entities have 300 targets each, all alike."""
    given = sampled(rng, n, weight=1)
    rows = np.concatenate([np.arange(n), np.repeat(np.arange(40), 299)])
    arms = {arm: scores[rows] for arm, scores in given["arms"].items()}
    targets = {"y": given["y"][rows], "entities": rows, "times": np.arange(len(rows))}
    return given | targets | {"arms": arms, "weights": None}


def classes(rng: Generator, n: int) -> Given:
    y = rng.choice(3, n, p=[0.6, 0.399, 0.001])
    by_class = [_chances(rng, 2.0 * (y == each)) for each in range(3)]
    arms = {arm: dict(enumerate(each[arm] for each in by_class)) for arm in ("new", "old")}
    return {"y": y, "arms": arms, "task": "multiclass"}


def spend(rng: Generator, n: int, *, apart: float = 0.7, whales: int = 0) -> Given:
    risk = rng.normal(size=n)
    y = (risk + rng.normal(size=n) > 1) * rng.lognormal(3 + risk / 2, 1.5)
    y[:whales] = y.sum() / 20
    arms = {arm: 300 * chance for arm, chance in _chances(rng, risk, apart).items()}
    return {"y": y, "arms": arms, "task": "regression"}


CASES: dict[str, Callable[[Generator, int], Given]] = {
    "Ordinary scorers": binary,
    "Near twins, correlated 0.999": partial(binary, apart=0.045),
    "Nearer twins, 0.99999": partial(binary, apart=0.0045),
    "50 positives": partial(binary, positives=50),
    "300 positives, near twins": partial(binary, positives=300, apart=0.045),
    "Eleven levels against yes or no": coarse,
    "Lists of 20 and of 5": short_list,
    "A rival that covers 400 entities": low_coverage,
    "Up to six targets an entity": several_targets,
    "Log-normal weights and values": weighted,
    "A negative stands for 50": partial(sampled, weight=50),
    "A negative stands for 500": partial(sampled, weight=500),
    "The same, with strong scorers": partial(sampled, weight=500, apart=3),
    "The same, with lists of 3,000 and of 300": sampled_short_list,
    "Forty entities of 300 targets": giants,
    "Three classes, one of 0.1%": classes,
    "Heavy-tailed spend": spend,
    "Heavy-tailed spend, near twins": partial(spend, apart=0.045),
    "Five accounts hold a fifth": partial(spend, whales=5),
}


def intervals(result: Grading) -> Iterator[tuple[str, Any]]:
    """By name. Each point of a figure is named for the figure, and so they are averaged."""
    of_class = result.classes[-1] if result.classes else None
    for metric in result.measurer.metrics:
        within = of_class if metric.is_decision else None
        yield metric.name, result.metric("new", metric.name, of_class=within)
        difference = result.difference("new", "old", metric.name, of_class=within)
        yield f"{metric.name} difference", difference
        yield f"{metric.name} with ties shared", difference.ties_shared
    if result.measurer.targets.task == "binary":
        yield f"{THEIR_LIST} difference", result.difference("new", "old", THEIR_LIST)
    figures = result.figures("new", of_class=of_class)
    for name, curves in {"gains": figures.gains, "profit": figures.profit}.items():
        if curves:
            yield from ((name, each.estimate) for each in curves.arms["new"])
            yield from ((f"{name} difference", each.estimate) for each in curves.differences["old"])
    yield from (("deciles", each.rate) for each in figures.deciles["new"])
    if calibration := figures.calibration.get("new"):
        yield from (("calibration", each.observed) for each in calibration.bins)
    swaps = figures.swaps["old"]
    yield from (("swap sets", each.rate) for each in (swaps.staying, swaps.entering, swaps.leaving))


def ratios(case: str, *, seeds: int, n_entities: int) -> dict[str, float]:
    widths: dict[str, Floats] = defaultdict(lambda: np.zeros(2))
    for seed in range(seeds):
        given = CASES[case](np.random.default_rng(seed), n_entities)
        task = given.get("task", "binary")
        names = [name for name, metric in METRICS.items() if task in metric.tasks]
        names = [name for name in names if "times" in given or name != "auc_within_time"]
        for side, by_entity in enumerate((False, True)):
            result = grade(**given, metrics=names, seed=seed, threads=1, by_entity=by_entity)
            for name, interval in intervals(result):
                if interval and interval.lower is not None:
                    widths[name][side] += interval.upper - interval.lower
    return {name: groups / entities for name, (groups, entities) in widths.items() if entities}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--entities", type=int, default=MOST_ENTITIES_ONE_BY_ONE + 1)
    parser.add_argument("--only", default="", help="run the cases whose name matches this")
    options = parser.parse_args()
    chosen = [case for case in CASES if re.search(options.only, case)]
    measure = partial(ratios, seeds=options.seeds, n_entities=options.entities)

    print("| Case | Intervals | Median | Narrowest | Widest |\n|---|--:|--:|---|---|")
    missed = False
    with ProcessPoolExecutor(None, get_context("spawn"), threadpool_limits, (1,)) as pool:
        for case, found in zip(chosen, pool.map(measure, chosen), strict=True):
            ordered = sorted(found, key=found.__getitem__)
            ends = (f"{found[name]:.3f}, {name}" for name in (ordered[0], ordered[-1]))
            off = [name for name in ordered if abs(found[name] - 1) > MOST_OFF]
            missed |= bool(off)
            median = np.median([*found.values()])
            note = f" MISSED: {', '.join(off)}" * bool(off)
            print(
                f"| {case} | {len(found)} | {median:.3f} | {' | '.join(ends)} |{note}", flush=True
            )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
