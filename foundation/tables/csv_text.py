"""The text of a CSV file as UTF-8, a chunk at a time."""

import codecs
from collections.abc import Iterator

from foundation.tables.violations import UnusableFile

CHUNK_BYTES = 1 << 20


def settle_encoding(data: bytes, recorded: str | None) -> str:
    """The encoding in which all of the file is text."""
    if recorded:
        candidates = [recorded]
    elif data.startswith(codecs.BOM_UTF8):
        candidates = ["utf_8"]
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        candidates = ["utf_16"]
    else:
        candidates = ["utf_8", "cp1252"]
    for encoding in candidates:
        if _is_text(data, encoding):
            return encoding
    raise UnusableFile(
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
