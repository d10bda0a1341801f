"""CPU time to build a table of 5,000 rows and 500 features, beside the first release."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
import psutil

from benchmarks.released import RELEASED, installed
from tests.client import HALF
from tests.installation import Installation

ROWS, FEATURES = 5_000, 500
LEAST_GAIN = 10


def wide_table(features: int) -> bytes:
    """Counts, measurements with gaps, and a few columns of words."""
    rng = np.random.default_rng(0)

    def feature(place: int) -> Any:
        if place % 50 == 0:
            return rng.choice(["basic", "plus", "pro"], ROWS)
        if place % 3:
            return rng.integers(0, 100, ROWS)
        return np.where(rng.random(ROWS) < 0.1, np.nan, rng.normal(size=ROWS).round(2))

    columns = {
        "customer_id": [f"c{each}" for each in rng.permutation(ROWS)],
        "observed_at": "2026-01-01T00:00:00Z",
        "outcome": rng.integers(0, 2, ROWS),
        **{f"f{place}": feature(place) for place in range(features)},
    }
    return pl.DataFrame(columns).fill_nan(None).write_csv().encode()


def build(installation: Installation) -> tuple[float, str]:
    """The worker's CPU seconds, and the dataset's fingerprint."""
    with installation.api() as (server, api):
        [worker] = (e for e in psutil.Process(server.pid).children() if "worker" in e.cmdline())
        for count in (2, FEATURES):  # The first one compiles.
            label = api.label_of(wide_table(count), features=[f"f{n}" for n in range(count)])
            began = sum(worker.cpu_times()[:2])
            dataset = api.build([label], split=HALF)
        return sum(worker.cpu_times()[:2]) - began, dataset["fingerprint"]


def main() -> int:
    with TemporaryDirectory() as scratch:
        then, theirs = build(installed(RELEASED, Path(scratch)))
        now, ours = build(Installation(Path(scratch, "now")))
    assert ours == theirs, "The builds differ."
    print(f"| Build | {RELEASED} | Now | Faster (target: {LEAST_GAIN}×) |\n|---|--:|--:|--:|")
    print(f"| {ROWS:,} × {FEATURES} | {then:.1f} s | {now:.2f} s | {then / now:.1f}× |")
    return int(then < LEAST_GAIN * now)


if __name__ == "__main__":
    sys.exit(main())
