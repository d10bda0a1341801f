"""`tessera bakeoff` as a whole process beside a pandas script, and the time to validate a file."""

import json
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from benchmarks.checks import cdnow
from tests.client import SCORE_MAPPING
from tests.installation import Installation

RUNS = 5
LARGEST_SCORE_FILE = 64 * 2**20


def timed(action: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = action()
    return time.perf_counter() - began, result


def time_command(folder: Path, *, migrated: bool) -> tuple[float, dict[str, Any]]:
    """Each run has a data folder of its own, so that it reuses nothing."""
    flags = ["--labels", "labels", "--model", "gbdt", "--against", "bgnbd", "--against", "recency"]
    flags = [word if word.startswith("--") else str(folder / f"{word}.csv") for word in flags]
    runs = []
    for _ in range(RUNS):
        installation = Installation(folder / "data")
        if migrated:
            installation.run("projects")
        runs.append(
            timed(
                lambda run=installation.run: run(
                    "bakeoff", *flags, "--label", "repurchased_90d", "--json"
                )
            )
        )
        shutil.rmtree(installation.folder)
    return median(seconds for seconds, _ in runs), json.loads(runs[-1][1].stdout)["report"]


def time_peer(folder: Path, report: dict[str, Any]) -> float:
    script = [sys.executable, str(Path(__file__).with_name("peer_script.py")), str(folder)]
    seconds, printed = timed(lambda: subprocess.check_output(script))
    theirs, names = (
        json.loads(printed),
        {each["arm"]: each["name"] for each in report["comparators"]},
    )
    for ours in report["verdict"]["criteria"]:
        np.testing.assert_allclose(
            ours["delta_ci95"], theirs[names[ours["arm"]]]["auc"], atol=0.001
        )
    return seconds


def largest_score_file(*, distinct_times: bool) -> bytes:
    random, rows = np.random.default_rng(0), 1_700_000
    seconds = random.integers(0, 30_000_000, rows) if distinct_times else np.zeros(rows, dtype=int)
    table = pl.DataFrame(
        {
            "customer_id": "c-" + pl.Series(random.permutation(rows)).cast(pl.String),
            "scored_at": pl.from_epoch(pl.Series(1_740_000_000 + seconds)),
            "score": random.random(rows).round(7),
        }
    )
    data = table.write_csv(datetime_format="%FT%TZ").encode()
    return data[: data.rindex(b"\n", 0, LARGEST_SCORE_FILE) + 1]


def time_validation(folder: Path, data: bytes) -> float:
    with Installation(folder / "served").api() as (_, api):
        body = {"name": "large", "upload_id": api.upload(data), "column_mapping": SCORE_MAPPING}

        def validate() -> None:
            comparator = api.wait(f"comparators/{api.create('comparators', body)['comparator_id']}")
            assert comparator["status"] == "ready"

        return median(timed(validate)[0] for _ in range(RUNS))


def main() -> int:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name in ("labels", "gbdt", "bgnbd", "recency"):
            (folder / f"{name}.csv").write_bytes(cdnow(name))
        command, report = time_command(folder, migrated=True)
        peer = time_peer(folder, report)
        help_runs = (timed(lambda: Installation(folder).run("--help"))[0] for _ in range(RUNS))
        rows = [
            ("`tessera bakeoff` on CDNOW", command, 3.0),
            ("The same, creating its data folder", time_command(folder, migrated=False)[0], None),
            (f"The script, {peer / command:.0f}× as long (target: 30×)", peer, None),
            ("`tessera --help`", median(help_runs), 0.2),
            *(
                (name, time_validation(folder, largest_score_file(distinct_times=distinct)), 2.0)
                for name, distinct in (
                    ("Validating a 64 MiB CSV, one time", False),
                    ("The same, every time distinct", True),
                )
            ),
        ]
    print("| Case | Time | Target |\n|---|--:|--:|")
    for name, seconds, target in rows:
        print(f"| {name} | {seconds:.2f} s | {f'{target:g} s' if target else ''} |")
    return int(
        peer < 30 * command or any(target and seconds > target for _, seconds, target in rows)
    )


if __name__ == "__main__":
    sys.exit(main())
