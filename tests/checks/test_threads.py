"""Thread counts are fixed when a library loads, so each case has a process of its own."""

import hashlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

from tests.checks.examples import CHECKS, TASKS, as_matrix, fit, mixed


def fingerprint(name, task):
    validation = mixed(task, 1200, seed=1)
    check = fit(name, task, mixed(task, 4000), validation, seed=2**53 - 1)
    scores = as_matrix(check.score(validation.features))
    return hashlib.sha256(scores.tobytes() + check.artifact()).hexdigest()


def printed_with(threads):
    pools = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS")
    finished = subprocess.run(
        [sys.executable, "-m", "tests.checks.test_threads", threads],
        cwd=Path(__file__).parents[2],
        env=os.environ | dict.fromkeys(pools, threads),
        capture_output=True,
        text=True,
    )
    assert (finished.returncode, finished.stderr) == (0, "")
    return finished.stdout.splitlines()


def test_fits_are_silent_and_identical_on_any_threads():
    alone = printed_with("1")

    assert len(alone) == len(CHECKS) * len(TASKS)
    assert printed_with("4") == alone


if __name__ == "__main__":
    assert not {"django", "lightgbm"} & set(sys.modules)
    with ThreadPoolExecutor(int(sys.argv[1])) as pool:
        print(*pool.map(lambda case: fingerprint(*case), product(CHECKS, TASKS)), sep="\n")
