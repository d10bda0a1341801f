"""Real data and outside reference values, kept beside the repository and not in it."""

import os
from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def reference_file(name):
    """The path of a reference file. Without it the test skips, or fails in CI."""
    path = DATA / name
    if not path.exists():
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"needs the reference file ../shared/data/{name}")
    return path
