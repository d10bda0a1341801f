"""The grammar of CSV records, for what the parser does not tell: where a record ends.

A quote opens only at the start of a cell, so counting quotes would not find the ends. Text after a
closing quote is tolerated within one line. After a line break it shows that a stray quote has
swallowed rows, and the record is not well formed.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray


def well_formed_length(lines: bytes, delimiter: str) -> int:
    """The length of the whole, well-formed records with which some UTF-8 lines begin."""
    if b'"' not in lines:
        return len(lines)
    rest = _as_series(lines).str.replace(rf"\A(?:{_record(delimiter)})*", "")
    return len(lines) - int(rest.str.len_bytes().item())


def split_records(block: bytes, delimiter: str) -> pl.Series:
    """The records of a well-formed block, without those whose cells are all blank."""
    records = _as_series(block).str.extract_all(_record(delimiter)).explode()
    blank_cell = r'(?:"\s*")?\s*'
    return records.filter(~records.str.contains(rf"\A{blank_cell}(?:[{delimiter}]{blank_cell})*\z"))


def record_bounds(block: bytes, delimiter: str) -> NDArray[np.int64]:
    """Where each record of a well-formed block starts, and then the block's length.

    A record runs up to the next, so it has the empty lines that follow it.
    """
    if b'"' in block and _has_quoted_line_break(block, delimiter):
        records = _as_series(block).str.extract_all(_record(delimiter)).explode()
        bounds = np.append(0, records.str.len_bytes().cum_sum().to_numpy())
        return bounds[1:] if block[0] in b"\r\n" else bounds
    text = np.frombuffer(block, np.uint8)
    is_break = text == ord("\n")
    if b"\r" in block:
        is_break |= text == ord("\r")
    breaks = np.append(-1, np.flatnonzero(is_break))
    return np.append(breaks[:-1][np.diff(breaks) > 1] + 1, len(block))


def count_cells(records: pl.Series, delimiter: str) -> pl.Series:
    return records.str.count_matches(rf"{_cell(delimiter)}(?:[{delimiter}]|[\r\n]+)")


def with_doubled_quotes(lines: bytes) -> bytes:
    """Each \\" as "", which keeps every offset. In \\\\" it is the backslash that is escaped."""
    # Text has no NULs.
    return lines.replace(b"\\\\", b"\0").replace(b'\\"', b'""').replace(b"\0", b"\\\\")


def count_faulty_records(block: bytes, delimiter: str, width: int) -> int:
    """Those that have text after a closing quote, or not `width` cells."""
    records = split_records(block, delimiter)
    cell = rf'(?:"(?:[^"]|"")*"|(?:[^"{delimiter}\r\n][^{delimiter}\r\n]*)?)'
    is_strict = records.str.contains(rf"\A{cell}(?:[{delimiter}]{cell})*[\r\n]+\z")
    return int((~is_strict | (count_cells(records, delimiter) != width)).sum())


def _has_quoted_line_break(block: bytes, delimiter: str) -> bool:
    """Never wrongly false."""
    opens_past_line = rf'(?:\A|[{delimiter}\r\n])"(?:[^"\r\n]|"")*[\r\n]'
    return bool(_as_series(block).str.contains(opens_past_line).item())


def _record(delimiter: str) -> str:
    return rf"{_cell(delimiter)}(?:[{delimiter}]{_cell(delimiter)})*[\r\n]+"


def _cell(delimiter: str) -> str:
    bare = rf'[^"{delimiter}\r\n][^{delimiter}\r\n]*'
    return rf'(?:"(?:[^"]|"")*"|(?:"(?:[^"\r\n]|"")*")?{bare})?'


def _as_series(lines: bytes) -> pl.Series:
    return pl.Series([lines]).cast(pl.String)
