"""The test targets, checked and put in one order whatever order they came in."""

from copy import copy
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from metrics_core.arrays import (
    MISSING,
    ONE_EACH,
    Codes,
    Copies,
    Flags,
    Floats,
    Integers,
    count,
    encode_names,
    read_column,
    read_numbers,
    run_ends,
    take,
)
from metrics_core.copies import read_weights
from metrics_core.registry import MAX_PREDICTION_TIMES, Task
from metrics_core.results import ClassName
from metrics_core.weights import MAX_WEIGHT

MAX_TARGETS = np.iinfo(np.int32).max // MAX_WEIGHT  # the kernels add weights in 32 bits
_MOST_VALUE = 1e100  # so that no sum or square of weighted values overflows
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_MISSING = "times holds a missing value."
_NOT_TIMES = "times must hold 64-bit integers, dates, datetimes or datetime64 values."


class Targets:
    """Rows sorted by entity, then time. Entities are numbered from 0 in id order."""

    def __init__(
        self,
        y: ArrayLike,
        entities: ArrayLike | None,
        times: ArrayLike | None,
        task: Task,
        *,
        weights: ArrayLike | None = None,
        weights_must_count: bool = False,
        values: ArrayLike | None = None,
    ) -> None:
        self.task = task
        self.classes, outcome = _read_outcomes(y, task)
        self.size = len(outcome)
        if not 0 < self.size <= MAX_TARGETS:
            raise ValueError(f"y must hold between 1 and {MAX_TARGETS:,} targets.")
        entity = _number_entities(entities, self.size)
        time = None if times is None else read_times(times, self.size)
        copies = None
        if weights is not None:
            copies = read_weights(weights, self.size, must_count=weights_must_count)
        self._order = _sorting_order(
            entity, time, copies, outcome if task == "regression" else None
        )

        self.outcome: NDArray[Any] = self.align(outcome)  # flags, class codes or amounts
        self.entity: Codes = self.align(entity)
        self.time: Integers | None = None if time is None else self.align(time)
        self.copies: Floats | None = None if copies is None else self.align(copies)
        self.counts_are_whole = copies is None or bool((copies == np.floor(copies)).all())
        # What each target brings if it is on a list, when that differs between positives.
        self.values: Floats | None = None
        if values is not None:
            self.values = self.align(_read_values(values, outcome))
        self.n_entities = self.n_latest = int(self.entity[-1]) + 1
        self.has_negative_outcome = task == "regression" and bool((outcome < 0).any())

        last_of_entity = run_ends(self.entity)
        last_of_instant = last_of_entity
        if self.time is not None:
            last_of_instant = last_of_entity | run_ends(self.time)
        self._rows_are_distinct = bool(last_of_instant.all())
        self._last_of_entity = last_of_entity
        self.knows_latest = not (last_of_entity[1:] & ~last_of_instant[:-1]).any()

    def part(self, rows: Integers) -> "Targets":
        """These rows alone. An entity's latest target is still its latest of all, here or not."""
        part = copy(self)
        part._order, part.size = None, len(rows)
        part.outcome, part._last_of_entity = self.outcome[rows], self._last_of_entity[rows]
        part.entity = _number_entities(self.entity[rows], part.size)
        part.time = None if self.time is None else self.time[rows]
        part.n_entities, part.n_latest = int(part.entity[-1]) + 1, count(part._last_of_entity)
        part.copies = None if self.copies is None else self.copies[rows]
        part.values = None if self.values is None else self.values[rows]
        for cached in ("prediction_times", "latest_copies"):
            vars(part).pop(cached, None)
        return part

    def align(self, values: NDArray[Any]) -> NDArray[Any]:
        """From the caller's row order to ours."""
        return values if self._order is None else values[self._order]

    def counted(self) -> Flags:
        """A new array. A target that weighs 0 is in no scope."""
        return np.ones(self.size, dtype=np.bool_) if self.copies is None else self.copies > 0

    def copies_at(self, rows: Flags | Codes) -> Copies:
        return ONE_EACH if self.copies is None else take(self.copies, rows)

    def weighted(self, amounts: NDArray[Any]) -> NDArray[Any]:
        """An amount for each target, made into one for all its copies."""
        return amounts if self.copies is None else amounts * self.copies

    def total(self, rows: Flags) -> float:
        """How many these rows stand for."""
        return count(rows) if self.copies is None else self.as_count(self.copies[rows].sum())

    def as_count(self, total: float) -> float:
        """An `int`, unless weights have fractions."""
        return round(total) if self.counts_are_whole else float(total)

    @cached_property
    def latest_copies(self) -> float:
        return self.total(self.is_latest & self.counted())

    def require_latest(self) -> None:
        if not self.knows_latest:
            raise ValueError(
                "Decision metrics and bands use each entity's latest target, and an entity has "
                "several that could be it. Pass times that tell them apart."
            )

    @property
    def is_latest(self) -> Flags:
        self.require_latest()
        return self._last_of_entity

    @cached_property
    def prediction_times(self) -> list[int] | None:
        """The distinct times, or None when there are too many to measure one by one."""
        if self.time is None:
            raise ValueError("AUC within prediction times needs times.")
        in_order = np.sort(self.time)
        distinct = in_order[run_ends(in_order)]
        return distinct.tolist() if len(distinct) <= MAX_PREDICTION_TIMES else None

    def count_entities(self, rows: Flags) -> int:
        """How many have any of these rows."""
        return count(rows if self.n_entities == self.size else run_ends(self.entity[rows]))

    def sum_by_entity(self, values: Floats | Flags) -> Floats:
        amounts = values.astype(np.float64, copy=False)
        if self.n_entities == self.size:
            return amounts
        if not self._rows_are_distinct and values.dtype.kind == "f":
            # Rounding depends on the order of a sum, and nothing else orders these rows.
            amounts = amounts[np.lexsort((amounts, self.entity))]
        return np.bincount(self.entity, amounts).astype(np.float64, copy=False)


