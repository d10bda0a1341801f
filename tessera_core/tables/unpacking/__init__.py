"""Turns an archive or a workbook into the plain file that it holds.

`python -m` runs it as a process of its own, since a few bytes can ask these libraries for any
amount of memory, and the workbook library aborts when it cannot have it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from tessera_core.remedies import Remedy
from tessera_core.tables.violations import UnusableFile, quoted

EXIT_REFUSED = 65
_MOST_OFFERED = 100
LONGEST_PART = 255


@dataclass(frozen=True)
class Request:
    part: str | None  # the sheet or member that was chosen
    max_bytes: int
    max_decoded_bytes: int


def only_part(names: Sequence[str], chosen: str | None, noun: str) -> str:
    """The one that was chosen, or the only one. Otherwise it asks."""
    matching = [name for name in names if chosen in (None, name)]
    if len(matching) == 1:
        return matching[0]
    if not names:
        raise UnusableFile("empty_file", f"It has no visible {noun} with anything in it.")
    if len(set(matching)) == 1:
        message = f"It has several {noun}s called {quoted(matching[0])}. Give them other names."
        raise UnusableFile("unparseable_file", message)
    offered = [name for name in names if len(name) <= LONGEST_PART][:_MOST_OFFERED]
    remedies = [Remedy("part", f"Read the {noun} {quoted(e)}", {"part": e}) for e in offered]
    if chosen is None:
        message = f"It has {len(names):,} {noun}s. Say which to read."
        raise UnusableFile("part_required", message, remedies=remedies)
    raise UnusableFile("part_not_found", f"It has no {noun} {quoted(chosen)}.", remedies=remedies)


def too_large(request: Request) -> UnusableFile:
    return UnusableFile(
        "file_too_large",
        f"Unpacked, it is over the limit of {request.max_bytes:,} bytes. "
        "Leave out the columns that are not needed, or save it as Parquet.",
    )
