"""The first rows of a file, as the reader sees them."""

from collections.abc import Sequence
from contextlib import suppress

from foundation.tables.layout import Limits
from foundation.tables.reader import Table, read_in_parts
from foundation.tables.violations import UnusableFile, storable

_LONGEST_CELL = 60


class _Enough(Exception):
    pass


def first_rows(
    data: bytes, *, file_format: str, columns: Sequence[str], limits: Limits, count: int
) -> list[tuple[str, ...]]:
    """As text. A cell that is empty or cannot be read is blank."""
    cells: list[list[str]] = []

    def look(part: Table) -> None:
        cells.extend(_text_of(part, column) for column in columns)
        raise _Enough

    with suppress(_Enough, UnusableFile):
        read_in_parts(
            data,
            file_format=file_format,
            columns=columns,
            limits=limits,
            consume=look,
            rows_per_part=count,
        )
    return list(zip(*cells, strict=True))


def _text_of(part: Table, column: str) -> list[str]:
    try:
        cells = part.classes(column)
    except UnusableFile:
        return [""] * part.row_count
    return [storable((cell or "")[:_LONGEST_CELL]) for cell in cells]
