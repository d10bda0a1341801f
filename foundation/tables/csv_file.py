"""Reads the mapped columns of a CSV file as text, a block of records at a time."""

import codecs
from collections.abc import Iterator, Sequence
from contextlib import suppress

import charset_normalizer
import polars as pl
import pyarrow as pa
import pyarrow.csv

from foundation.tables.cells import Fault, RawTable
from foundation.tables.columns import locate_columns
from foundation.tables.csv_header import Row, check_header_is_whole, find_header, header_at
from foundation.tables.csv_records import count_cells, split_records, well_formed_length
from foundation.tables.layout import Layout, Limits
from foundation.tables.violations import UnusableFile, Violation

BLOCK_BYTES = 8 << 20

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_REPEATED_HEADER = Fault(
    "repeated_header", "This row repeats the header, as when files are joined. Remove it."
)


def read_csv(
    data: bytes, columns: Sequence[str], limits: Limits, layout: Layout | None
) -> RawTable:
    encoding = layout.encoding if layout and layout.encoding else _detect_encoding(data)
    text = _as_utf8(data, encoding)
    if layout and layout.delimiter and layout.header_row:
        header = header_at(text, layout.delimiter, layout.header_row)
    else:
        header = find_header(text, columns)
    limits.check_columns(len(header.cells))
    check_header_is_whole(text, header)
    positions = locate_columns(header.cells, columns)
    rows = _read_rows(text, header, list(positions.values()) or [0], limits)
    return RawTable(
        layout=Layout(encoding, header.delimiter, header.line),
        column_names=[name.strip() for name in header.cells],
        row_count=rows.height,
        cells={key: rows[str(position)] for key, position in positions.items()},
        row_faults=_row_faults(rows, header),
    )


def _detect_encoding(data: bytes) -> str:
    # Tables are not prose, so no encoding is ruled out for giving untidy text.
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False
    )
    possible = {encoding for match in matches for encoding in match.could_be_from_charset}
    for encoding in _ENCODINGS:
        if encoding in possible:
            return encoding
    raise _not_text()


def _as_utf8(data: bytes, encoding: str) -> bytes:
    # The mark says that this is UTF-8, whichever other encoding its damaged bytes would fit.
    if data.startswith(codecs.BOM_UTF8) and encoding != "utf_8":
        raise _not_text()
    try:
        text = data if encoding == "utf_8" else data.decode(encoding).encode()
    except UnicodeError:
        raise _not_text() from None
    if b"\0" in text:
        raise _not_text()
    return text.removeprefix(codecs.BOM_UTF8)


def _not_text() -> UnusableFile:
    return UnusableFile(
        "unparseable_file",
        "The file is not text in UTF-8, Windows-1252, or UTF-16 with a byte-order mark. "
        "Export it again as CSV in UTF-8.",
    )


def _read_rows(text: bytes, header: Row, positions: list[int], limits: Limits) -> pl.DataFrame:
    """The rows below the header, with columns named by position. A ragged row is all null."""
    frames = [pl.DataFrame(schema=dict.fromkeys(map(str, positions), pl.String))]
    row_count = decoded_bytes = 0
    for block in _blocks(text, header):
        if not block:
            raise _unclosed_quote(row_count + 1)
        frames.append(_read_block(block, header, positions))
        row_count += frames[-1].height
        decoded_bytes += int(frames[-1].estimated_size())
        limits.check_rows(row_count)
        limits.check_decoded_bytes(decoded_bytes)
    return pl.concat(frames, rechunk=True)


def _blocks(text: bytes, header: Row) -> Iterator[bytes]:
    """Runs of whole records. An empty one means that the next record never ends."""
    start = header.end
    while start < len(text):
        lines = text[start : start + BLOCK_BYTES]
        if start + BLOCK_BYTES >= len(text):
            lines += b"\n"
        lines = lines[: max(lines.rfind(b"\n"), lines.rfind(b"\r")) + 1]
        length = well_formed_length(lines, header.delimiter)
        yield lines[:length]
        start += length


def _unclosed_quote(row: int) -> UnusableFile:
    message = (
        f"Row {row:,} opens a quote that is not closed properly, or is longer than "
        f"{BLOCK_BYTES >> 20} MiB. Check that the file is whole, and that quotes inside quoted "
        "cells are doubled."
    )
    return UnusableFile(
        "unparseable_file", message, [Violation(row, None, "unclosed_quote", message)]
    )


def _read_block(block: bytes, header: Row, positions: list[int]) -> pl.DataFrame:
    # Most blocks have neither ragged nor blank rows, and need no closer look.
    with suppress(pa.ArrowInvalid):
        rows = _parse(block, header, positions)
        if not _has_blank_row(rows):
            return rows
    records = split_records(block, header.delimiter)
    is_whole = count_cells(records, header.delimiter) == len(header.cells)
    rows = _parse(records.filter(is_whole).str.join().cast(pl.Binary).item(), header, positions)
    return rows.select(pl.all().gather(pl.when(is_whole).then(is_whole.cum_sum() - 1)))


def _has_blank_row(rows: pl.DataFrame) -> bool:
    for name in rows.columns:
        rows = rows.filter(rows[name].str.strip_chars() == "")
    return not rows.is_empty()


def _parse(block: bytes, header: Row, positions: list[int]) -> pl.DataFrame:
    kept = [str(position) for position in positions]
    # The line break keeps pyarrow from refusing an empty block or trimming its first cell's BOM.
    table = pyarrow.csv.read_csv(
        pa.BufferReader(b"\n" + block),
        pyarrow.csv.ReadOptions(
            column_names=[str(position) for position in range(len(header.cells))],
            # Where pyarrow cuts blocks itself, it can drop the LF of a quoted CRLF.
            block_size=len(block) + 2,
            use_threads=False,
        ),
        pyarrow.csv.ParseOptions(delimiter=header.delimiter, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            include_columns=kept, column_types=dict.fromkeys(kept, pa.string())
        ),
    )
    return pl.DataFrame(table)


def _row_faults(rows: pl.DataFrame, header: Row) -> dict[Fault, pl.Series]:
    ragged = Fault(
        "ragged_row",
        f"This row has more or fewer cells than the header's {len(header.cells)}. Put quotes "
        "around cells that hold the delimiter, and remove notes and totals below the table.",
    )
    repeats_header = pl.all_horizontal(
        pl.col(name).eq_missing(header.cells[int(name)]) for name in rows.columns
    )
    return {
        ragged: rows.to_series().is_null(),
        _REPEATED_HEADER: rows.select(repeats_header).to_series(),
    }
