"""Finds the header of a CSV file, and with it the delimiter."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, pairwise

from tessera_core.tables.columns import column_key, looks_like_data
from tessera_core.tables.csv_records import well_formed_length
from tessera_core.tables.signatures import empty_file
from tessera_core.tables.violations import UnusableFile

SEARCHED_BYTES = 1 << 20
_SEARCHED_LINES = 1000
_MOST_TITLE_ROWS = 20
_DELIMITERS = ",;\t|"
_NAMES_AS_R_WRITES = re.compile(rb'"[^"\r\n]*"(?: "[^"\r\n]*")+[\r\n]')


@dataclass(frozen=True)
class Row:
    """One of a file's first rows, with the line it starts on and the bytes it spans."""

    cells: list[str]
    delimiter: str
    line: int
    start: int
    end: int
    has_row_names: bool = False  # then its first cell is not in the file
    escapes_quotes: bool = False


def delimiters(text: bytes) -> str:
    """Those that the text may have. A space is one only between quoted names."""
    return " " if _NAMES_AS_R_WRITES.match(text) else _DELIMITERS


def find_header(text: bytes, columns: Sequence[str]) -> Row:
    """The first row that holds the mapped columns, or else the row that comes closest."""
    wanted = set(map(column_key, columns))

    def rank(row: Row) -> tuple[int, int, int]:
        return len(wanted.intersection(map(column_key, row.cells))), -row.line, len(row.cells)

    # Most files start with their header, and need no further search.
    firsts = (row for each in delimiters(text) for row in islice(first_rows(text, each), 1))
    if (first := max(firsts, key=rank, default=None)) and rank(first)[:2] == (len(wanted), -1):
        return first
    rows = {delimiter: list(first_rows(text, delimiter)) for delimiter in delimiters(text)}
    header = max((row for split in rows.values() for row in split), key=rank, default=None)
    if header is None:
        raise no_header(text)
    if rank(header)[0] == len(wanted):
        _refuse_data_above(header, rows[header.delimiter], wanted)
    return header


def header_at(text: bytes, delimiter: str, line: int) -> Row:
    for row in first_rows(text, delimiter):
        if row.line == line:
            return row
    raise no_header(text)


def with_row_names(header: Row) -> Row:
    return replace(header, cells=["", *header.cells], has_row_names=True)


def fitted_to_rows(text: bytes, header: Row) -> Row:
    """The header, with a first column added where R or pandas wrote row names under no name.

    Rows may also be a cell too long for a lost name, or a decimal comma outside quotes, and must
    then not be read askew. So the names have to be quoted, or be rising row numbers.
    """
    below = (row for row in first_rows(text, header.delimiter) if row.line > header.line)
    rows = list(islice(below, 1))
    if not rows or len(rows[0].cells) != len(header.cells) + 1:
        return header
    rows += below
    long_rows = [row for row in rows if len(row.cells) == len(header.cells) + 1]
    names = [row.cells[0] for row in long_rows]
    if 2 * len(long_rows) <= len(rows) or len(set(names)) < len(names):
        return header
    columns = list(zip(*(row.cells for row in long_rows), strict=True))
    are_digits = [all(re.fullmatch("-?[0-9]{1,18}", cell) for cell in each) for each in columns]
    are_quoted = all(text.startswith(b'"', row.start) for row in (header, *long_rows))
    may_be_split = header.delimiter == "," and any(map(all, pairwise(are_digits[are_quoted:])))
    are_rising = are_digits[0] and all(a < b for a, b in pairwise(map(int, names)))
    has_stray_delimiter = not any(map(str.strip, columns[-1]))
    if has_stray_delimiter or (may_be_split and not (are_quoted and are_digits[0])):
        return header
    return with_row_names(header) if are_quoted or are_rising else header


def check_header_is_whole(text: bytes, header: Row) -> None:
    record = text[header.start : header.end] + b"\n"
    if header.end >= SEARCHED_BYTES or well_formed_length(record, header.delimiter) < len(record):
        raise no_header(text)


def first_rows(text: bytes, delimiter: str) -> Iterator[Row]:
    lines = text[:SEARCHED_BYTES].splitlines(keepends=True)[:_SEARCHED_LINES]
    reader = csv.reader((line.decode(errors="replace") for line in lines), delimiter=delimiter)
    lines_read = start = 0
    with suppress(csv.Error):  # A cell too long to be a name ends the search.
        for cells in reader:
            end = start + sum(map(len, lines[lines_read : reader.line_num]))
            if any(map(str.strip, cells)):
                yield Row(cells, delimiter, lines_read + 1, start, end)
            lines_read, start = reader.line_num, end


def _refuse_data_above(header: Row, rows: Sequence[Row], wanted: set[str]) -> None:
    """Sorting a file can move its header down, and the rows above must not pass for titles."""
    mapped = [index for index, name in enumerate(header.cells) if column_key(name) in wanted]

    def shape(row: Row) -> tuple[bool, ...]:
        return tuple(map(looks_like_data, row.cells))

    full_rows = [row for row in rows if len(row.cells) == len(header.cells)]
    data_shapes = {shape(row) for row in full_rows if row.line > header.line}

    def is_data(row: Row) -> bool:
        filled = [bool(cell.strip()) for cell in row.cells]
        # A spreadsheet pads a title with empty cells, to the width of the table.
        is_padded_title = len(filled) > sum(filled) == 1 and not any(shape(row))
        has_mapped = all(filled[index] for index in mapped)
        return has_mapped and shape(row) in data_shapes and not is_padded_title

    above = [row for row in rows if row.line < header.line]
    suspects = [row for row in full_rows if row.line < header.line and is_data(row)]
    if suspect := next(iter(suspects + above[_MOST_TITLE_ROWS:]), None):
        raise UnusableFile(
            "rows_above_header",
            f"Line {suspect.line} could be data, but the header is on line {header.line}. "
            "Move the header to the top, or remove the lines above it.",
        )


def no_header(text: bytes) -> UnusableFile:
    if not text.strip():
        return empty_file()
    return UnusableFile(
        "unparseable_file",
        "The file has no readable header row. Start it with a row of column names, with one for "
        "the ids too, and close any quote that opens there.",
    )
