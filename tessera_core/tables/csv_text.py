"""The text of a CSV file as UTF-8, a chunk at a time."""

import codecs
from collections.abc import Iterator

import charset_normalizer

from tessera_core.tables.violations import UnusableFile

CHUNK_BYTES = 1 << 20
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def detect_encoding(data: bytes) -> str:
    # Tables are not prose, so no encoding is ruled out for giving untidy text.
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False
    )
    possible = {encoding for match in matches for encoding in match.could_be_from_charset}
    for encoding in _ENCODINGS:
        if encoding in possible:
            return encoding
    raise _not_text()


def require_text(data: bytes, encoding: str) -> None:
    if not _is_text(data, encoding):
        raise _not_text()


def _not_text() -> UnusableFile:
    return UnusableFile(
        "unparseable_file",
        "The file is not text in UTF-8, Windows-1252, or UTF-16 with a byte-order mark. "
        "Export it again as CSV in UTF-8.",
    )


class Utf8Text:
    """A position in the text, which starts after the byte-order mark. Sizes are in UTF-8 bytes."""

    def __init__(self, data: bytes, encoding: str) -> None:
        is_utf8 = encoding == "utf_8"
        self._ahead = memoryview(data if is_utf8 else b"")
        self._rest = iter(()) if is_utf8 else _decoded(data, encoding)
        if self.peek(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8:
            self.skip(len(codecs.BOM_UTF8))

    def peek(self, size: int) -> bytes:
        """The next bytes, which are fewer than asked for only at the end."""
        self._decode_ahead(size)
        return bytes(self._ahead[:size])

    def skip(self, size: int) -> None:
        self._decode_ahead(size)
        self._ahead = self._ahead[size:]

    def _decode_ahead(self, size: int) -> None:
        chunks: list[bytes] = []
        missing = size - len(self._ahead)
        while missing > 0 and (text := next(self._rest, None)) is not None:
            chunks.append(text.encode())
            missing -= len(chunks[-1])
        if chunks:
            self._ahead = memoryview(b"".join([self._ahead, *chunks]))


def _is_text(data: bytes, encoding: str) -> bool:
    if encoding == "utf_8" and data.isascii():
        return b"\0" not in data
    # The mark says that this is UTF-8, whichever other encoding its damaged bytes would fit.
    if encoding != "utf_8" and data.startswith(codecs.BOM_UTF8):
        return False
    try:
        return not any("\0" in text for text in _decoded(data, encoding))
    except UnicodeError:
        return False


def _decoded(data: bytes, encoding: str) -> Iterator[str]:
    chunks = (data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES))
    return codecs.iterdecode(chunks, encoding)
