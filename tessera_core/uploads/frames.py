"""Frames as files: kept as Parquet, or written out for a download."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain, islice
from typing import IO

import numpy as np
import polars as pl

from tessera_core.memory import in_turn
from tessera_core.tables.writing import write_table
from tessera_core.uploads import storage

CELLS_PER_PART = 1 << 16
_FEWEST_ROWS_PER_PART = 1 << 10
# Reading in parts holds a page of every column.
_PAGE_BYTES = 1 << 16
# Text that is picked from a frame keeps all of that frame's in memory, until it is written anew.
_own_text = pl.col(pl.String) + ""


def store_frame(files: storage.Drafts, frame: pl.DataFrame) -> storage.StoredFile:
    with storage.spool() as spool:
        frame.write_parquet(spool, compression="lz4", statistics=False, data_page_size=_PAGE_BYTES)
        return files.store(spool)


def load_frame(file: storage.StoredFile, *, owner_id: str) -> pl.DataFrame:
    return pl.read_parquet(storage.read_verified(file, owner_id=owner_id))


def frame_parts(file: storage.StoredFile, *, owner_id: str) -> Iterator[pl.DataFrame]:
    """Its rows in order, in little memory. Even a frame with no rows has a part."""
    with storage.open_verified(file, owner_id=owner_id) as content:
        yield from _parts_of(content)


def _parts_of(content: IO[bytes], *, rows: int | None = None) -> Iterator[pl.DataFrame]:
    import pyarrow.parquet as pq  # Slow to load, and only downloads need it.

    stored = pq.ParquetFile(content, pre_buffer=False, buffer_size=_PAGE_BYTES)
    if not stored.metadata.num_rows:
        yield pl.DataFrame(stored.read())
        return
    rows = rows or _rows_per_part(stored.metadata.num_columns)
    yield from map(pl.DataFrame, stored.iter_batches(rows, use_threads=False))


def _rows_per_part(columns: int) -> int:
    return max(CELLS_PER_PART // columns, _FEWEST_ROWS_PER_PART)


def aligned(streams: Sequence[Iterator[pl.DataFrame]], key: str) -> Iterator[list[pl.DataFrame]]:
    """Of frames that are sorted by `key`, the parts that have the same range of its values."""
    held = [next(each) for each in streams]
    unfinished = set(range(len(streams)))
    while unfinished:
        lasts = {place: held[place][key].tail(1).to_list() for place in unfinished}
        behind = min(lasts, key=lasts.__getitem__)
        if (more := next(streams[behind], None)) is None:
            unfinished.remove(behind)
            continue
        if lasts[behind]:  # Rows with its last value may go on in the next part.
            ends = [each[key].search_sorted(lasts[behind][0], "left") for each in held]
            yield [each[:end] for each, end in zip(held, ends, strict=True)]
            held = [each[end:] for each, end in zip(held, ends, strict=True)]
        held[behind] = pl.concat([held[behind], more], rechunk=True)
        if not held[behind][key].is_sorted():
            raise ValueError(f"A stored frame is not in the order of its {key}.")
    yield held


def sorted_parts(parts: Iterator[pl.DataFrame], key: str) -> Iterator[pl.DataFrame]:
    """A stable sort by a number that is then left out, with nulls last. Only that is held whole."""
    some = list(islice(parts, 2))
    if len(some) == 1:
        yield some[0].sort(key, nulls_last=True, maintain_order=True).drop(key)
        return
    keys: list[pl.Series] = []

    def without_key(part: pl.DataFrame) -> pl.DataFrame:
        keys.append(part[key])
        return part.drop(key)

    with storage.spool() as dealt:
        with download_of(map(without_key, chain(some, parts)), file_format="parquet") as spool:
            piles = _deal(spool, _ranks(keys).alias(key), dealt)
        for pile in piles:
            pieces = (pl.read_ipc_stream(_read(dealt, *piece)) for piece in pile)
            rows = pl.concat(pieces).sort(key).drop(key)
            step = _rows_per_part(rows.width)
            yield from (rows[at : at + step] for at in range(0, rows.height or 1, step))


def _ranks(keys: list[pl.Series]) -> pl.Series:
    """It empties the list as it goes. polars would take several times the memory."""
    numbers = np.concatenate([keys.pop(0).to_numpy() for _ in range(len(keys))])
    order = np.argsort(numbers, kind="stable")
    ranks = numbers.view(np.uint32)[: len(order)]
    ranks[order] = np.arange(len(order), dtype=np.uint32)
    return pl.Series(ranks.copy())


def _deal(content: IO[bytes], ranks: pl.Series, dealt: IO[bytes]) -> list[list[tuple[int, int]]]:
    """Writes the rows into piles of near ranks. A pile is the start and size of its pieces."""
    piles: list[list[tuple[int, int]]] = [[] for _ in range(0, len(ranks) or 1, CELLS_PER_PART)]
    for part in _parts_of(content, rows=CELLS_PER_PART // 2):
        ranked, ranks = part.with_columns(ranks[: part.height]), ranks[part.height :]
        pieces = dict(ranked.group_by(pl.col(ranks.name) // CELLS_PER_PART)) or {(0,): ranked}
        for (pile,), piece in pieces.items():
            written = piece.with_columns(_own_text).write_ipc_stream(None, compression="lz4")
            piles[pile].append((dealt.tell(), dealt.write(written.getvalue())))
    return piles


def _read(file: IO[bytes], start: int, size: int) -> bytes:
    file.seek(start)
    return file.read(size)


def download_of(parts: Iterable[pl.DataFrame], *, file_format: str) -> IO[bytes]:
    """A temporary file that holds a frame as users take it away."""
    with in_turn("download"), ExitStack() as unless_it_is_written:
        spool = unless_it_is_written.enter_context(storage.spool())
        write_table(parts, spool, file_format=file_format)
        unless_it_is_written.pop_all()
    spool.seek(0)
    return spool
