"""What a check learns from, and its answer when that is not enough."""

from dataclasses import dataclass
from typing import Any, Literal

import polars as pl
from numpy.typing import NDArray

from metrics_core.arrays import Integers

SkipReason = Literal["insufficient_label_support", "no_features", "openmp_missing"]


@dataclass(frozen=True)
class Examples:
    """The targets of one split, sorted by (entity, time)."""

    features: pl.DataFrame
    outcomes: NDArray[Any]
    entities: Integers


class Skip(Exception):
    def __init__(self, reason: SkipReason) -> None:
        super().__init__(reason)
        self.reason = reason
