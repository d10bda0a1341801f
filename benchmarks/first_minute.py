"""The first bake-off and the first demo after installing, with nothing compiled yet."""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.checks import cdnow
from benchmarks.released import RELEASED, installed

MOST = 0.5
FILES = [("labels", "labels"), ("model", "gbdt"), ("against", "bgnbd"), ("against", "recency")]


def first_run(commit: str, *arguments: str) -> float:
    with TemporaryDirectory() as scratch:
        installation = installed(commit, Path(scratch))
        began = time.perf_counter()
        ran = installation.run(*arguments)
        assert ran.returncode in (0, 3), ran.stderr
        return time.perf_counter() - began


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
            missed |= now > MOST * then
            print(f"| `tessera {command[0]}` | {then:.1f} s | {now:.1f} s | {now / then:.2f} |")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
