"""Reads the mapped columns of a CSV file as text, a block of records at a time."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice

import polars as pl
import pyarrow as pa
import pyarrow.csv

from tessera_core.tables.cells import Fault, RawRows, regroup
from tessera_core.tables.columns import column_key, locate_columns
from tessera_core.tables.csv_header import (
    SEARCHED_BYTES,
    Row,
    check_header_is_whole,
    find_header,
    fitted_to_rows,
    header_at,
    with_row_names,
)
from tessera_core.tables.csv_records import (
    count_cells,
    count_faulty_records,
    split_records,
    well_formed_length,
    with_doubled_quotes,
)
from tessera_core.tables.csv_text import Utf8Text, detect_encoding
from tessera_core.tables.layout import Layout, Limits
from tessera_core.tables.violations import UnusableFile, Violation

BLOCK_BYTES = 8 << 20
_MOST_THREADS = 8

_REPEATED_HEADER = Fault(
    "repeated_header", "This row repeats the header, as when files are joined. Remove it."
)


@dataclass
class ParsedColumns:
    """Columns that several readings of one file will want. The first parses them for all."""

    keys: set[str]
    by_layout: dict[Layout, list[pl.DataFrame]] = field(default_factory=dict)


class CsvFile:
    def __init__(
        self,
        data: bytes,
        columns: Sequence[str],
        limits: Limits,
        layout: Layout | None,
        parsed: ParsedColumns | None = None,
    ) -> None:
        self._data = data
        self._parsed = parsed
        self._limits = limits
        self._encoding, self._header = read_head(data, columns, limits, layout)
        self.layout = layout_of(self._encoding, self._header)
        self.names = self.plain_names = self._header.cells

    def parts(self, columns: Sequence[str], rows_per_part: int) -> Iterator[RawRows]:
        positions = locate_columns(self.names, columns)
        pieces = self._pieces(list(positions.values()) or [0])
        for rows in regroup([pieces], rows_per_part, self._limits):
            cells = {key: rows[str(position)] for key, position in positions.items()}
            yield RawRows(rows.height, cells, _row_faults(rows, self._header))

    def _pieces(self, positions: list[int]) -> Iterator[pl.DataFrame]:
        """The rows below the header, with columns named by position. A ragged row is all null."""
        parsed, row_count = self._parsed, 0
        wanted = [
            at for at, name in enumerate(self.names) if parsed and column_key(name) in parsed.keys
        ]
        is_kept = set(positions) <= set(wanted)
        kept = parsed.by_layout.get(self.layout) if parsed and is_kept else None
        seen = []
        for rows in kept or self._blocks(wanted if is_kept else positions):
            if rows is None:
                raise unclosed_quote(row_count + 1)
            row_count += rows.height
            self._limits.check_rows(row_count)
            seen += [rows] * is_kept
            yield rows.select(map(str, positions)) if is_kept else rows
        if parsed and is_kept:
            parsed.by_layout[self.layout] = seen

    def _blocks(self, positions: list[int]) -> Iterator[pl.DataFrame | None]:
        """None for a record that never ends. After the first, they are parsed side by side."""

        def read(block: bytes) -> pl.DataFrame | None:
            return _read_block(block, self._header, positions) if block else None

        blocks = record_blocks(Utf8Text(self._data, self._encoding), self._header)
        yield from map(read, islice(blocks, 1))
        threads = min(pl.thread_pool_size(), _MOST_THREADS)
        ahead: deque[Future[pl.DataFrame | None]] = deque()
        with ThreadPoolExecutor(threads) as pool:
            for block in blocks:
                ahead.append(pool.submit(read, block))
                if not block:
                    break
                if len(ahead) > threads:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()


def read_head(
    data: bytes, columns: Sequence[str], limits: Limits, layout: Layout | None
) -> tuple[str, Row]:
    """The file's encoding and header, which may lack some of the columns."""
    encoding = layout.encoding if layout and layout.encoding else detect_encoding(data)
    head = Utf8Text(data, encoding).peek(SEARCHED_BYTES)
    if layout and layout.delimiter and layout.header_row:
        text = with_doubled_quotes(head) if layout.escapes_quotes else head
        header = header_at(text, layout.delimiter, layout.header_row)
        header = replace(header, escapes_quotes=layout.escapes_quotes)
        header = with_row_names(header) if layout.has_row_names else header
    else:
        header = fitted_to_rows(head, find_header(head, columns))
        # One byte is found far faster than two. The NUL is that of UTF-16.
        if b"\\" in data and (b'\\"' in data or b'\\\0"' in data):
            header = _with_either_quoting(data, encoding, header, columns)
    limits.check_columns(len(header.cells))
    check_header_is_whole(with_doubled_quotes(head) if header.escapes_quotes else head, header)
    return encoding, header


