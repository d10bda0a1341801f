"""Regroups the pieces in which a file is decoded into parts of a set number of rows."""

from collections.abc import Iterator, Sequence

import polars as pl

from tessera_core.tables.layout import Limits

# What a text cell takes beyond its characters, so that empty cells are not free.
_TEXT_CELL_BYTES = 8


def regroup(
    streams: Sequence[Iterator[pl.DataFrame]], rows_per_part: int, limits: Limits
) -> Iterator[pl.DataFrame]:
    """Each stream gives other columns of the same rows, in pieces of any length."""
    queues = [_RowQueue(stream) for stream in streams]
    while part := _next_part(queues, rows_per_part, limits):
        yield pl.DataFrame(part)


def _next_part(queues: Sequence["_RowQueue"], rows: int, limits: Limits) -> list[pl.Series]:
    columns = []
    decoded_bytes = 0
    for queue in queues:
        pieces = []
        for piece in queue.take(rows):
            decoded_bytes += _decoded_bytes(piece)
            limits.check_decoded_bytes(decoded_bytes)
            pieces.append(piece)
        if pieces:
            columns += pl.concat(pieces, rechunk=True).get_columns()
    return columns


def _decoded_bytes(piece: pl.DataFrame) -> int:
    text_columns = sum(dtype in (pl.String, pl.Binary) for dtype in piece.dtypes)
    return int(piece.estimated_size()) + piece.height * text_columns * _TEXT_CELL_BYTES


class _RowQueue:
    def __init__(self, stream: Iterator[pl.DataFrame]) -> None:
        self._stream = stream
        self._waiting = pl.DataFrame()

    def take(self, rows: int) -> Iterator[pl.DataFrame]:
        """The next rows, which are fewer than asked for only at the end."""
        while rows:
            if self._waiting.height:
                piece, self._waiting = self._waiting.head(rows), self._waiting.slice(rows)
                rows -= piece.height
                yield piece
            elif (decoded := next(self._stream, None)) is not None:
                self._waiting = decoded
            else:
                return