def _read_outcomes(y: ArrayLike, task: Task) -> tuple[tuple[ClassName, ...], NDArray[Any]]:
    if task == "multiclass":
        classes, codes = encode_names(read_column(y, "y"), "y")
        if (codes == MISSING).any():
            raise ValueError("y holds a missing value.")
        return tuple(classes), codes
    numbers = read_numbers(y, "y")
    if np.isnan(numbers).any():
        raise ValueError("y holds a missing value.")
    if task == "regression":
        return (), numbers
    if not ((numbers == 0) | (numbers == 1)).all():
        raise ValueError("For a binary task, y must hold only 0 and 1, or false and true.")
    return (), numbers == 1


def _read_values(given: ArrayLike, positive: Flags) -> Floats:
    values = np.where(positive, read_numbers(given, "value_per_positive", len(positive)), 0.0)
    if np.isnan(values).any():
        raise ValueError("value_per_positive is missing for a positive target.")
    if (values < 0).any():
        raise ValueError("value_per_positive is negative for a positive target. The least is 0.")
    if values.max() > _MOST_VALUE:
        raise ValueError(f"value_per_positive is over {_MOST_VALUE:g}. Give it in larger units.")
    return values


def _number_entities(entities: ArrayLike | None, size: int) -> Codes:
    if entities is None:
        return np.arange(size, dtype=np.uint32)
    ids = read_column(entities, "entities", size)
    if ids.dtype.kind in "iu" and (ids[:-1] < ids[1:]).all():
        return np.arange(size, dtype=np.uint32)
    if ids.dtype.kind in "iu" and (ids[:-1] <= ids[1:]).all():
        codes = np.zeros(size, dtype=np.uint32)
        np.cumsum(ids[:-1] != ids[1:], out=codes[1:])
        return codes
    _, positions = encode_names(ids, "entities")
    if (positions == MISSING).any():
        raise ValueError("entities holds a missing value.")
    return positions.astype(np.uint32)


def _sorting_order(entity: Codes, time: Integers | None, *summed: Floats | None) -> Integers | None:
    """The order by entity and time, or None when the rows are in it already.

    Rows that share both are ordered by what is `summed` down a ranking, for the same rounding.
    """
    in_order = entity[:-1] <= entity[1:]
    if time is not None:
        in_order &= (entity[:-1] != entity[1:]) | (time[:-1] <= time[1:])
    keys: list[NDArray[Any]] = [entity] if time is None else [time, entity]
    order = None
    if not in_order.all():
        order = np.argsort(entity) if time is None else np.lexsort(keys)
    if tie_breaks := [each for each in summed if each is not None]:
        ends = [run_ends(key if order is None else key[order]) for key in keys]
        if not (ends[0] | ends[-1]).all():
            return np.lexsort([*tie_breaks, *keys])
    return order


def read_times(values: ArrayLike, length: int) -> Integers:
    """Integers and datetime64 keep their unit. Dates and datetimes become microseconds."""
    dtype: Any = getattr(values, "dtype", None)
    if hasattr(dtype, "tz"):  # a zoned pandas column, which would otherwise become objects
        values = np.asarray(values, dtype=dtype.base)
    column = read_column(values, "times", length)
    if column.dtype.kind == "O":
        return _microseconds_since_epoch(column)
    if column.dtype.kind == "M":
        if np.isnat(column).any():
            raise ValueError(_MISSING)
    elif column.dtype.kind not in "iu" or column.max() > np.iinfo(np.int64).max:
        raise ValueError(_NOT_TIMES)
    if column.min() == column.max():  # as is usual, and then it takes no memory
        return np.broadcast_to(column[:1].astype(np.int64), length)
    return column.astype(np.int64)


def _microseconds_since_epoch(column: NDArray[Any]) -> Integers:
    moments = [_moment(cell) for cell in column]
    zoned = {moment.utcoffset() is not None for moment in moments}
    if len(zoned) > 1:
        raise ValueError("times must all have a time zone, or all have none.")
    epoch = _EPOCH if True in zoned else _EPOCH.replace(tzinfo=None)
    return np.array([(moment - epoch) // _MICROSECOND for moment in moments], dtype=np.int64)


def _moment(cell: object) -> datetime:
    if cell is None or (isinstance(cell, date | float) and cell != cell):  # NaT and NaN
        raise ValueError(_MISSING)
    if not isinstance(cell, date):
        raise ValueError(_NOT_TIMES)
    return cell if isinstance(cell, datetime) else datetime.combine(cell, time())
