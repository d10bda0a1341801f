"""From the first upload of raw events to a baseline report, through a real server's API."""

import argparse
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import psutil

from tests.client import Api
from tests.installation import Installation

START = datetime(2025, 1, 1, tzinfo=UTC)
DAYS = 360
ANCHOR = START + timedelta(days=330)
FILES = 12
TYPES = {"view": 0.6, "search": 0.2, "cart": 0.12, "purchase": 0.07, "refund": 0.01}
STAGES = ("Upload", "Sync", "Comparator", "Build", "Baseline")
GIB = 2**30


@dataclass(frozen=True)
class Shape:
    entities: int
    events_each: int
    file_format: str = "parquet"

    def __str__(self) -> str:
        return f"{self.entities:,} × {self.events_each:,}, {self.file_format}"


SHAPES = {
    "reference": Shape(100_000, 1024),
    "tenth": Shape(10_000, 1024),
    "tenth-csv": Shape(10_000, 1024, "csv"),
    "wide": Shape(1_000_000, 20),
}
TARGETS = {"Baseline": 30.0, "Total": 120.0, "Peak GiB": 6.0}


def write_files(shape: Shape, folder: Path) -> list[Path]:
    """An export for each month, in time order, and today's scores in `scores.csv`."""
    random = np.random.default_rng(0)
    ids = pl.Series([f"cus_{number:08x}" for number in random.permutation(shape.entities)])
    # Each entity drifts towards or away from the shop, which gives the checks something to find.
    drift = random.normal(0, 0.25, shape.entities)
    shares = np.exp(np.outer(drift, np.arange(FILES)))
    counts = random.multinomial(shape.events_each, shares / shares.sum(axis=1, keepdims=True))
    span = timedelta(days=DAYS / FILES) // timedelta(seconds=1)
    paths = []
    for month in range(FILES):
        owners = random.permutation(np.repeat(np.arange(shape.entities), counts[:, month]))
        seconds = np.sort(random.integers(month * span, (month + 1) * span + 1, len(owners)))
        kinds = random.choice(len(TYPES), len(owners), p=list(TYPES.values()))
        events = pl.DataFrame(
            {
                "customer_id": ids.gather(owners),
                "occurred_at": pl.Series(seconds * 10**6).cast(pl.Duration("us")) + START,
                "kind": pl.Series(list(TYPES)).gather(kinds),
                "amount": np.where(
                    kinds >= 3, random.lognormal(3, 1, len(owners)).round(2), np.nan
                ),
            }
        ).fill_nan(None)
        paths.append(folder / f"{month}.{shape.file_format}")
        (events.write_csv if shape.file_format == "csv" else events.write_parquet)(paths[-1])
    scores = {"customer_id": ids, "scored_at": ANCHOR, "score": counts[:, -2] / shape.events_each}
    pl.DataFrame(scores).write_csv(folder / "scores.csv")
    return paths


def run(api: Api, shape: Shape, paths: list[Path]) -> dict[str, float]:
    seconds = {}

    @contextmanager
    def stage(name: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        seconds[name] = time.perf_counter() - began

    with stage("Upload"):
        source = api.events(event_type="kind", values=["amount"])
        uploads = [
            api.upload(path.read_bytes(), source_id=source, format=shape.file_format)
            for path in paths
        ]
    with stage("Sync"):
        for upload in uploads:
            api.create(f"uploads/{upload}:complete")
        rows = sum(api.wait(f"uploads/{upload}")["row_count"] for upload in uploads)
    with stage("Comparator"):
        comparator = api.comparator((paths[0].parent / "scores.csv").read_bytes())
    with stage("Build"):
        labels = define_labels(api, source)
        protocol = api.protocol(
            labels,
            [comparator],
            metrics=["auc", "macro_f1", "r2", "lift@10pct"],
            reference_checks=["recency", "linear", "gbdt"],
        )
        dataset = api.build(
            labels, split={"method": "entity_hash", "train": 0.8, "val": 0.1, "test": 0.1}
        )
    with stage("Baseline"):
        report = api.evaluate(protocol_id=protocol, dataset_id=dataset["dataset_id"])["report"]

    assert rows == dataset["manifest"]["event_count"] == shape.entities * shape.events_each
    graded = [entry["status"] for block in report["baselines"] for entry in block["labels"]]
    assert graded == ["graded"] * 15, graded
    assert report["comparators"][0]["status"] == "graded"
    return seconds | {"Total": sum(seconds.values())}


def define_labels(api: Api, source: str) -> list[str]:
    window = {"horizon_days": 28, "anchors": {"at": [ANCHOR.isoformat()]}}
    purchases = window | {"event_types": ["purchase"]}
    tiers = [{"class": "none", "min": 0}, {"class": "one", "min": 1}, {"class": "many", "min": 2}]
    return [
        api.derived_label(source, "none", **purchases),
        api.derived_label(source, "any", **window, event_types=["refund"]),
        api.derived_label(source, "count", **purchases, classes=tiers),
        api.derived_label(source, "count", **window),
        api.derived_label(source, "sum", **purchases, value_column="amount"),
    ]


def peak_gib(server: psutil.Process) -> float:
    """The server's peak resident memory plus its worker's, as Linux recorded them."""
    total = 0
    for process in (server, *server.children()):
        status = Path(f"/proc/{process.pid}/status").read_text()
        total += 1024 * int(status.partition("VmHWM:")[2].split()[0])
    return total / GIB


def measure(shape: Shape) -> dict[str, float]:
    with TemporaryDirectory() as scratch:
        paths = write_files(shape, Path(scratch))
        with Installation(Path(scratch) / "data").api() as (server, api):
            return run(api, shape, paths) | {"Peak GiB": peak_gib(psutil.Process(server.pid))}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SHAPES, default=list(SHAPES))
    columns = [*STAGES, "Total", "Peak GiB"]
    print(f"| Entities × events | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    missed = []
    for name in parser.parse_args().only:
        figures = measure(SHAPES[name])
        print(
            f"| {SHAPES[name]} | {' | '.join(f'{figures[each]:.1f}' for each in columns)} |",
            flush=True,
        )
        if name == "reference":
            missed = [each for each, target in TARGETS.items() if figures[each] > target]
    if missed:
        print(f"\nMissed on the reference shape: {', '.join(missed)}.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
