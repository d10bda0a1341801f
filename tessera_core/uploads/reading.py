"""An upload's table, read within the limits for its kind, and once for a piece of work."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar, cast

import pyarrow as pa
from django.conf import settings

from tessera_core.jobs.failures import JobFailure
from tessera_core.jobs.parallel import in_parallel
from tessera_core.memory import in_turn
from tessera_core.projects.models import Environment
from tessera_core.tables.columns import column_key
from tessera_core.tables.csv_file import ParsedColumns
from tessera_core.tables.layout import Layout, Limits
from tessera_core.tables.reader import ROWS_PER_PART, DataFile
from tessera_core.tables.table import Table
from tessera_core.tables.violations import UnusableFile
from tessera_core.uploads.models import Upload
from tessera_core.uploads.services import decoded_byte_limit
from tessera_core.uploads.storage import StoredFile, open_unverified, read_verified

if TYPE_CHECKING:
    from tessera_core.tables.preview import Profile

MOST_BYTES_PER_PART = 1 << 30
_WORTH_FREEING = 1 << 25
MOST_BYTES_KEPT = 1 << 29  # A larger file is read again by each step, to spare memory.

Found = TypeVar("Found")
Memo = dict[Hashable, object]
# By storage key, which names the environment, and then by the environment's count of erasures.
_memos: ContextVar[Mapping[str, dict[int, Memo]]] = ContextVar("memos")


@contextmanager
def reading_once(uploads: Iterable[Upload]) -> Iterator[None]:
    """Inside, what is read from these files stays in memory, also for the jobs that run inline."""
    token = _memos.set({**{each.storage_key: {} for each in uploads}, **_memos.get({})})
    try:
        yield
    finally:
        _memos.reset(token)


def memo_of(upload: Upload) -> Memo:
    """What `reading_once` has kept of the file. Any erasure in its environment empties it."""
    kept = _memos.get({}).get(upload.storage_key)
    if kept is None:
        return {}
    erasures = Environment.objects.values_list("erasures", flat=True).get(id=upload.environment_id)
    if erasures not in kept:
        kept.clear()
    return kept.setdefault(erasures, {})


def once(upload: Upload, name: Hashable, find: Callable[[], Found]) -> Found:
    memo = memo_of(upload)
    if name not in memo:
        memo[name] = find()
    return cast(Found, memo[name])


def bytes_of(upload: Upload) -> bytes:
    return once(upload, _stored(upload), lambda: read_verified(_stored(upload), owner_id=upload.id))


def _stored(upload: Upload) -> StoredFile:
    return StoredFile(upload.storage_key, upload.fingerprint)


def file_of(upload: Upload, *, of_events: bool = True) -> DataFile:
    limits = limits_of(upload, of_events=of_events)
    parsed = cast(ParsedColumns | None, memo_of(upload).get("parsed"))
    return DataFile(bytes_of(upload), upload.format, limits, parsed=parsed)


def parse_once(upload: Upload, columns: Iterable[str]) -> None:
    """For columns that several steps are about to read, inside `reading_once`."""
    if (upload.size_bytes or 0) <= MOST_BYTES_KEPT:
        memo_of(upload)["parsed"] = ParsedColumns(set(map(column_key, columns)))


def free_contents(upload: Upload) -> bool:
    """Of a large file, which no later step is likely to need. Returns whether it was large."""
    if is_large := (upload.size_bytes or 0) > _WORTH_FREEING:
        memo = memo_of(upload)
        _profiled_layout(memo)
        for name in ("parsed", "profiles", _stored(upload)):  # A profile keeps the bytes too.
            memo.pop(name, None)
        pa.default_memory_pool().release_unused()  # Or no other library could use it.
    return is_large


def read_ahead(uploads: Sequence[Upload]) -> None:
    """Fetches and profiles the files side by side. A fault is left for whoever needs the file."""

    def read(pair: tuple[Upload, Memo]) -> None:
        upload, memo = pair
        with suppress(JobFailure, UnusableFile):
            data = memo[_stored(upload)] = read_verified(_stored(upload), owner_id=upload.id)
            memo["profiles"] = _profiles(DataFile(data, upload.format, limits_of(upload)))

    distinct = {each.storage_key: each for each in uploads}.values()
    in_parallel(read, [(each, memo_of(each)) for each in distinct], lambda done: None)


def profiles_of(upload: Upload) -> list["Profile"]:
    """Its columns, each with its first rows. Raises UnusableFile."""
    return once(upload, "profiles", lambda: _profiles(file_of(upload)))


def quick_profiles_of(upload: Upload) -> list["Profile"]:
    """A large file is not read whole, so it goes unverified until a job reads it."""
    from tessera_core.tables.heads import STEP_BYTES, profile_head  # Loads the Parquet library.

    if (upload.size_bytes or 0) <= STEP_BYTES:
        return profiles_of(upload)
    with in_turn("preview"), open_unverified(_stored(upload), owner_id=upload.id) as source:
        return profile_head(source, upload.format, limits_of(upload))


def _profiles(file: DataFile) -> list["Profile"]:
    from tessera_core.tables.preview import preview, profile_columns  # Loads the Parquet library.

    return profile_columns(file, preview(file))


def read_upload(
    upload: Upload, columns: Sequence[str], *, layout: dict[str, Any] | None = None
) -> Table:
    """Given the layout recorded at its first reading, it reads alike."""
    return laid_out(upload, columns, layout).read(columns)


def read_upload_in_parts(
    upload: Upload,
    columns: Sequence[str],
    consume: Callable[[Table], None],
    *,
    layout: dict[str, Any] | None,
    of_events: bool = False,
    rows_per_part: int = ROWS_PER_PART,
) -> Layout:
    file = laid_out(upload, columns, layout, of_events=of_events)
    most_bytes = min(file.limits.max_decoded_bytes, MOST_BYTES_PER_PART)
    limits = replace(file.limits, max_decoded_bytes=most_bytes)
    return replace(file, limits=limits).read_in_parts(columns, consume, rows_per_part)


def laid_out(
    upload: Upload,
    columns: Sequence[str],
    layout: dict[str, Any] | None,
    *,
    of_events: bool = False,
) -> DataFile:
    """With the recorded layout, or the one that its profiles found. Or else the reader finds it."""
    file = file_of(upload, of_events=of_events)
    if layout:
        return replace(file, layout=Layout(**layout))
    found, keys = _profiled_layout(memo_of(upload))
    # Where other lines come first, the mapped columns decide which one is the header.
    if found and found.header_row == 1 and keys.issuperset(map(column_key, columns)):
        return replace(file, layout=found)
    return file


def _profiled_layout(memo: Memo) -> tuple[Layout | None, set[str]]:
    """With the keys of the columns. The memo keeps both once the profiles are freed."""
    profiles = cast(list["Profile"], memo.get("profiles", []))
    if profiles and (part := profiles[0].part):
        memo["layout"] = part.layout_so_far, {each.key for each in profiles}
    return cast(tuple[Layout | None, set[str]], memo.get("layout", (None, set())))


def limits_of(upload: Upload, *, of_events: bool = True) -> Limits:
    """Only events are never held in memory all at once, so only they may have the most rows."""
    if not upload.is_for_source:
        max_rows = settings.TESSERA_MAX_SCORE_FILE_ROWS
    elif of_events:
        max_rows = settings.TESSERA_MAX_EVENT_FILE_ROWS
    else:
        max_rows = settings.TESSERA_MAX_TABLE_ROWS
    return Limits(
        max_rows=max_rows,
        max_columns=settings.TESSERA_MAX_COLUMNS,
        max_decoded_bytes=decoded_byte_limit(upload.is_for_source),
    )
