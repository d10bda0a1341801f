"""A report with money, rules and 20 slices beside the plain one, through a real server's API.

python -m benchmarks.worth [--entities N ...]

There are no reference checks, whose fitting would hide the difference.
"""

import argparse
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from tests.client import EVERYONE, Api, label_body
from tests.installation import Installation
from tests.shop import Shop, csv

MOST_TIMES_PLAIN = 3
SLICES = 20
RUNS = 3
METRICS = ["auc", "average_precision", "brier", "lift@10pct"]
EVERYTHING = {
    "metrics": [*METRICS, "net_value@list"],
    "slices": ["region"],
    "value_model": {"value_per_positive": 40, "cost_per_contact": 12},
    "rules": [
        {
            "id": "home",
            "kind": "non_inferiority",
            "metric": "auc",
            "margin": 0.02,
            "slice": {"column": "region", "value": "r0"},
        }
    ],
}


def measure(api: Api, n_entities: int) -> tuple[float, float]:
    shop = Shop(n_entities)
    regions = np.char.add("r", shop.random.integers(SLICES, size=n_entities).astype(str))
    source = api.source()
    api.add_file(source, csv(shop.outcomes(region=regions)))
    body = label_body(source)
    body["source"]["slice_columns"] = ["region"]
    label = api.create("labels", body)["label_id"]
    comparators = [api.comparator(csv(shop.scores(skill))) for skill in (1.0, 1.2)]
    plain = api.protocol([label], comparators, metrics=METRICS)
    full = api.protocol([label], comparators, **EVERYTHING)
    request = {
        "dataset_id": api.build([label], split=EVERYONE)["dataset_id"],
        "model_id": api.model(csv(shop.scores(1.3))),
    }

    def seconds(protocol: str, seed: int, n_slices: int) -> float:
        began = time.perf_counter()
        report = api.evaluate(**request, protocol_id=protocol, seed=seed)["report"]
        took = time.perf_counter() - began
        columns: list[Any] = [c for each in report.get("slices", ()) for c in each["columns"]]
        assert sum(len(column["slices"]) for column in columns) == n_slices
        assert [each["status"] for each in report["worth"]] == ["graded"]
        return took

    runs = [(seconds(plain, seed, 0), seconds(full, seed, SLICES)) for seed in range(RUNS + 1)]
    plain_runs, full_runs = zip(*runs[1:], strict=True)  # The first loads the kernels.
    return median(plain_runs), median(full_runs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entities", type=int, nargs="+", default=[5_000, 50_000, 500_000])
    options = parser.parse_args()
    print("| Entities | Plain, s | Everything on, s | Times |\n|--:|--:|--:|--:|")
    misses = 0
    with TemporaryDirectory() as scratch, Installation(Path(scratch) / "data").api() as (_, api):
        for n_entities in options.entities:
            plain, full = measure(api, n_entities)
            missed = full > MOST_TIMES_PLAIN * plain
            misses += missed
            print(
                f"| {n_entities:,} | {plain:.2f} | {full:.2f} "
                f"| **{full / plain:.1f}**{' MISSED' * missed} |",
                flush=True,
            )
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
