"""Times `grade()` beside its peers, and fails when a target is missed.

python -m benchmarks.speed
"""

import os
import platform
import resource
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from multiprocessing import get_context
from typing import Any

import numpy as np

from metrics_core import grade
from metrics_core.arrays import Flags, Floats
from metrics_core.registry import Task, find_metric, standard_metrics

RESAMPLES = 1024
AUC_AND_LISTS = ("auc", *(n for n in standard_metrics("binary") if find_metric(n).is_decision))
GIB = 2**30

Run = Callable[[], object]


def binary_data(rows: int, n_arms: int) -> tuple[Flags, dict[str, Floats]]:
    """30% positives, and arms with distinct scores and an AUC near 0.76."""
    rng = np.random.default_rng(0)
    y = rng.random(rows) < 0.3
    logits = (y + rng.normal(size=rows) for _ in range(n_arms))
    return y, {f"arm{number}": 1 / (1 + np.exp(-logit)) for number, logit in enumerate(logits)}


def tessera(
    y: Any, arms: Mapping[str, Any], metrics: tuple[str, ...], task: Task = "binary", **options: Any
) -> list[object]:
    """Grades from raw arrays, then reads every estimate and judges every pair."""
    result = grade(y, arms, task=task, metrics=metrics, resamples=RESAMPLES, **options)
    read: list[object] = []
    for name in metrics:
        by_class = result.classes if find_metric(name).is_decision else ()
        for of_class in by_class or [None]:
            read += [result.metric(arm, name, of_class=of_class) for arm in arms]
            read += [
                result.difference(a, b, name, of_class=of_class).beats()
                for a, b in combinations(arms, 2)
            ]
    return read


def numpy_loop(y: Flags, scores: Floats) -> Floats:
    """Sorts once; then for each resample, `bincount` weights and a `cumsum`. Ignores ties."""
    rng = np.random.default_rng(0)
    positive = y[np.argsort(scores)].astype(np.int64)
    aucs = np.empty(RESAMPLES)
    for resample in range(RESAMPLES):
        weights = np.bincount(rng.integers(0, len(y), len(y)), minlength=len(y))
        positives = weights * positive
        negatives_below = np.cumsum(weights - positives)
        negatives = negatives_below[-1]
        aucs[resample] = positives @ negatives_below / (negatives * (len(y) - negatives))
    return np.percentile(aucs, [2.5, 97.5])


def rapidstats_interval(y: Flags, scores: Floats) -> object:
    # Imported here, so that the process whose memory is measured never loads it.
    from rapidstats import Bootstrap  # type: ignore[attr-defined]

    bootstrap = Bootstrap(
        iterations=RESAMPLES, method="percentile", sampling_method="poisson", chunksize=16, seed=0
    )
    return bootstrap.roc_auc(y, scores)


def best_times(runs: Mapping[str, Run], rounds: int) -> dict[str, float]:
    """Each run's best time. They take turns, so that a busy spell falls on all alike."""
    best = dict.fromkeys(runs, float("inf"))
    for _ in range(rounds):
        for name, run in runs.items():
            start = time.perf_counter()
            run()
            best[name] = min(best[name], time.perf_counter() - start)
    return best


@dataclass(frozen=True)
class Race:
    case: str
    seconds: float
    peer: str
    peer_seconds: float
    target: float

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


def races(rows: int, *, rounds: int, with_rapidstats: bool) -> list[Race]:
    y, arms = binary_data(rows, 6)
    scores = arms["arm0"]
    runs: dict[str, Run] = {
        "one": partial(tessera, y, {"arm0": scores}, ("auc",)),
        "six": partial(tessera, y, arms, AUC_AND_LISTS),
        "numpy": partial(numpy_loop, y, scores),
    }
    if with_rapidstats:
        runs["rapidstats"] = partial(rapidstats_interval, y, scores)
    best = best_times(runs, rounds)
    one, six = f"One AUC, {rows:,} rows", f"Six arms, ten metrics, all pairs, {rows:,} rows"
    found = [
        Race(one, best["one"], "NumPy loop", best["numpy"], 10),
        Race(six, best["six"], "NumPy loop, one AUC", best["numpy"], 2),
    ]
    if with_rapidstats:
        found.insert(0, Race(one, best["one"], "rapidstats", best["rapidstats"], 75))
    return found


def other_shapes(rows: int = 100_000) -> dict[str, Run]:
    rng = np.random.default_rng(1)
    y, arms = binary_data(rows, 6)
    gaps = {name: np.where(rng.random(rows) < 0.1, np.nan, arm) for name, arm in arms.items()}
    spend = rng.lognormal(size=rows)
    classes = np.array(["a", "b", "c"])[rng.integers(0, 3, rows)]
    entities, times = np.divmod(np.arange(rows), 10)
    return {
        "1,000 rows": partial(tessera, *binary_data(1000, 6), AUC_AND_LISTS),
        "Heavy ties: five distinct scores": partial(
            tessera, y, {name: np.floor(arm * 5) for name, arm in arms.items()}, AUC_AND_LISTS
        ),
        "Ten targets per entity": partial(
            tessera, y, arms, AUC_AND_LISTS, entities=entities, times=times
        ),
        "Each arm misses a different 10%": partial(tessera, y, gaps, AUC_AND_LISTS),
        "All 13 standard binary metrics": partial(tessera, y, arms, standard_metrics("binary")),
        "Regression: R², MAE and RMSE": partial(
            tessera,
            spend,
            {name: spend + rng.normal(size=rows) for name in arms},
            standard_metrics("regression"),
            "regression",
        ),
        "Three classes: macro-F1, and nine decision metrics for each": partial(
            tessera,
            classes,
            {name: {c: (classes == c) + rng.normal(size=rows) for c in "abc"} for name in arms},
            standard_metrics("multiclass"),
            "multiclass",
        ),
    }


def peak_bytes(rows: int) -> int:
    """The peak memory of a process that grades six arms, with its inputs and the interpreter."""
    tessera(*binary_data(rows, 6), AUC_AND_LISTS)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def main() -> int:
    # First, because a child's peak starts from its parent's.
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as fresh_process:
        peak = fresh_process.submit(peak_bytes, 1_000_000).result()
    shapes = best_times(other_shapes(), rounds=6)  # the first round warms the kernels
    results = [
        *races(100_000, rounds=5, with_rapidstats=True),
        *races(1_000_000, rounds=3, with_rapidstats=False),
    ]

    print(f"{RESAMPLES:,} resamples on {os.cpu_count()} cores ({platform.machine()})\n")
    print("| Case | Tessera | Peer | Peer's time | Speed-up | Target |")
    print("|---|--:|---|--:|--:|--:|")
    for race in results:
        print(
            f"| {race.case} | {race.seconds:.3f} s | {race.peer} | {race.peer_seconds:.2f} s "
            f"| {race.ratio:.1f}× | {race.target}×{' MISSED' * (race.ratio < race.target)} |"
        )
    print(
        f"\nPeak memory for six arms on 1,000,000 rows: {peak / GIB:.2f} GiB "
        f"(target: under 1 GiB{', MISSED' * (peak >= GIB)}).\n"
    )
    print("| Six arms and all pairs, on 100,000 rows unless stated | Tessera |")
    print("|---|--:|")
    for shape, seconds in shapes.items():
        print(f"| {shape} | {seconds:.3f} s |")
    return int(peak >= GIB or any(race.ratio < race.target for race in results))


if __name__ == "__main__":
    sys.exit(main())
