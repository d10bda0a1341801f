"""A numeric column as a few named ranges, so that it can be sliced by."""

import math
from collections.abc import Sequence
from itertools import pairwise
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from metrics_core.arrays import MISSING, Floats, read_numbers
from metrics_core.results import ClassName

_SLACK = 0.25  # of a range's share of the values, by which an edge may move to be round


class Coded(NamedTuple):
    """A column as its values in order, and each cell's position among them, or -1 for none."""

    names: Sequence[ClassName]
    codes: NDArray[Any]


def needs_bins(column: NDArray[Any], *, most: int) -> bool:
    """Whether it holds numbers that have fractions, or over `most` different ones."""
    if column.dtype.kind == "O":
        if not all(cell is None or isinstance(cell, Real) for cell in column):
            return False
        column = column.astype(np.float64)
    if column.dtype.kind not in "iuf":
        return False
    distinct = np.unique(column[column == column])
    return len(distinct) > most or bool((distinct != np.floor(distinct)).any())


def bin_numbers(values: ArrayLike, ranges: int = 5) -> Coded:
    """At most so many ranges of about equal size, with round edges. Each includes its lower edge.

    >>> bin_numbers(range(100), 3).names
    ['under 30', '30 to under 70', '70 and over']
    """
    numbers = read_numbers(values, "values")
    ascending = np.sort(numbers[~np.isnan(numbers)])
    if not len(ascending):
        return Coded([], np.full(len(numbers), MISSING))
    wanted = (_edge(ascending, step / ranges, _SLACK / ranges) for step in range(1, ranges))
    # Two edges with no value between them are one.
    by_place = {int(np.searchsorted(ascending, edge)): edge for edge in wanted}
    edges = sorted(edge for place, edge in by_place.items() if 0 < place < len(ascending))
    names = [f"{_text(low)} to under {_text(high)}" for low, high in pairwise(edges)]
    if edges:
        names = [f"under {_text(edges[0])}", *names, f"{_text(edges[-1])} and over"]
    codes = np.where(np.isnan(numbers), MISSING, np.searchsorted(edges, numbers, side="right"))
    return Coded(names or [_text(ascending[0])], codes)


def _edge(ascending: Floats, share: float, slack: float) -> float:
    """The roundest number that has about this share of the values below it."""
    low, middle, high = (
        float(ascending[int(each * len(ascending))])
        for each in (share - slack, share, share + slack)
    )
    if low == high:  # a common value: the edge goes on its nearer side
        start, end = (int(np.searchsorted(ascending, low, side)) for side in ("left", "right"))
        is_nearer_start = share * len(ascending) <= (start + end) / 2
        place = start if start and (is_nearer_start or end == len(ascending)) else end
        if place == len(ascending):
            return low
        low, high = float(ascending[place - 1]), float(ascending[place])
        middle = high
    largest = math.floor(math.log10(max(abs(low), abs(high))))
    for power in range(largest, largest - 15, -1):
        for multiple in (10, 5):
            if not (step := float(f"{multiple}e{power - 1}")):
                return high
            below = math.floor(middle / step)
            near = (float(f"{each * multiple}e{power - 1}") for each in (below, below + 1))
            if fitting := [each for each in near if low < each <= high]:
                return min(fitting, key=lambda each: abs(each - middle))
    return high


def _text(number: float) -> str:
    """With no commas, so that a year reads as one and a name can be typed."""
    return f"{number:.15g}"
