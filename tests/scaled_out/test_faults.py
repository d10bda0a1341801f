"""The fault benchmarks, in small."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import full_disk
from benchmarks.faults import fault_run

JOBS = 36


def test_faults_change_no_result(tmp_path):
    found = fault_run(tmp_path, jobs=JOBS, rounds=1, broker_name="redis", seed=0)
    assert len(found.disturbed.results) == JOBS
    assert (found.failed, found.different, found.disturbed.errors) == ([], [], [])
    assert found.extra_rows == {}


def test_a_full_disk_fails_a_job_cleanly():
    if not full_disk.can_mount() and os.environ.get("CI") != "true":
        pytest.skip("needs private mounts")
    command = [sys.executable, "-m", "benchmarks.full_disk"]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
