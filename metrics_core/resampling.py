"""The one entity bootstrap: runs tallies over every resample, a block at a time, on threads."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from metrics_core.arrays import Floats, Weights
from metrics_core.weights import LANES, draw_block, empty_block

_ENTITIES_WORTH_A_THREAD = 4096
_WEIGHT_BYTES = 512 * 2**20  # fewer threads run when a block for each would take more


class WeightBlock:
    """The weights of LANES resamples, and the tallies made on them so far."""

    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self._made: dict[Tally, NDArray[Any]] = {}

    def tally(self, tally: "Tally") -> NDArray[Any]:
        """Made once, however many arms and metrics ask for it."""
        if tally not in self._made:
            self._made[tally] = tally(self)
        return self._made[tally]


# A few totals for each resample of a block, with lanes on the last axis.
Tally = Callable[[WeightBlock], NDArray[Any]]


class Resampler:
    def __init__(self, n_entities: int, *, resamples: int, seed: int, threads: int | None) -> None:
        self.resamples = resamples
        self._n_entities = n_entities
        self._columns = 1 + resamples
        self._seed = seed
        self._threads_asked = threads
        if threads is None:
            threads = _usable_cores() if n_entities >= _ENTITIES_WORTH_A_THREAD else 1
        self._threads = max(1, min(threads, _WEIGHT_BYTES // (n_entities * LANES)))
        self._totals: dict[Tally, Floats] = {}

    def for_entities(self, n_entities: int) -> "Resampler":
        threads = self._threads_asked
        return Resampler(n_entities, resamples=self.resamples, seed=self._seed, threads=threads)

    def run(self, tallies: Iterable[Tally]) -> None:
        """Make the tallies that are new, all on one drawing of the weights."""
        new = [tally for tally in dict.fromkeys(tallies) if tally not in self._totals]
        if not new:
            return
        n_blocks = -(-self._columns // LANES)
        waiting = iter(range(n_blocks))  # Each thread takes the next when it is free.
        made: dict[int, list[NDArray[Any]]] = {}

        def work() -> None:
            weights = empty_block(self._n_entities)
            for number in waiting:
                draw_block(weights, self._seed, number)
                block = WeightBlock(weights)
                made[number] = [block.tally(tally) for tally in new]

        _on_threads(work, min(self._threads, n_blocks))
        for position, tally in enumerate(new):
            blocks = [made[number][position] for number in range(n_blocks)]
            totals = np.concatenate(blocks, axis=-1, dtype=np.float64)
            self._totals[tally] = totals[..., : self._columns]

    def totals(self, tally: Tally) -> Floats:
        """The tally on the sample itself (column 0), then on each resample."""
        self.run([tally])
        return self._totals[tally]

    def observed(self, tally: Tally) -> Floats:
        """Column 0 of `totals`, at the cost of one block at most."""
        if tally in self._totals:
            return self._totals[tally][..., :1]
        sample_alone = Resampler(self._n_entities, resamples=0, seed=self._seed, threads=1)
        return sample_alone.totals(tally)


def _on_threads(work: Callable[[], None], threads: int) -> None:
    if threads == 1:
        work()
        return
    with ThreadPoolExecutor(threads) as pool:
        for running in [pool.submit(work) for _ in range(threads)]:
            running.result()


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
