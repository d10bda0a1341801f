"""Reads prediction times as integers, from any of the usual containers."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from metrics_core.arrays import Integers, read_column

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_MISSING = "times holds a missing value."
_NOT_TIMES = "times must hold 64-bit integers, dates, datetimes or datetime64 values."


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
