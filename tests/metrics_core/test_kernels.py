"""The kernels' short cuts, which only a long ranking takes, and their compiling."""

import os
import subprocess
import sys

import numpy as np
import pytest

from metrics_core.arrays import ONE_EACH, run_ends
from metrics_core.by_entity import EntityBlock
from metrics_core.kernels import draw_block
from metrics_core.tallies import Rows
from metrics_core.weights import LANES, MAX_WEIGHT, empty_block

N = 30_000


@pytest.mark.parametrize("levels", [7, 3000, 10**9])
@pytest.mark.parametrize("kind", ["positives", "amounts", "copies"])
def test_sums_down_a_long_ranking_equal_those_of_repeated_rows(levels, kind):
    rng, weights = np.random.default_rng(levels), empty_block(N)
    draw_block(weights, 1, 0)
    weights[:, 1] = MAX_WEIGHT  # enough to overflow 16 bits
    entity, finds = rng.permutation(N).astype(np.uint32), (rng.random(N) < 0.3).astype(np.int32)
    finds = finds * rng.lognormal(size=N) if kind != "positives" else finds
    sizes = rng.integers(4, size=N) if kind == "copies" else np.ones(N, dtype=int)
    rows = (entity, 1.0 * sizes, finds * sizes) if kind == "copies" else (entity, ONE_EACH, finds)
    scores = np.sort(rng.integers(levels, size=N))
    shares = np.array([[0], [0.001], [0.1], [0.1001], [0.8], [1]])
    places = np.ceil(shares * (sizes @ weights[entity]))
    places = places if kind == "copies" else places.astype(np.int64)

    found = EntityBlock(weights, 0).top_sums(Rows(*rows), run_ends(scores), places)
    totals = EntityBlock(weights, 0).run_totals(Rows(*rows), np.array([100, 100, N]))
    for lane in (0, 1, 2, LANES - 1):
        copies = weights[entity, lane] * sizes
        repeated = np.repeat(finds, copies)
        tie = np.unique(np.repeat(scores, copies), return_inverse=True)[1]
        shared = (np.bincount(tie, repeated) / np.bincount(tie))[tie]
        assert found[:, lane] == pytest.approx([shared[: int(n)].sum() for n in places[:, lane]])
        head = copies[:100].sum()
        assert totals[0, :, lane].tolist() == [head, 0, len(repeated) - head]
        assert totals[1, :, lane] == pytest.approx(
            [repeated[:head].sum(), 0, repeated[head:].sum()]
        )


@pytest.mark.slow
def test_a_grading_after_compiling_ahead_never_loads_the_compiler(tmp_path):
    program = """import sys
from metrics_core import compiling
compiling.compile_ahead()
assert "numpy" not in sys.modules
import metrics_core
metrics_core.grade([0, 1, 1], {"a": [0.1, 0.5, 0.5], "b": [0.3, 0.2, 0.9]}).figures("a")
print(len(compiling._compilers), "numba.np.linalg" in sys.modules)"""
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    runs = [subprocess.check_output([sys.executable, "-c", program], env=variables) for _ in "12"]
    assert [each.split() for each in runs] == [[b"1", b"False"], [b"0", b"False"]]
