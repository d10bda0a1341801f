"""Frames of targets (`entity`, `time`, `value`, in that order), and their fingerprints."""

import hashlib
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tessera_core.datasets.models import Label
from tessera_core.tables.columns import column_key

TIME = pl.Datetime("us", "UTC")
TARGET_COLUMNS = ["entity", "time", "value"]
# What a label table's other columns are called in its targets, before their own keys.
FEATURE_PREFIX, SLICE_PREFIX = "column_", "slice_"
WEIGHT, WORTH = "weight", "worth"
_ROWS_AT_ONCE = 1 << 17


def stored_name(prefix: str, column: str) -> str:
    return prefix + column_key(column)


def cutoff_offset(label: Label) -> int:
    """Microseconds from a target's time to its cutoff, which parts history from outcome."""
    return int(label.sits_on_events)


def feature_keys(label: Label, targets: pl.DataFrame) -> pl.DataFrame:
    """The `entity` and `cutoff` of each target that is not masked."""
    if "masked" in targets:
        targets = targets.filter(pl.col("masked").is_null())
    return targets.select("entity", cutoff=pl.col("time").dt.epoch("us") + cutoff_offset(label))


def fingerprint_columns(frame: pl.DataFrame) -> str:
    """SHA-256 of the row count, then of each column in turn, in little-endian binary."""
    digest = hashlib.sha256(frame.height.to_bytes(8, "little"))
    for column in frame:
        # In parts, which stay in the processor's cache.
        parts = [column.slice(at, _ROWS_AT_ONCE) for at in range(0, len(column), _ROWS_AT_ONCE)]
        for part in parts:
            digest.update(_as_numbers(part).data)
        for part in parts if column.dtype == pl.String else ():
            digest.update(part.str.join("").cast(pl.Binary).item())
    return digest.hexdigest()


def _as_numbers(column: pl.Series) -> NDArray[Any]:
    """Of text, the lengths."""
    if column.dtype == pl.String:
        return column.str.len_bytes().fill_null(0).to_numpy().astype("<i8")
    if not column.dtype.is_float():
        return column.to_physical().to_numpy().astype("<i8", copy=False)
    # Adding zero turns -0.0 into 0.0, and NaN has many spellings where infinity has one.
    numbers: NDArray[Any] = column.to_numpy() + 0.0
    numbers[np.isnan(numbers)] = np.inf
    return numbers.astype(numbers.dtype.newbyteorder("<"), copy=False)
