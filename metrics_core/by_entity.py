"""Resamples in which every entity has a weight of its own. Importing this loads numba."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metrics_core import kernels
from metrics_core.arrays import Codes, Copies, Flags, Floats, Integers, Weights
from metrics_core.compiling import wait_for_kernels
from metrics_core.tallies import Rows, WeightBlock
from metrics_core.weights import LANES, empty_block


def entity_blocks(n_entities: int, seed: int, numbers: Iterator[int]) -> "Iterator[EntityBlock]":
    """Each is drawn over the one before."""
    wait_for_kernels()
    weights = empty_block(n_entities)
    for number in numbers:
        kernels.draw_block(weights, seed, number)
        yield EntityBlock(weights, number)


class EntityBlock(WeightBlock):
    def __init__(self, weights: Weights, number: int) -> None:
        super().__init__()
        self._weights, self.number = weights, number

    def part(self, entities: Integers) -> "EntityBlock":
        return EntityBlock(self._weights.take(entities, axis=0), self.number)

    def weighted_sum(self, amounts: Floats) -> Floats:
        return self._run(kernels.weighted_sum, np.zeros(LANES), amounts)

    def weighted_counts(
        self, entity: Codes, copies: Copies, kind: Codes, n_kinds: int
    ) -> NDArray[Any]:
        counts = np.zeros((n_kinds, LANES), dtype=copies.dtype)
        return self._run(kernels.weighted_counts, counts, entity, copies, kind)

    def run_totals(self, rows: Rows, ends: Integers) -> Floats:
        seen, hits = (
            np.zeros((len(ends), LANES), each.dtype) for each in (rows.copies, rows.finds)
        )
        for run, (start, end) in enumerate(pairwise([0, *ends.tolist()])):
            kernels.add_rows(self._weights, *rows, start, end, seen[run], hits[run])
        return np.array([seen, hits], dtype=np.float64)

    def curve_sums(self, rows: Rows, ends_step: Flags, *, with_precision: bool) -> Floats:
        return self._run(kernels.curve_sums, np.zeros((4, LANES)), *rows, ends_step, with_precision)

    def widest_gap(self, rows: Rows, ends: Flags, steps: Floats) -> Floats:
        return self._run(kernels.widest_gap, np.zeros(LANES), *rows, ends, steps)

    def top_sums(self, rows: Rows, ends_tie: Flags, places: Integers | Floats) -> Floats:
        return self._run(kernels.top_sums, np.zeros(places.shape), *rows, ends_tie, places)

    def _run(self, kernel: Callable[..., None], zeros: NDArray[Any], *given: Any) -> NDArray[Any]:
        kernel(self._weights, *given, zeros)
        return zeros
