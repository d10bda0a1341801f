"""Compiles the usual kernels in another process, while a command starts. It loads no NumPy."""

import os
import subprocess
import sys
from pathlib import Path

_KERNELS = Path(__file__).with_name("kernels.py")
_PROGRAM = 'import metrics_core as m; m.grade([0, 1], {"a": [0, 1]}, resamples=1).figures()'

_compilers: list[subprocess.Popen[bytes]] = []


def compile_ahead() -> None:
    """Returns at once, and starts nothing if they are compiled or there is nowhere to keep them."""
    folder = os.environ.get("NUMBA_CACHE_DIR")
    if _compilers or not (folder or os.access(_KERNELS.parent, os.W_OK)):
        return
    kept = Path(folder or _KERNELS.with_name("__pycache__")).rglob("kernels.top_sums-*.nbi")
    if not any(each.stat().st_mtime >= _KERNELS.stat().st_mtime for each in kept):
        quiet = subprocess.DEVNULL  # If it fails, the grading compiles them and says why.
        command = [sys.executable, "-P", "-c", _PROGRAM]
        _compilers.append(subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet))


def wait_for_kernels() -> None:
    for each in _compilers:
        each.wait()
