"""The array types of this package, and the reading of array-likes into them."""

from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from metrics_core.results import ClassName

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Integers = NDArray[np.int64]
Codes = NDArray[np.uint32]  # unsigned, so that a kernel indexes with no test for wrap-around
Counts = NDArray[np.int32]
Finds = Counts | Floats  # what a list gains from each row: 1 for a positive, or its amount
Weights = NDArray[np.uint8]  # [entity, lane]
Copies = Counts | Floats  # each row's sampling weight, or ONE_EACH

# In place of sampling weights. Its type compiles a kernel that counts in integers.
ONE_EACH: Counts = np.empty(0, dtype=np.int32)

MISSING = -1
_CHUNK = 2**16

Value = TypeVar("Value")


class lazy(Generic[Value]):
    """A `cached_property` for arms' own arrays. Python 3.11's makes all arms wait for one lock."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: object, owner: type) -> Value:
        value: Value = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return value


def read_column(values: ArrayLike, what: str, length: int | None = None) -> NDArray[Any]:
    try:
        column = np.asarray(values)
        if column.dtype.kind == "U" and not isinstance(values, np.ndarray):
            column = np.asarray(values, dtype=object)  # or NumPy would turn a NaN into "nan"
    except ValueError as error:
        raise ValueError(f"{what} must be one-dimensional.") from error
    if column.ndim != 1:
        raise ValueError(f"{what} must be one-dimensional.")
    if length is not None and len(column) != length:
        raise ValueError(f"{what} has {len(column)} values, but y has {length}.")
    if np.ma.is_masked(values):
        raise ValueError(f"{what} is a masked array. Fill its gaps with NaN.")
    return column


def read_numbers(values: ArrayLike, what: str, length: int | None = None) -> Floats:
    """A new array of floats, each finite or NaN."""
    column = read_column(values, what, length)
    if column.dtype.kind not in "biufO" or (
        column.dtype.kind == "O" and any(isinstance(cell, str | bytes) for cell in column)
    ):
        raise ValueError(f"{what} must hold numbers.")
    try:
        numbers = column.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{what} must hold numbers.") from error
    if np.isinf(numbers).any():
        raise ValueError(f"{what} holds an infinite value.")
    numbers += 0.0  # makes -0.0 into 0.0
    return numbers


def encode_names(column: NDArray[Any], what: str) -> tuple[list[ClassName], Integers]:
    """The distinct names in order, and each cell's position among them, or MISSING.

    Text sorts by code point, which is also UTF-8 byte order.
    """
    if column.dtype.kind in "biu":
        distinct, codes = np.unique(column, return_inverse=True)
        return distinct.tolist(), codes
    cells = column.tolist()
    try:
        present = {cell for cell in set(cells) if cell is not None and cell == cell}
    except TypeError as error:
        raise ValueError(f"{what} must hold text or whole numbers.") from error
    names: list[ClassName]
    if all(isinstance(cell, str) for cell in present):
        names = sorted(map(str, present))
    elif all(_is_exact_integer(cell) for cell in present):
        names = sorted(map(int, present))
    else:
        raise ValueError(f"{what} must hold only text or only whole numbers.")
    position = {name: code for code, name in enumerate(names)}
    return names, np.array([position.get(cell, MISSING) for cell in cells], dtype=np.int64)


def _is_exact_integer(cell: object) -> bool:
    if isinstance(cell, float):
        return cell.is_integer() and abs(cell) < 2**53
    return isinstance(cell, int | np.integer)


def chunks(stop: int, *, start: int = 0, at_least: int = 0) -> Iterator[slice]:
    """So few rows at a time that what is computed from them stays in the cache."""
    size = max(_CHUNK, at_least)
    return (slice(first, min(first + size, stop)) for first in range(start, stop, size))


def in_chunks(function: Callable[..., NDArray[Any]], *columns: NDArray[Any]) -> NDArray[Any]:
    """A function of each row on its own, with no temporary as long as the columns."""
    first = function(*(each[:_CHUNK] for each in columns))
    values = np.empty(len(columns[0]), dtype=first.dtype)
    values[:_CHUNK] = first
    for some in chunks(len(values), start=_CHUNK):
        values[some] = function(*(each[some] for each in columns))
    return values


def take(values: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
    """`values[rows]`, for flags or positions. Flags that are all set make no copy."""
    if rows.dtype == np.bool_:
        return values if rows.all() else values[rows]
    return in_chunks(values.take, rows)


def count(flags: Flags) -> int:
    return int(np.count_nonzero(flags))


def run_ends(values: NDArray[Any]) -> Flags:
    """Flags the last of each run of equal values."""
    ends = np.ones(len(values), dtype=np.bool_)
    np.not_equal(values[:-1], values[1:], out=ends[:-1])
    return ends


def divide(numerator: Floats, denominator: Floats, *, otherwise: float) -> Floats:
    """The quotient, with `otherwise` wherever the denominator is zero."""
    quotient = np.full(np.shape(numerator), otherwise, dtype=np.float64)
    return np.divide(numerator, denominator, out=quotient, where=denominator != 0)
