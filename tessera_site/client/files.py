"""What can be uploaded: a path, or a frame."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from tessera_core.errors import InvalidArgument
from tessera_site.client.frames import Frame, as_parquet
from tessera_site.client.frames import is_frame as is_frame

_MOST_PIPED_BYTES = 1 << 30
# After any byte-order mark. A list of objects counts, so that it is refused for what it is.
_STARTS_AS_JSON = rb'[\x80-\xff\s]*(\[\s*)?\{\s*"'

Table = str | os.PathLike[str] | Frame


@dataclass(frozen=True)
class File:
    """A table, with whichever of its columns and options should not be left to be chosen."""

    table: Table
    columns: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    name: str | None = None


@dataclass(frozen=True)
class Content:
    file_name: str
    format: str
    stream: IO[bytes]
    size: int


@contextmanager
def opened(table: Table) -> Iterator[Content]:
    if isinstance(table, str | os.PathLike):
        name, stream = Path(table).name, _open_path(Path(table))
    else:
        name, stream = "frame.parquet", as_parquet(table)
    with stream:
        file_format = _format_of(stream.read(256))
        size = stream.seek(0, os.SEEK_END)
        if not size:
            raise InvalidArgument("empty_file", f"{name} is empty.")
        stream.seek(0)
        yield Content(name.encode(errors="replace").decode(), file_format, stream, size)


def _format_of(start: bytes) -> str:
    if start.startswith(b"PAR1"):
        return "parquet"
    return "jsonl" if re.match(_STARTS_AS_JSON, start.replace(b"\0", b"")) else "csv"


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
            raise InvalidArgument("file_too_large", f"{path} gives over 1 GiB. Save it as a file.")
        spool.seek(0)
        return spool
    except OSError as error:
        raise InvalidArgument("unreadable_file", f"Cannot read {path}: {error.strerror}.") from None
