"""`tessera compare` as a whole process: beside `oloproof compare`, and on a million cases.

Set OLOPROOF to that command if it is not on PATH. Each of our runs gets files that it has never
seen, and reads and stores them. oloproof compares runs that it has stored beforehand.
"""

import json
import os
import re
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from metrics_core.paired import BOUNDED, RATE_METHODS
from tests.installation import Installation

RUNS = 5
RATE = "  - {id: not-worse, kind: non_inferiority, metric: exact_label, margin: 0.05}\n"
LATENCY = (
    "  - {id: not-slower, kind: non_inferiority, metric: latency_p50, direction: max, margin: 5}\n"
)
POLICIES = {"a rate and the median latency": RATE + LATENCY, "a rate alone": RATE}
INTERVAL = "+10.0 points [+4.6, +17.9]"

PEER_PROJECT = """
version: 1
project: benchmark
dataset: cases.jsonl
system: {name: bot, version: "%s", callable: "app:%s"}
evaluators:
  - {type: exact_match, criterion: exact_label, field: label}
metrics:
  - {id: latency_p50, type: quantile, source: latency_ms, quantile: 0.5}
"""
PEER_APP = """
def old(case):
    return {"label": "wrong" if case["number"] < 20 else "right"}

def new(case):
    return {"label": "right"}
"""
Times = tuple[float, float]  # wall and CPU
_seeds = count()


def timed(run: Callable[[], subprocess.CompletedProcess[str]], expected: str) -> Times:
    def cpu() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    began = time.perf_counter(), cpu()
    result = run()
    assert expected in result.stdout, result.stdout + result.stderr
    return time.perf_counter() - began[0], cpu() - began[1]


def typical(times: list[Times]) -> Times:
    """The first run only warms the caches of bytecode and compiled kernels."""
    return median(wall for wall, _ in times[1:]), median(cpu for _, cpu in times[1:])


def write_runs(folder: Path, size: int, ending: str, *, with_latency: bool) -> list[str]:
    """The baseline fails a tenth of the cases. The candidate none or, of a million, as many."""
    seed = next(_seeds)
    random, paths = np.random.default_rng(seed), []
    for name in ("new", "old"):
        number = pl.Series(random.permutation(size))
        ok = number >= size // 10 if name == "old" else (number < 0.9 * size) | (size < 1000)
        frame = pl.DataFrame({"case_id": f"c{seed}-" + number.cast(pl.String), "exact_label": ok})
        if with_latency:
            frame = frame.with_columns(latency_ms=random.uniform(1, 2, size).round(3))
        paths.append(str(folder / f"{name}.{ending}"))
        getattr(frame, f"write_{ending.replace('jsonl', 'ndjson')}")(paths[-1])
    return paths


def time_ours(
    folder: Path, size: int, rules: str, ending: str = "csv", method: str = BOUNDED
) -> Times:
    (policy := folder / "policy.yaml").write_text(
        f"version: 1\ndifference_method: {method}\nrules:\n{rules}"
    )
    times = []
    for _ in range(1 + (RUNS if size < 1000 else 1)):
        files = write_runs(folder, size, ending, with_latency=LATENCY in rules)
        line = ["compare", *files, "--policy", str(policy)]
        expected = INTERVAL if size < 1000 else f"{size} paired · 0 missing"
        times.append(timed(lambda line=line: Installation(folder / "data").run(*line), expected))
    return typical(times)


def time_peer(command: str, folder: Path) -> dict[str, Times]:
    def run(*arguments: str) -> subprocess.CompletedProcess[str]:
        variables = os.environ | {"HOME": str(folder), "PYTHONPATH": ""}
        return subprocess.run(
            [command, *arguments], cwd=folder, env=variables, capture_output=True, text=True
        )

    folder.mkdir()
    (folder / "app.py").write_text(PEER_APP)
    cases = (
        {"id": f"c{n}", "input": {"number": n}, "expected": {"label": "right"}} for n in range(200)
    )
    (folder / "cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    times = {}
    for name, rules in POLICIES.items():
        project, run_ids = (
            PEER_PROJECT if LATENCY in rules else PEER_PROJECT.split("metrics:")[0],
            [],
        )
        for system in ("old", "new"):
            (folder / "oloproof.yaml").write_text(project % (system, system))
            result = run("run")
            found = re.findall(r"run_\w{26}", result.stdout) or sys.exit(result.stderr)
            run_ids.insert(0, found[0])
        (folder / "policy.yaml").write_text(f"version: 1\nrules:\n{rules}")
        line = ["compare", *run_ids, "--policy", "policy.yaml"]
        times[name] = typical(
            [timed(lambda line=line: run(*line), INTERVAL) for _ in range(1 + RUNS)]
        )
    return times


def main() -> int:
    peer = shutil.which(os.environ.get("OLOPROOF", "oloproof"))
    if peer is None:
        sys.exit("Install oloproof, or set OLOPROOF to its command.")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    missed = False
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        print("| 200 cases | Tessera | CPU | oloproof | CPU | Ratio (target: 0.5) | Of CPU |")
        print("|---|--:|--:|--:|--:|--:|--:|")
        for name, theirs in time_peer(peer, folder / "peer").items():
            ours = time_ours(folder, 200, POLICIES[name])
            seconds = " | ".join(f"{each:.2f} s" for each in (*ours, *theirs))
            print(f"| {name} | {seconds} | {ours[0] / theirs[0]:.2f} | {ours[1] / theirs[1]:.2f} |")
            missed |= ours[0] > theirs[0] / 2

        print(
            "\n| A rate over 1,000,000 cases | Time (target: 3 s by default) | CPU |\n|---|--:|--:|"
        )
        variants = [(ending, BOUNDED) for ending in ("csv", "parquet", "jsonl")]
        for ending, method in variants + [("csv", each) for each in RATE_METHODS[1:]]:
            wall, cpu = time_ours(folder, 1_000_000, RATE, ending, method)
            print(f"| {ending}, `{method}` | {wall:.2f} s | {cpu:.2f} s |")
            missed |= wall > 3 and method == BOUNDED
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
