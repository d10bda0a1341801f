"""A large file's profiles, from no more of it than its first rows need."""

import codecs
from dataclasses import replace
from typing import IO

from tessera_core.tables.csv_header import SEARCHED_BYTES
from tessera_core.tables.csv_records import well_formed_length, with_doubled_quotes
from tessera_core.tables.csv_text import Utf8Text, detect_encoding
from tessera_core.tables.layout import Limits
from tessera_core.tables.preview import (
    FIRST_ROWS,
    Profile,
    preview,
    profile_columns,
    profile_parquet,
    table_rows,
)
from tessera_core.tables.reader import DataFile
from tessera_core.tables.signatures import START_BYTES, check_signature

STEP_BYTES = 1 << 20
_MOST_BYTES = 4 << 20
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def profile_head(source: IO[bytes], file_format: str, limits: Limits) -> list[Profile]:
    """Raises UnusableFile, but not for a fault that lies further down."""
    head = source.read(START_BYTES)
    check_signature(head, file_format)
    if file_format == "parquet":
        return profile_parquet(source, limits)
    while len(head) < _MOST_BYTES and head.count(b"\n") <= 1.1 * FIRST_ROWS:
        head += (block := source.read(STEP_BYTES))
        if not block:
            break
    is_cut = bool(source.read(1))
    file = DataFile(_whole_records(head, source) if is_cut else head, file_format, limits)
    profiles = profile_columns(file, preview(file))
    return [replace(each, is_whole=False) for each in profiles] if is_cut else profiles


def _whole_records(head: bytes, source: IO[bytes]) -> bytes:
    """As UTF-8, from the encoding that the whole file has."""
    end = _end_of_lines(head)
    head = head[: end + end % 2 if head.startswith(_UTF16_MARKS) else end]
    encoding = detect_encoding(head)
    # Only then could later bytes change how these are read.
    if encoding == "utf_8" and not (head.isascii() or head.startswith(codecs.BOM_UTF8)):
        source.seek(len(head))
        encoding = detect_encoding(head + _first_bytes_not_utf8(source))
    text = Utf8Text(head, encoding).peek(3 * len(head))
    text = text[: _end_of_lines(text)]
    header, *_ = table_rows(text[:SEARCHED_BYTES])
    records = text[header.start :]
    quotings = {records, with_doubled_quotes(records)}
    return text[: header.start + max(well_formed_length(e, header.delimiter) for e in quotings)]


def _end_of_lines(text: bytes) -> int:
    return max(text.rfind(b"\n"), text.rfind(b"\r")) + 1 or len(text)


def _first_bytes_not_utf8(source: IO[bytes]) -> bytes:
    decoder = codecs.getincrementaldecoder("utf_8")()
    try:
        while block := source.read(_MOST_BYTES):
            decoder.decode(block)
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        return error.object[error.start : error.end]
    return b""