def layout_of(encoding: str, header: Row) -> Layout:
    return Layout(
        encoding, header.delimiter, header.line, header.has_row_names, header.escapes_quotes
    )


def _with_either_quoting(data: bytes, encoding: str, header: Row, columns: Sequence[str]) -> Row:
    """Spark and R write a quote as \\", but "C:\\" is a cell too. The rows tell which is meant."""
    if not (faults := _count_faults(Utf8Text(data, encoding), header)):
        return header
    head = with_doubled_quotes(Utf8Text(data, encoding).peek(SEARCHED_BYTES))
    with suppress(UnusableFile):
        other = replace(fitted_to_rows(head, find_header(head, columns)), escapes_quotes=True)
        if _count_faults(Utf8Text(data, encoding), other) < faults:
            return other
    return header


def _count_faults(text: Utf8Text, header: Row) -> float:
    faults = 0
    for block in record_blocks(text, header):
        if not block:
            return float("inf")
        faults += count_faulty_records(block, header.delimiter, len(header.cells))
    return faults


def record_blocks(text: Utf8Text, header: Row) -> Iterator[bytes]:
    """Runs of whole records, with doubled quotes. An empty one means that the next never ends."""
    text.skip(header.end)
    while text.peek(1):
        # Smaller blocks are parsed in memory that the last ones have freed.
        block = _records(text, header, BLOCK_BYTES // 4) or _records(text, header, BLOCK_BYTES)
        yield block
        text.skip(len(block))


def _records(text: Utf8Text, header: Row, size: int) -> bytes:
    lines = text.peek(size)
    if len(lines) < size:
        lines += b"\n"
    last_line_feed = lines.rfind(b"\n")
    lines = lines[: max(last_line_feed, lines.rfind(b"\r", last_line_feed + 1)) + 1]
    if header.escapes_quotes:
        lines = with_doubled_quotes(lines)
    return lines[: well_formed_length(lines, header.delimiter)]


def unclosed_quote(row: int) -> UnusableFile:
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
        rows = parse_records(block, header, positions)
        if not _has_blank_row(rows):
            return rows
    records = split_records(block, header.delimiter)
    is_whole = count_cells(records, header.delimiter) == len(header.cells)
    rows = parse_records(
        records.filter(is_whole).str.join().cast(pl.Binary).item(), header, positions
    )
    return rows.select(pl.all().gather(pl.when(is_whole).then(is_whole.cum_sum() - 1)))


def _has_blank_row(rows: pl.DataFrame) -> bool:
    for name in rows.columns:
        # No white space sorts among the visible ASCII characters, and comparing beats trimming.
        if not (may_be_blank := (rows[name] < "!") | (rows[name] > "~")).any():
            return False
        rows = rows.filter(may_be_blank)
        rows = rows.filter(rows[name].str.strip_chars() == "")
    return not rows.is_empty()


def parse_records(block: bytes, header: Row, positions: list[int]) -> pl.DataFrame:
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
        pyarrow.csv.ParseOptions(delimiter=header.delimiter, newlines_in_values=b'"' in block),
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
