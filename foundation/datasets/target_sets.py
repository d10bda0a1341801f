"""Frames of targets (`entity`, `time`, `value`, in that order): stored, loaded, fingerprinted."""

import hashlib
from io import BytesIO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foundation.datasets.models import Dataset, TargetFile
from foundation.uploads import storage


def store_targets(dataset: Dataset, targets: pl.DataFrame) -> storage.StoredFile:
    parquet = BytesIO()
    targets.write_parquet(parquet)
    return storage.store(dataset, parquet)


def load_test_targets(file: TargetFile) -> pl.DataFrame:
    stored = storage.StoredFile(file.storage_key, file.file_fingerprint)
    targets = pl.read_parquet(storage.read_verified(stored, owner_id=file.dataset_id))
    return targets.filter(pl.col("split") == "test").drop("split")


def fingerprint_columns(frame: pl.DataFrame) -> str:
    """SHA-256 of the row count, then of each column in turn, in little-endian binary."""
    digest = hashlib.sha256(frame.height.to_bytes(8, "little"))
    for column in frame:
        if column.dtype == pl.String:
            lengths, text = utf8_of(column)
            digest.update(lengths.astype("<i8").tobytes())
            digest.update(text)
        elif column.dtype == pl.Float64:
            # Adding zero turns -0.0 into 0.0.
            digest.update((column.to_numpy() + 0.0).astype("<f8").tobytes())
        else:
            digest.update(column.dt.epoch("us").to_numpy().astype("<i8").tobytes())
    return digest.hexdigest()


def utf8_of(texts: pl.Series) -> tuple[NDArray[np.int64], bytes]:
    """Each text's length in bytes, and all of them end to end."""
    lengths = texts.str.len_bytes().to_numpy().astype(np.int64)
    return lengths, texts.str.join("").cast(pl.Binary).item()
