"""The text of a CSV file as UTF-8, a chunk at a time."""

import codecs
from collections.abc import Iterator

import charset_normalizer

from tessera_core.tables.violations import UnusableFile

CHUNK_BYTES = 1 << 20


def detect_encoding(data: bytes) -> str:
    # Ids are not prose, so no text is sampled and judged: bytes that are valid UTF-8 are UTF-8.
    match = charset_normalizer.from_bytes(
        data,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        steps=1,
        chunk_size=0,
        preemptive_behaviour=False,
    ).best()
    # The mark says that this is UTF-8, whichever other encoding its damaged bytes would fit.
    if match is None or (match.encoding != "utf_8" and data.startswith(codecs.BOM_UTF8)):
        raise _not_text()
    return match.encoding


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
        if b"\0" in (text := bytes(self._ahead[:size])):  # As in UTF-16 without its mark.
            raise _not_text()
        return text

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


def _decoded(data: bytes, encoding: str) -> Iterator[str]:
    chunks = (data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES))
    return codecs.iterdecode(chunks, encoding)
