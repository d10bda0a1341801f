"""Runs the benchmarks that are named or, by default, those that need no other program."""

import argparse
import subprocess
import sys

SPEED = (
    "interfaces",
    "serving",
    "wide",
    "first_minute",
    "pages",
    "worth",
    "paired",
    "erasure",
    "trickle",
)
WITH_PEERS = ("speed", "command", "comparing", "leaderboard")
WITH_SERVICES = ("workers", "reads", "faults", "full_disk")
SLOW = (
    "scale",
    "pipeline",
    "checks",
    "steadiness",
    "machines",
    "false_pass",
    "widths",
    "best_of_many",
    "slices",
    "power",
    "backtests",
    "monitoring",
)
EVERY = (*SPEED, *WITH_PEERS, *WITH_SERVICES, *SLOW)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=[*EVERY, "all", []], metavar="|".join(EVERY))
    names = parser.parse_args().names or SPEED
    missed = []
    for name in EVERY if "all" in names else names:
        print(f"\n## {name}\n", flush=True)
        if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"]).returncode:
            missed.append(name)
    if missed:
        sys.exit(f"\nFailed, or missed a target: {', '.join(missed)}")


if __name__ == "__main__":
    main()
