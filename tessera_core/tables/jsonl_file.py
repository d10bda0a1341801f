"""Reads a JSON Lines file, one object to a row, as text: the cell rules are those of CSV."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import polars as pl

from tessera_core.tables.cells import RawRows, regroup
from tessera_core.tables.columns import locate_columns
from tessera_core.tables.csv_file import BLOCK_BYTES
from tessera_core.tables.csv_text import Utf8Text, detect_encoding
from tessera_core.tables.layout import Layout, Limits
from tessera_core.tables.signatures import empty_file
from tessera_core.tables.violations import UnusableFile, Violation

_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])
_NOT_AN_OBJECT = (msgspec.DecodeError, RecursionError)
_TEXT_OR_CONSTANT = re.compile(rb'("(?:[^"\\]++|\\.)*+"?)|NaN|-?Infinity')


class JsonLinesFile:
    """Its columns are the keys of all its objects. A list or object in a cell is text."""

    def __init__(self, data: bytes, limits: Limits) -> None:
        encoding = detect_encoding(data)
        self._limits = limits
        self._blocks: list[tuple[bytes, int]] = []
        self.names = self.plain_names = self._survey(Utf8Text(data, encoding))
        self.layout = Layout(encoding)

    def parts(self, columns: Sequence[str], rows_per_part: int) -> Iterator[RawRows]:
        positions = locate_columns(self.names, columns)
        names = {key: self.names[position] for key, position in positions.items()}
        pieces = self._pieces(list(names.values()) or self.names[:1])
        for rows in regroup([pieces], rows_per_part, self._limits):
            yield RawRows(rows.height, {key: rows[name] for key, name in names.items()})

    def values(self, column: str) -> list[Any]:
        """A column's cells as JSON gives them. The text of a list or object cannot be parsed."""
        [position] = locate_columns(self.names, [column]).values()
        lines = (line for block, _ in self._blocks for line in block.split(b"\n"))
        name = self.names[position]
        return [parse_json(_OBJECT.decode(line).get(name, b"null")) for line in lines]

    def _survey(self, text: Utf8Text) -> list[str]:
        """Checks every line, keeps them in blocks, and returns the keys as they first appear."""
        names: dict[str, None] = {}
        row_count = 0
        while block := text.peek(BLOCK_BYTES):
            if len(block) == BLOCK_BYTES:
                block = block[: max(block.rfind(b"\n"), block.rfind(b"\r")) + 1]
            if not block:
                raise _unparseable(row_count + 1)
            text.skip(len(block))
            lines = list(filter(bytes.strip, block.splitlines()))
            self._limits.check_rows(row_count + len(lines))
            try:
                shapes = dict.fromkeys(map(tuple, map(_OBJECT.decode, lines)))
            except _NOT_AN_OBJECT:
                lines = [_mended(line, row) for row, line in enumerate(lines, row_count + 1)]
                shapes = dict.fromkeys(map(tuple, map(_OBJECT.decode, lines)))
            names |= dict.fromkeys(name for shape in shapes for name in shape)
            self._limits.check_columns(len(names))
            row_count += len(lines)
            # A key that most rows leave out costs nothing in the file, but a cell in every row.
            self._limits.check_decoded_bytes(8 * row_count * len(names))
            if lines:
                self._blocks.append((b"\n".join(lines), len(lines)))
        if not names:
            raise empty_file()
        return list(names)

    def _pieces(self, names: list[str]) -> Iterator[pl.DataFrame]:
        for block, row_count in self._blocks:
            rows = None
            with suppress(pl.exceptions.PolarsError):  # The library's text can quote cells.
                rows = pl.read_ndjson(block, schema=dict.fromkeys(names, pl.String))
            if rows is None or rows.height != row_count:
                raise UnusableFile(
                    "unparseable_file",
                    "The file has a value that is out of range, or nested too deeply, to be read.",
                )
            yield rows


def parse_json(text: bytes | msgspec.Raw, kind: Any = Any) -> Any:
    """None for text that is not JSON of this kind."""
    try:
        return msgspec.json.decode(text, type=kind)
    except (*_NOT_AN_OBJECT, UnicodeError):
        return None


def standard_json(text: bytes) -> bytes:
    """Python and pandas write NaN and Infinity, though JSON has no such words."""
    if b"NaN" not in text and b"Infinity" not in text:
        return text
    return _TEXT_OR_CONSTANT.sub(
        lambda found: found[1] or (b"null" if found[0] == b"NaN" else b'"%b"' % found[0]), text
    )


def _mended(line: bytes, row: int) -> bytes:
    line = standard_json(line)
    try:
        _OBJECT.decode(line)
    except _NOT_AN_OBJECT:
        raise _unparseable(row) from None
    return line


def _unparseable(row: int) -> UnusableFile:
    message = (
        f"Row {row:,} is not one whole JSON object, or is longer than {BLOCK_BYTES >> 20} MiB. "
        "Check that the file is whole, and is a list of objects or has one on each line."
    )
    return UnusableFile(
        "unparseable_file", message, [Violation(row, None, "invalid_json", message)]
    )
