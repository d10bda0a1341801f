"""`import tessera`, as a user's program has it."""

import subprocess
import sys

import pytest

import metrics_core
import tessera
from tessera_site import client


def test_it_offers_the_client_and_the_statistics():
    offered = tessera.Client, tessera.File, tessera.grade
    assert offered == (client.Client, client.File, metrics_core.grade)
    with pytest.raises(AttributeError, match="nothing_else"):
        _ = tessera.nothing_else


def test_importing_it_loads_no_large_library():
    program = "import sys, tessera; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {"django", "polars", "numba"} & set(loaded) == set()
