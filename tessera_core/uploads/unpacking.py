"""The door: an archive or a workbook goes no further, and the plain file in it goes on.

So whatever is stored can have its rows cut. This needs no Django, and the client uses it too.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path, PurePath
from typing import IO

from tessera_core.errors import InvalidArgument, Refusal, ResourceExhausted
from tessera_core.remedies import Remedy
from tessera_core.tables import unpacking
from tessera_core.tables.signatures import START_BYTES, format_of, packing_of
from tessera_core.tables.violations import storable

_BLOCK_BYTES = 1 << 20
_LONGEST_NAME = 255
_WITH_PART = re.compile(r"(?i)(?P<file>.*?\.(?:xls[xmb]?|ods|(?P<zip>zip)))#(?P<part>.+)")
_PACKED_ENDING = re.compile(r"(?i)(?<=.)\.(csv|tsv|txt|parquet|pq|jsonl?|ndjson)\.(gz|zstd?|zip)$")
# Each may take all the memory that one is allowed.
_at_once = threading.Semaphore(2)


@dataclass(frozen=True)
class Unpacked:
    format: str
    size: int
    is_sheet: bool


def with_part(name: str, part: str | None) -> str:
    """How a sheet or a member is written: `book.xlsx#old`."""
    return name if part is None else f"{name}#{part}"


def name_of_part(file_name: str, part: str | None) -> str:
    """The last step of that path, as for any file. It takes the place of an earlier part."""
    if part is None:
        return file_name
    if found := _WITH_PART.fullmatch(file_name):
        file_name = found["file"]
    file_name = file_name.removesuffix(f"#{part}")
    return storable(PurePath(with_part(file_name, part)).name)[-_LONGEST_NAME:]


def stem_of(file_name: str) -> str:
    """What a file's record is called by default: `new`, for `new.csv.gz` or `book.xlsx#new`."""
    if found := _WITH_PART.fullmatch(file_name):
        if not found["zip"]:
            return found["part"]
        file_name = found["part"]
    return PurePath(_PACKED_ENDING.sub(r".\1", file_name)).stem


def start_of(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(START_BYTES)
    file.seek(0)
    return start


def is_packed(file: IO[bytes], *, name: str, part: str | None = None) -> bool:
    packing = packing_of(start_of(file))
    if part is not None and packing in (None, "gzip", "zstd"):
        raise InvalidArgument("part_not_found", f"{name} has no sheets or members to choose from.")
    return packing is not None


def unpack(
    packed: IO[bytes],
    plain: IO[bytes],
    request: unpacking.Request,
    *,
    name: str,
    spool: Callable[[], IO[bytes]],
) -> Unpacked:
    """Writes the plain file. `packed` has to be a file of the system's."""
    if len(request.part or "") > unpacking.LONGEST_PART:
        raise InvalidArgument("part_not_found", f"{name}: No sheet or member has so long a name.")
    packed.flush()
    command = [sys.executable, "-P", "-m", unpacking.__name__, json.dumps(asdict(request))]
    paths = [*filter(None, sys.path), str(Path(__file__).parents[2])]
    variables = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        # The limit on memory counts what is only reserved, as it is for threads and pools.
        "ARROW_DEFAULT_MEMORY_POOL": "system",
        "OPENBLAS_NUM_THREADS": "1",
        "POLARS_MAX_THREADS": "1",
    }
    with _at_once, spool() as said:
        with subprocess.Popen(
            command, stdin=packed, stdout=subprocess.PIPE, stderr=said, env=variables
        ) as process:
            assert process.stdout
            try:
                shutil.copyfileobj(process.stdout, plain, _BLOCK_BYTES)
            except BaseException:
                process.kill()
                raise
        said.seek(0)
        last_line = said.read().strip().rpartition(b"\n")[2]
    if process.returncode:
        raise _failure(process.returncode, last_line, name)
    size, is_sheet = plain.tell(), json.loads(last_line)
    start = start_of(plain)
    return Unpacked("csv" if is_sheet else format_of(start), size, is_sheet)


def _failure(exit_code: int, last_line: bytes, name: str) -> Exception:
    if exit_code == 1:  # Only the error's class is logged, since its text may quote a cell.
        return RuntimeError(f"Unpacking failed with {last_line.partition(b':')[0][:80]!r}.")
    if exit_code != unpacking.EXIT_REFUSED:
        return ResourceExhausted(
            "too_large_decoded",
            f"{name}: It takes too much memory or time to open. In a workbook, one stray cell far "
            "from the table can cause that. Give the table alone, in a new workbook or as CSV.",
        )
    reason, message, remedies = json.loads(last_line)
    kind: type[Refusal] = ResourceExhausted if reason == "file_too_large" else InvalidArgument
    return kind(reason, f"{name}: {message}", remedies=[Remedy(**each) for each in remedies])
