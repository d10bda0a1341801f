"""Resamples in which every entity has a weight of its own. Importing this loads numba."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metrics_core import kernels
from metrics_core.arrays import Codes, Copies, Flags, Floats, Integers, Weights
from metrics_core.tallies import Rows, WeightBlock
from metrics_core.weights import empty_block


def entity_blocks(n_entities: int, seed: int, numbers: Iterator[int]) -> "Iterator[EntityBlock]":
    """Each is drawn over the one before."""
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
        return kernels.weighted_sum(self._weights, amounts)

    def weighted_counts(
        self, entity: Codes, copies: Copies, kind: Codes, n_kinds: int
    ) -> NDArray[Any]:
        return kernels.weighted_counts(self._weights, entity, copies, kind, n_kinds)

    def run_totals(self, rows: Rows, ends: Integers) -> Floats:
        return kernels.run_totals(self._weights, *rows, ends)

    def curve_sums(self, rows: Rows, ends_step: Flags, *, with_precision: bool) -> Floats:
        sums = kernels.curve_sums(self._weights, *rows, ends_step, with_precision)
        return np.array(sums, dtype=np.float64)

    def widest_gap(self, rows: Rows, ends: Flags, steps: Floats) -> Floats:
        return kernels.widest_gap(self._weights, *rows, ends, steps)

    def top_sums(self, rows: Rows, ends_tie: Flags, places: Integers | Floats) -> Floats:
        return kernels.top_sums(self._weights, *rows, ends_tie, places)
