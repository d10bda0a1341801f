"""Feature columns as one matrix of moderate numbers, by rules learned on train."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from metrics_core.arrays import Floats

_MOST_LEVELS = 1000
_MIN_PER_LEVEL = 3
_ROWS_FOR_A_UNIT = 4096
_LARGEST = 1e30


@dataclass(frozen=True)
class Numeric:
    """Numbers as multiples of a small but ordinary one, and NaN where missing."""

    name: str
    unit: float

    def encode(self, cells: pl.Series) -> Floats:
        with np.errstate(over="ignore"):
            return np.clip(_numbers(cells) / self.unit, -_LARGEST, _LARGEST)


@dataclass(frozen=True)
class Category:
    """Text as its place among the common levels, with one more place for all the others."""

    name: str
    levels: list[str | None]

    def encode(self, cells: pl.Series) -> Floats:
        places = range(len(self.levels))
        return (
            cells.cast(pl.String)
            .replace_strict(self.levels, places, default=len(places), return_dtype=pl.Float64)
            .to_numpy()
        )


Column = Numeric | Category


def learn_columns(features: pl.DataFrame) -> list[Column]:
    """The columns that vary. Being missing counts as a value."""
    learned = (
        _learn_category(cells) if cells.dtype == pl.String else _learn_numeric(cells)
        for cells in features.iter_columns()
    )
    return [column for column in learned if column is not None]


def encode_columns(columns: Sequence[Column], features: pl.DataFrame) -> Floats:
    matrix = np.empty((features.height, len(columns)), order="F")
    for position, column in enumerate(columns if features.height else ()):
        matrix[:, position] = column.encode(features.get_column(column.name))
    return matrix


def _numbers(cells: pl.Series) -> Floats:
    return cells.cast(pl.Float64).to_numpy()


def _learn_numeric(cells: pl.Series) -> Numeric | None:
    numbers = _numbers(cells)
    present = numbers[~np.isnan(numbers)]
    if not len(present) or (len(present) == len(numbers) and present.min() == present.max()):
        return None
    sizes = np.abs(present[present != 0])
    sizes = sizes[:: 1 + len(sizes) // _ROWS_FOR_A_UNIT]
    unit = np.quantile(sizes, 0.1, method="lower") if len(sizes) else 1.0
    return Numeric(cells.name, float(unit))


def _learn_category(cells: pl.Series) -> Category | None:
    tally = cells.alias("level").value_counts()
    common = tally.filter(pl.col("count") >= _MIN_PER_LEVEL)
    if tally.height < 2 or common.is_empty():
        return None
    common = common.sort("count", "level", descending=[True, False]).head(_MOST_LEVELS)
    return Category(cells.name, common["level"].to_list())
