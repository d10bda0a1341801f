"""The six passes over the data that every metric is built from, for a block of resamples.

Each gives one resample in each lane, on the last axis. A row takes up its `copies` times its
entity's weight, and `finds` are already for all its copies.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.typing import NDArray

from metrics_core.arrays import Codes, Copies, Finds, Flags, Floats, Integers


class Rows(NamedTuple):
    entity: Codes
    copies: Copies
    finds: Finds


class WeightBlock(ABC):
    """The weights of some resamples, and the tallies made on them so far."""

    def __init__(self) -> None:
        self._made: dict[Tally, NDArray[Any]] = {}

    def tally(self, tally: "Tally") -> NDArray[Any]:
        """Made once, however many arms and metrics ask for it."""
        if tally not in self._made:
            self._made[tally] = tally(self)
        return self._made[tally]

    @abstractmethod
    def part(self, entities: Integers) -> "WeightBlock":
        """The weights of these entities, numbered from 0."""

    @abstractmethod
    def weighted_sum(self, amounts: Floats) -> Floats:
        """The total of one amount per entity."""

    @abstractmethod
    def weighted_counts(
        self, entity: Codes, copies: Copies, kind: Codes, n_kinds: int
    ) -> NDArray[Any]:
        """[kind, lane]: the total weight of the rows of each kind."""

    @abstractmethod
    def run_totals(self, rows: Rows, ends: Integers) -> Floats:
        """[2, run, lane]: the weight of each run of rows, and the sum of its `finds`."""

    @abstractmethod
    def curve_sums(self, rows: Rows, ends_step: Flags, *, with_precision: bool) -> Floats:
        """[4, lane]: a walk down a ranking, one step of its ROC curve at a time.

        Gives the weight of the positives and of all rows, twice the area under the unscaled curve,
        and, if asked, the sum of the precision at each positive.
        """

    @abstractmethod
    def widest_gap(self, rows: Rows, ends: Flags, steps: Floats) -> Floats:
        """The highest that a walk down a ranking gets, at the rows that `ends` flags.

        Each copy moves it by `steps[0, lane]`, or by `steps[1, lane]` if it is positive.
        """

    @abstractmethod
    def top_sums(self, rows: Rows, ends_tie: Flags, places: Integers | Floats) -> Floats:
        """[list, lane]: the sum of `finds` over the first `places[list, lane]` places of a ranking.

        Lists come shortest first. A tie that a list ends in shares its places evenly.
        """


# A few totals for each resample of a block, with lanes on the last axis.
Tally = Callable[[WeightBlock], NDArray[Any]]
