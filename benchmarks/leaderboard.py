"""Times `tessera.bakeoff` on a table of many candidates, beside scikit-learn on one of them."""

import os
import sys
import tempfile
import time

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

import tessera

ROWS, CANDIDATES, RESAMPLES, ROUNDS = 10_000, 20, 2000, 5
LEAST_RATIO = 10


def table(seed: int, n_candidates: int) -> pl.DataFrame:
    """Each is new to the data folder, so that nothing is reused."""
    rng = np.random.default_rng(seed)
    risk = rng.normal(size=ROWS)
    noise = {"today": 1.0} | {f"model_{n}": 0.5 + n / 30 for n in range(n_candidates)}
    scores = {
        name: 1 / (1 + np.exp(1 - risk - each * rng.normal(size=ROWS)))
        for name, each in noise.items()
    }
    return pl.DataFrame({"churned": rng.random(ROWS) < 1 / (1 + np.exp(1 - risk)), **scores})


def ours(rows: pl.DataFrame) -> float:
    started = time.perf_counter()
    tessera.bakeoff(rows, label="churned", model=rows.columns[2:], against="today")
    return time.perf_counter() - started


def theirs(rows: pl.DataFrame) -> float:
    started, rng = time.perf_counter(), np.random.default_rng(0)
    y, today, model = (each.to_numpy() for each in rows.get_columns()[:3])
    draws = (rng.integers(ROWS, size=ROWS) for _ in range(RESAMPLES))
    gains = [roc_auc_score(y[at], model[at]) - roc_auc_score(y[at], today[at]) for at in draws]
    np.quantile(gains, [0.025, 0.975])
    return time.perf_counter() - started


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"TESSERA_DATA_DIR": folder, "TESSERA_URL": ""}
        ours(table(0, CANDIDATES))
        peer = theirs(table(0, 1))
        print(f"scikit-learn, one AUC difference: {peer:.2f} s\n")
        print("| Candidates | Seconds | Times as fast |\n|--:|--:|--:|")
        ratios = {}
        for count in (1, CANDIDATES, 50):
            seeds = range(100 * count, 100 * count + ROUNDS)
            seconds = float(np.median([ours(table(seed, count)) for seed in seeds]))
            ratios[count] = peer / seconds
            print(f"| {count} | {seconds:.2f} | {ratios[count]:.1f} |")
    return int(ratios[CANDIDATES] < LEAST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
