"""The one bootstrap: runs tallies over every resample, a block at a time, on threads."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from metrics_core.arrays import Floats
from metrics_core.by_group import GROUPS, MOST_RESAMPLES, GroupBlock, group_block
from metrics_core.tallies import Tally
from metrics_core.weights import LANES

MOST_ENTITIES_ONE_BY_ONE = 50_000  # about where groups cost a new process less time

_ENTITIES_WORTH_A_THREAD = 4096
_WEIGHT_BYTES = 512 * 2**20  # fewer threads run when a block for each would take more

Item = TypeVar("Item")
Result = TypeVar("Result")


def groups_for(n_entities: int) -> int | None:
    """How many random groups are resampled in place of so many entities, if any."""
    return GROUPS if n_entities > MOST_ENTITIES_ONE_BY_ONE else None


class Resampler:
    def __init__(
        self, n_entities: int, *, resamples: int, seed: int, threads: int | None, may_group: bool
    ) -> None:
        self.resamples = resamples
        self.is_grouped = may_group and groups_for(n_entities) is not None
        self._n_entities, self._seed = n_entities, seed
        self._threads_asked, self._may_group = threads, may_group
        self._threads = threads or (usable_cores() if n_entities >= _ENTITIES_WORTH_A_THREAD else 1)
        self._totals: dict[Tally, Floats] = {}

    def for_entities(self, n_entities: int, *, resamples: int | None = None) -> "Resampler":
        return Resampler(
            n_entities,
            resamples=self.resamples if resamples is None else resamples,
            seed=self._seed,
            threads=self._threads_asked,
            may_group=self._may_group,
        )

    def each(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Side by side, if there are enough entities for that to pay."""
        return _on_threads(work, items, self._threads if self.is_grouped else 1)

    def run(self, tallies: Iterable[Tally]) -> None:
        """Make the tallies that are new, all on one drawing of the weights."""
        new = [tally for tally in dict.fromkeys(tallies) if tally not in self._totals]
        if not new:
            return
        blocks = self._by_group(new) if self.is_grouped else self._by_entity(new)
        for tally, made in zip(new, zip(*blocks, strict=True), strict=True):
            totals = np.concatenate(made, axis=-1, dtype=np.float64)
            self._totals[tally] = totals[..., : 1 + self.resamples]

    def totals(self, tally: Tally) -> Floats:
        """The tally on the sample itself (column 0), then on each resample."""
        self.run([tally])
        return self._totals[tally]

    def observed(self, tally: Tally) -> Floats:
        """Column 0 of `totals`, at the cost of one block at most."""
        if tally in self._totals or self.is_grouped:
            return self.totals(tally)[..., :1]
        return self.for_entities(self._n_entities, resamples=0).totals(tally)

    def _by_entity(self, tallies: list[Tally]) -> list[list[NDArray[Any]]]:
        from metrics_core.by_entity import entity_blocks  # Groups need no numba.

        n_blocks = self.resamples // LANES + 1
        waiting = iter(range(n_blocks))  # Each thread takes the next when it is free.
        made: dict[int, list[NDArray[Any]]] = {}

        def work(_thread: int) -> None:
            for block in entity_blocks(self._n_entities, self._seed, waiting):
                made[block.number] = [block.tally(tally) for tally in tallies]

        threads = max(1, min(self._threads, n_blocks, _WEIGHT_BYTES // (self._n_entities * LANES)))
        _on_threads(work, range(threads), threads)
        return [made[number] for number in range(n_blocks)]

    def _by_group(self, tallies: list[Tally]) -> list[list[NDArray[Any]]]:
        made = [self.each(self._first_block.tally, tallies)]
        for number in range(1, -(-self.resamples // MOST_RESAMPLES)):
            later = self.each(self._group_block(number).tally, tallies)
            made.append([each[..., 1:] for each in later])
        return made

    @cached_property
    def _first_block(self) -> GroupBlock:
        return self._group_block(0)

    def _group_block(self, number: int) -> GroupBlock:
        resamples = min(self.resamples - number * MOST_RESAMPLES, MOST_RESAMPLES)
        return group_block(self._n_entities, self._seed, number, resamples)


def _on_threads(
    work: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> list[Result]:
    if min(threads, len(items)) <= 1:
        return list(map(work, items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
