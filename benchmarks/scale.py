"""The full default report on millions of customers, beside a script that gives one AUC difference.

python -m benchmarks.scale [MILLIONS...]
"""

import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

import numpy as np
import polars as pl

MOST_TIME, MOST_MEMORY, MOST_GROWTH = 2.5, 2.0, 1.1
MOST_GIB = 12  # for up to thirty million
TESSERA = Path(sys.executable).with_name("tessera")


@dataclass(frozen=True)
class Ran:
    seconds: float
    gib: float
    printed: Any


def write_files(folder: Path, count: int) -> None:
    """Each file has its rows in an order of its own."""
    rng = np.random.default_rng(count)
    ids = "cust-" + pl.Series(rng.permutation(count) * 7 + 10_000_000).cast(pl.String)
    risk = rng.normal(size=count)

    def write(name: str, time: str, **values: Any) -> None:
        rows = pl.DataFrame({"customer_id": ids, **values})[rng.permutation(count)]
        rows.insert_column(1, pl.lit("2026-03-01T00:00:00Z").alias(time))
        rows.write_csv(folder / f"{name}.csv", float_precision=6)

    write("labels", "observed_at", churned=(risk + rng.normal(size=count) > 1.5).astype(np.int8))
    for name, noise in {"new": 0.9, "today": 1.0}.items():
        logit = risk + noise * rng.normal(size=count) - 2
        write(name, "scored_at", score=1 / (1 + np.exp(-logit)))


def run(*command: Any, **variables: str) -> Ran:
    with TemporaryFile() as output:
        began = time.perf_counter()
        child = subprocess.Popen(
            command, stdout=output, stderr=subprocess.DEVNULL, env=os.environ | variables
        )
        _, _, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
        output.seek(0)
        return Ran(seconds, usage.ru_maxrss / 2**20, json.load(output))


def race(folder: Path) -> tuple[Ran, Ran]:
    files = {"--labels": "labels", "--model": "new", "--against": "today"}
    flags = [word for flag, name in files.items() for word in (flag, folder / f"{name}.csv")]
    ours = run(TESSERA, "bakeoff", *flags, "--json", TESSERA_DATA_DIR=str(folder / "data"))
    shutil.rmtree(folder / "data")
    theirs = run(sys.executable, Path(__file__).with_name("delong_script.py"), folder)
    found = ours.printed["report"]["verdict"]["criteria"][0]
    delta, low, high = theirs.printed
    np.testing.assert_allclose(found["delta"], delta, rtol=1e-6)
    np.testing.assert_allclose(found["delta_ci95"], [low, high], atol=(high - low) / 10)
    return ours, theirs


def main() -> int:
    sizes = sorted(float(each) for each in sys.argv[1:]) or [1, 2, 10]
    print("| Customers | Tessera | The script | Time | Memory |\n|--:|--:|--:|--:|--:|")
    seconds, missed = {}, False
    for millions in [0.01, *sizes]:  # The first run compiles, and is not shown.
        with TemporaryDirectory() as scratch:
            # In a process of its own, since a child's peak memory starts from its parent's.
            subprocess.run([sys.executable, "-c", _WRITE, scratch, str(millions)], check=True)
            ours, theirs = race(Path(scratch))
        if millions not in sizes:
            continue
        slower, larger = ours.seconds / theirs.seconds, ours.gib / theirs.gib
        seconds[millions] = ours.seconds
        missed |= millions in (2, 10) and (slower > MOST_TIME or larger > MOST_MEMORY)
        missed |= millions <= 30 and ours.gib > MOST_GIB
        missed |= ours.seconds > MOST_GROWTH * 10 * seconds.get(millions / 10, ours.seconds)
        cells = (f"{each.seconds:.1f} s, {each.gib:.2f} GiB" for each in (ours, theirs))
        print(
            f"| {millions:g} million | {' | '.join(cells)} | {slower:.1f}× | {larger:.1f}× |",
            flush=True,
        )
    return int(missed)


_WRITE = """
import pathlib, sys
from benchmarks.scale import write_files
write_files(pathlib.Path(sys.argv[1]), round(float(sys.argv[2]) * 1e6))
"""

if __name__ == "__main__":
    sys.exit(main())
