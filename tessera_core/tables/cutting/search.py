"""Searches a file that no mapping can read, looking inside archives, workbooks and Parquet."""

import codecs
import html
import io
import lzma
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

import pyarrow as pa

from tessera_core.tables.cutting.mentions import Mentions
from tessera_core.tables.cutting.outcome import FAILURES
from tessera_core.tables.cutting.parquet_source import ParquetSource
from tessera_core.tables.cutting.parquet_survey import holds_id
from tessera_core.tables.layout import Limits
from tessera_core.tables.signatures import check_signature
from tessera_core.tables.violations import UnusableFile

_CHUNK_BYTES = 1 << 20
_DEEPEST_NESTING = 3
_MOST_MEMBERS = 1000
_CODEC_BY_FIRST_BYTE = {0x1F: "gzip", ord("B"): "bz2", 0x28: "zstd"}


class Unsearchable(Exception):
    pass


def search_file(data: bytes, mentions: Mentions, limits: Limits) -> bool:
    """Whether the file holds an id. Raises where a part of it cannot be looked into."""
    return _Search(mentions, limits).finds(data, depth=0)


class _Search:
    def __init__(self, mentions: Mentions, limits: Limits) -> None:
        self._mentions = mentions
        self._limits = limits
        self._unpacked_bytes = 0
        self._members = 0

    def finds(self, data: bytes, depth: int) -> bool:
        refusal = _refusal_as_csv(data)
        if refusal in ("compressed_file", "excel_file"):
            if depth == _DEEPEST_NESTING:
                raise Unsearchable
            return any(self.finds(self._unpack(member), depth + 1) for member in _members(data))
        if refusal == "format_mismatch" and data.endswith((b"PAR1", b"PARE")):
            with suppress(*FAILURES):
                return holds_id(ParquetSource(data, self._limits), self._mentions)
            if not self._finds_in_text(data):
                raise Unsearchable
            return True
        return self._finds_in_text(data)

    def _unpack(self, member: IO[bytes]) -> bytes:
        self._members += 1
        if self._members > _MOST_MEMBERS:
            raise Unsearchable
        chunks = []
        with member:
            while chunk := member.read(_CHUNK_BYTES):
                self._unpacked_bytes += len(chunk)
                self._limits.check_decoded_bytes(self._unpacked_bytes)
                chunks.append(chunk)
        return b"".join(chunks)

    def _finds_in_text(self, data: bytes) -> bool:
        encodings = ["utf_8"]
        if not (data.isascii() or all(map(str.isascii, self._mentions.ids))):
            encodings.append("cp1252")
        if b"\0" in data:
            encodings += ["utf_16_le", "utf_16_be"]
        overlap = 8 * max(map(len, self._mentions.ids), default=0) + 64
        return any(
            self._mentions.in_any(_spellings(window, is_xml=data.startswith(b"<?xml")))
            for encoding in encodings
            for window in _windows(data, encoding, overlap)
        )


def _refusal_as_csv(data: bytes) -> str | None:
    try:
        check_signature(data, "csv")
    except UnusableFile as refusal:
        return refusal.reason
    return None


def _members(data: bytes) -> Iterator[IO[bytes]]:
    if data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            yield from map(archive.open, _worth_searching(archive.namelist()))
    elif data.startswith(b"\xfd"):
        with lzma.LZMAFile(io.BytesIO(data)) as stream:
            yield stream
    elif codec := _CODEC_BY_FIRST_BYTE.get(data[0]):
        yield pa.CompressedInputStream(pa.BufferReader(data), codec)
    else:
        raise Unsearchable


def _worth_searching(names: list[str]) -> list[str]:
    """A workbook's styles and themes are full of numbers, and hold no cells."""
    if "xl/workbook.bin" in names:
        raise Unsearchable
    return [name for name in names if not name.startswith(("xl/styles", "xl/theme/"))]


def _windows(data: bytes, encoding: str, overlap: int) -> Iterator[str]:
    """Overlapping runs of text, padded so that a value cut in two does not pass for an id."""
    decoder = codecs.getincrementaldecoder(encoding)(errors="replace")
    tail = ""
    for start in range(0, len(data), _CHUNK_BYTES):
        is_last = start + _CHUNK_BYTES >= len(data)
        text = tail + decoder.decode(data[start : start + _CHUNK_BYTES], is_last)
        yield text if is_last else text + "1x"
        tail = "x1" + text[-overlap:]


def _spellings(text: str, *, is_xml: bool) -> list[str]:
    if is_xml:
        return [html.unescape(text)]
    return [text, text.replace('""', '"')] if '""' in text else [text]
