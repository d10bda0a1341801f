"""Frames as files: kept as Parquet, or written out for a download."""

from typing import IO

import polars as pl

from tessera_core.tables.writing import write_table
from tessera_core.uploads import storage


def store_frame(files: storage.Drafts, frame: pl.DataFrame) -> storage.StoredFile:
    with storage.spool() as spool:
        frame.write_parquet(spool, compression="lz4", statistics=False)
        return files.store(spool)


def load_frame(file: storage.StoredFile, *, owner_id: str) -> pl.DataFrame:
    return pl.read_parquet(storage.read_verified(file, owner_id=owner_id))


def download_of(frame: pl.DataFrame, *, file_format: str) -> IO[bytes]:
    """A temporary file that holds the frame as users take it away."""
    spool = storage.spool()
    write_table(frame, spool, file_format=file_format)
    spool.seek(0)
    return spool
