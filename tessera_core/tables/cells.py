"""What the file formats hand to the cell rules, and what the rules hand back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol, cast

import polars as pl

from tessera_core.remedies import Remedy
from tessera_core.tables.layout import Layout, Limits

# What programs write for a null. Nobody names a class so, unlike "none" or "NA".
NULL_MARKERS = ("", "\\N", "NULL", "null", "(null)", "NaN", "nan", "<NA>", "#N/A")
_NULL_SPELLINGS = [*map(str.lower, NULL_MARKERS), "na", "n/a", "none", "nat", "-"]

# How exports write the whole numbers of a column that has passed through floating point.
_WHOLE_NUMBER_AS_FLOAT = r"^(?:-?(0)|(-?[1-9][0-9]*))\.0+$"

_UTF8 = (
    r"\A(?:[\x00-\x7f]|(?:[\xc2-\xdf]|\xe0[\xa0-\xbf]|\xed[\x80-\x9f]|(?:[\xe1-\xec\xee\xef]"
    r"|\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf])[\x80-\xbf])*\z"
)

# What a text cell takes beyond its characters, so that empty cells are not free.
_TEXT_CELL_BYTES = 8


@dataclass(frozen=True)
class Fault:
    reason: str
    message: str
    remedies: tuple[Remedy, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class RawRows:
    """A run of rows: their columns by key, as the file holds them, and the unreadable rows."""

    row_count: int
    cells: dict[str, pl.Series]
    row_faults: dict[Fault, pl.Series] = field(default_factory=dict)


class TableFile(Protocol):
    """A file whose header has been read. Its rows can be read any number of times."""

    layout: Layout
    names: list[str]  # of its columns, as they are written
    plain_names: list[str]  # those of the columns that hold plain values

    def parts(self, columns: Sequence[str], rows_per_part: int) -> Iterator[RawRows]: ...


@dataclass(frozen=True)
class Parsed:
    """A column's values, and a mask for each fault. A cell has the first fault that marks it."""

    values: pl.Series
    faults: dict[Fault, pl.Series] = field(default_factory=dict)


def decoded(cells: pl.Series) -> pl.Series:
    """Bytes become text, or null where they are not UTF-8. Other cells stay as they are."""
    if cells.dtype != pl.Binary:
        return cells
    try:
        return cells.cast(pl.String)
    except pl.exceptions.ComputeError:
        import pyarrow.compute as pc  # Slow to load, and a text file has no use for it.

        is_text = pl.Series(pc.match_substring_regex(cells.to_arrow(), _UTF8))
        return cells.set(~is_text, None).cast(pl.String)


def as_text(cells: pl.Series) -> pl.Series:
    """Cells as a CSV file would spell them, trimmed, so that one rule serves both formats."""
    return cells.cast(pl.String).fill_null("").str.strip_chars()


def spells_null(text: pl.Series) -> pl.Series:
    is_short = text.str.len_bytes() <= max(map(len, _NULL_SPELLINGS))
    return text.str.to_lowercase().is_in(_NULL_SPELLINGS) if is_short.any() else is_short


def without_lone_points(cells: pl.Series) -> pl.Series:
    """SAS and Stata write a missing number as a point. It becomes an empty cell."""
    if cells.dtype != pl.String:
        return cells
    is_a_point = (cells.str.strip_chars() == ".").fill_null(False)
    return cells.set(is_a_point, "") if is_a_point.any() else cells


def without_zero_fraction(text: pl.Series) -> pl.Series:
    """12.0 becomes 12; all other text stays as it is."""
    if not text.str.contains(".0", literal=True).any():
        return text
    return text.str.replace(_WHOLE_NUMBER_AS_FLOAT, "${1}${2}")


def null_where(mask: pl.Series, values: pl.Series) -> pl.Series:
    return values.set(mask, None) if mask.any() else values


def read_distinct(cells: pl.Series, rule: Callable[[pl.Series], Parsed]) -> Parsed:
    """Applies a costly rule to the text of each distinct cell once, where cells repeat."""
    text = cells.cast(pl.String).fill_null("")
    about = cast(int, text.approx_n_unique())
    if about * 2 > len(text):
        return rule(as_text(text))
    is_constant = about == 1 and (text == text[0]).all()
    distinct = text.head(1) if is_constant else text.unique()
    reading = rule(as_text(distinct))
    faults = {fault: mask for fault, mask in reading.faults.items() if mask.any()}
    if not faults and reading.values.equals(distinct, check_dtypes=True):
        return Parsed(text)
    if is_constant:
        positions = pl.zeros(len(text), pl.UInt32, eager=True)
    else:
        positions = text.cast(pl.Enum(distinct)).to_physical()
    return Parsed(
        reading.values.gather(positions),
        {fault: mask.gather(positions) for fault, mask in faults.items()},
    )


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
            # Left in pieces, on which polars works side by side.
            columns += pl.concat(pieces, rechunk=len(queues) > 1).get_columns()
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
