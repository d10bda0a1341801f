"""What can be uploaded: a path, or a frame."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import InitVar, dataclass, field, replace
from numbers import Integral
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from tessera_core.errors import InvalidArgument, Refusal
from tessera_core.tables.signatures import format_of
from tessera_core.tables.unpacking import Request
from tessera_core.uploads.unpacking import is_packed, start_of, unpack, with_part
from tessera_site.client.failures import with_remedies
from tessera_site.client.frames import Frame, as_parquet
from tessera_site.client.frames import is_frame as is_frame

_MOST_PIPED_BYTES = 2 << 30
_MOST_DECODED_BYTES = 1 << 32

Table = str | os.PathLike[str] | Frame


@dataclass(frozen=True)
class File:
    """A table, with whichever of its columns and options should not be left to be chosen.

    `part` is a workbook's sheet or a zip file's member. It joins the path: `book.xlsx#old`.
    """

    table: Table
    columns: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    name: str | None = None
    part: InitVar[str | None] = None

    def __post_init__(self, part: str | None) -> None:
        if part is not None:
            if not isinstance(self.table, str | os.PathLike):
                raise InvalidArgument("invalid_value", "A frame has no `part`. Leave it out.")
            object.__setattr__(self, "table", with_part(os.fspath(self.table), part))


Given = Table | File
Scores = Given | Sequence[Given] | Mapping[str, Given]


def as_file(given: Given) -> File:
    if isinstance(given, Integral):  # A pandas column may be called 0.
        return File(str(given))
    return given if isinstance(given, File) else File(given)


def as_files(scores: Scores) -> list[File]:
    if isinstance(scores, Mapping):
        return [replace(as_file(each), name=name) for name, each in scores.items()]
    return list(map(as_file, several(scores)))


def several(given: Any) -> list[Any]:
    """Names of columns also come as a frame's own `columns`."""
    is_one = isinstance(given, str) or is_frame(given) or not isinstance(given, Iterable)
    return [given] if is_one else list(given)


@dataclass(frozen=True)
class Content:
    file_name: str
    format: str
    stream: IO[bytes]
    size: int
    part: str | None = None
    is_sheet: bool = False


def locate(given: str | os.PathLike[str]) -> tuple[Path, str | None]:
    """The file, and the sheet or member after its `#`. A file's own name may have one too."""
    text = os.fspath(given)
    for end in [len(text), *(each.start() for each in re.finditer("#", text))]:
        if os.path.exists(text[:end]) and not os.path.isdir(text[:end]):  # noqa: PTH110, PTH112
            return Path(text[:end]), text[end + 1 :] if end < len(text) else None
    return Path(text), None


@contextmanager
def opened(table: Table) -> Iterator[Content]:
    """A question about its sheets or members that is raised inside comes out with its path."""
    if isinstance(table, str | os.PathLike):
        path, part = locate(table)
        stream = _open_path(path)
    else:
        path, part, stream = Path("frame.parquet"), None, as_parquet(table)
    with stream:
        name = path.name.encode(errors="replace").decode()
        if not (size := stream.seek(0, os.SEEK_END)):
            raise InvalidArgument("empty_file", f"{name} is empty.")
        try:
            yield Content(name, format_of(start_of(stream)), stream, size, part)
        except Refusal as refusal:
            if any("part" in each.settings for each in refusal.remedies):
                refusal.remedies = [replace(each, file=str(path)) for each in refusal.remedies]
                refusal.args = (with_remedies(refusal.message, refusal.remedies),)
            raise


@contextmanager
def unpacked(path: str) -> Iterator[Content]:
    """For a file that is read here, and not where it is uploaded."""
    with opened(path) as content, TemporaryFile() as plain:
        name, part = content.file_name, content.part
        if is_packed(content.stream, name=name, part=part):
            request = Request(part, _MOST_PIPED_BYTES, _MOST_DECODED_BYTES)
            table = unpack(content.stream, plain, request, name=name, spool=TemporaryFile)
            content = Content(name, table.format, plain, table.size, part, table.is_sheet)
        yield content


def _open_path(path: Path) -> IO[bytes]:
    try:
        if path.is_file():
            return path.open("rb")
        # A pipe, as from a shell's <(...), can be read only once, and may never end.
        spool = TemporaryFile()  # noqa: SIM115
        with path.open("rb") as pipe:
            while spool.tell() <= _MOST_PIPED_BYTES and (block := pipe.read(1 << 20)):
                spool.write(block)
        if spool.tell() > _MOST_PIPED_BYTES:
            spool.close()
            message = f"{path} gives over {_MOST_PIPED_BYTES >> 30} GiB. Save it as a file."
            raise InvalidArgument("file_too_large", message)
        spool.seek(0)
        return spool
    except OSError as error:
        raise InvalidArgument("unreadable_file", f"Cannot read {path}: {error.strerror}.") from None
