"""Searches a file that no mapping can read, as Parquet or as text."""

import codecs
import html
from collections.abc import Iterator
from contextlib import suppress

from tessera_core.tables.cutting.mentions import Mentions
from tessera_core.tables.cutting.outcome import FAILURES
from tessera_core.tables.cutting.parquet_source import ParquetSource
from tessera_core.tables.cutting.parquet_survey import holds_id
from tessera_core.tables.layout import Limits
from tessera_core.tables.signatures import check_signature
from tessera_core.tables.violations import UnusableFile

_CHUNK_BYTES = 1 << 20


def search_file(data: bytes, mentions: Mentions, limits: Limits) -> bool:
    """Whether the file holds an id. Raises where that cannot be ruled out, as for any archive."""
    try:
        check_signature(data, "csv")
    except UnusableFile as refusal:
        if refusal.reason == "format_mismatch":
            with suppress(*FAILURES):
                return holds_id(ParquetSource(data, limits), mentions)
            if _in_text(data, mentions):
                return True
        if data:
            raise
    return _in_text(data, mentions)


def _in_text(data: bytes, mentions: Mentions) -> bool:
    encodings = ["utf_8"]
    if not (data.isascii() or all(map(str.isascii, mentions.ids))):
        encodings.append("cp1252")
    if b"\0" in data:
        encodings += ["utf_16_le", "utf_16_be"]
    overlap = 8 * max(map(len, mentions.ids), default=0) + 64
    return any(
        mentions.in_any(_spellings(window, is_xml=data.startswith(b"<?xml")))
        for encoding in encodings
        for window in _windows(data, encoding, overlap)
    )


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
