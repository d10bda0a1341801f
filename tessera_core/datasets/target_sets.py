"""Frames of targets (`entity`, `time`, `value`, in that order), and their fingerprints."""

import hashlib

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
        if column.dtype == pl.String:
            lengths, text = utf8_of(column.fill_null(""))
            digest.update(lengths.astype("<i8").tobytes())
            digest.update(text)
        elif column.dtype.is_float():
            # Adding zero turns -0.0 into 0.0, and NaN has many spellings where infinity has one.
            numbers = column.fill_nan(np.inf).fill_null(np.inf).to_numpy() + 0.0
            digest.update(numbers.astype(numbers.dtype.newbyteorder("<")).tobytes())
        else:
            digest.update(column.to_physical().to_numpy().astype("<i8").tobytes())
    return digest.hexdigest()


def utf8_of(texts: pl.Series) -> tuple[NDArray[np.int64], bytes]:
    """Each text's length in bytes, and all of them end to end."""
    lengths = texts.str.len_bytes().to_numpy().astype(np.int64)
    return lengths, texts.str.join("").cast(pl.Binary).item()
