"""The first bake-off and the first demo after installing, with nothing compiled yet."""

import os
import sys
from operator import sub
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.checks import cdnow
from benchmarks.released import RELEASED, installed

MOST = 0.5
FILES = [("labels", "labels"), ("model", "gbdt"), ("against", "bgnbd"), ("against", "recency")]


def first_run(commit: str, *arguments: str) -> tuple[float, float]:
    """Its seconds, by the clock and of CPU."""
    with TemporaryDirectory() as scratch:
        installation = installed(commit, Path(scratch))
        began = os.times()
        ran = installation.run(*arguments)
        assert ran.returncode in (0, 3), ran.stderr
        _, _, user, system, elapsed = map(sub, os.times(), began)
        return elapsed, user + system


def main() -> int:
    missed = False
    print(f"| First run | {RELEASED} | HEAD | Share (target: {MOST}) |\n|---|--:|--:|--:|")
    with TemporaryDirectory() as scratch:
        flags = ["--label", "repurchased_90d"]
        for flag, name in FILES:
            (path := Path(scratch, f"{name}.csv")).write_bytes(cdnow(name))
            flags += [f"--{flag}", str(path)]
        for command in (["bakeoff", *flags], ["demo", "--no-serve"]):
            then, now = (first_run(commit, *command) for commit in (RELEASED, "HEAD"))
            missed |= now[0] > MOST * then[0]
            cells = " | ".join("{:.1f} s ({:.1f} of CPU)".format(*each) for each in (then, now))
            print(f"| `tessera {command[0]}` | {cells} | {now[0] / then[0]:.2f} |")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
