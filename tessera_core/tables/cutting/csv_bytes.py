"""Relates the UTF-8 text that the reader parses to the bytes that a CSV file stores."""

import codecs

import numpy as np

from tessera_core.tables.cutting.spans import Offsets

_CR, _LF = b"\r\n"


class StoredText:
    """Follows the text from its start, a block at a time. Offsets count the stored bytes."""

    def __init__(self, data: bytes, encoding: str) -> None:
        self._is_utf8 = encoding == "utf_8"
        if encoding == "utf_16":
            is_big_endian = data.startswith(codecs.BOM_UTF16_BE)
            self._units = np.frombuffer(data, ">u2" if is_big_endian else "<u2")
            # The codec drops one mark, and the reader another.
            self._position = 2 + 2 * (data[2:4] == data[:2])
        else:
            self._units = np.frombuffer(data, np.uint8)
            self._position = len(codecs.BOM_UTF8) * data.startswith(codecs.BOM_UTF8)
        self._stored_bytes_of = np.full(256, self._units.itemsize, np.uint8)
        self._stored_bytes_of[0x80:0xC0] = 0  # The rest of a character.
        self._stored_bytes_of[0xF0:] = 4  # A surrogate pair.

    def advance(self, block: bytes, offsets: Offsets) -> Offsets:
        """Moves past the block, and says where these offsets into it are stored."""
        start = self._position
        if self._is_utf8:
            self._position += len(block)
            return start + offsets
        widths = self._stored_bytes_of[np.frombuffer(block, np.uint8)]
        self._position += int(widths.sum(dtype=np.int64))
        if not offsets.size:
            return offsets
        before = np.cumsum(widths, dtype=np.int32) - widths
        return start + before[offsets].astype(np.int64)

    def with_line_ends(self, spans: Offsets) -> Offsets | None:
        """Each span and the one line end after it, or None unless all are whole lines."""
        starts, ends = spans.T // self._units.itemsize
        is_last = ends == len(self._units)
        ends_line = np.isin(self._at(ends), (_CR, _LF))
        if not (np.isin(self._at(starts - 1), (_CR, _LF)) & (ends_line | is_last)).all():
            return None
        is_crlf = (self._at(ends) == _CR) & (self._at(ends + 1) == _LF)
        lines: Offsets = np.column_stack([starts, ends + ends_line + is_crlf])
        return lines * self._units.itemsize

    def _at(self, places: Offsets) -> Offsets:
        units = self._units.take(places, mode="clip").astype(np.int64)
        return np.where(places < len(self._units), units, 0)
