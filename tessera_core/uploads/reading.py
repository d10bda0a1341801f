"""An upload's table, read within the limits for its kind."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from django.conf import settings

from tessera_core.tables.layout import Layout, Limits
from tessera_core.tables.reader import Table, peek, read_in_parts, read_table, settle_ahead
from tessera_core.uploads.models import Upload
from tessera_core.uploads.services import byte_limit
from tessera_core.uploads.storage import StoredFile, read_verified

if TYPE_CHECKING:
    from tessera_core.tables.preview import FileColumn

# How many times larger than the largest upload its columns may be, once Parquet is decoded.
MOST_EXPANSION = 16
MOST_BYTES_PER_PART = 1 << 30


def read_upload(
    upload: Upload, columns: Sequence[str], *, layout: dict[str, Any] | None = None
) -> Table:
    """Given the layout recorded at its first reading, it reads alike."""
    return read_table(
        bytes_of(upload),
        file_format=upload.format,
        columns=columns,
        limits=limits_of(upload, of_events=False),
        layout=Layout(**layout) if layout else None,
    )


def read_upload_in_parts(
    upload: Upload,
    columns: Sequence[str],
    consume: Callable[[Table], None],
    *,
    layout: dict[str, Any] | None,
    of_events: bool = False,
) -> Layout:
    limits = limits_of(upload, of_events=of_events)
    return read_in_parts(
        bytes_of(upload),
        file_format=upload.format,
        columns=columns,
        limits=replace(
            limits, max_decoded_bytes=min(limits.max_decoded_bytes, MOST_BYTES_PER_PART)
        ),
        consume=consume,
        layout=Layout(**layout) if layout else None,
    )


def peek_at_upload(
    upload: Upload, columns: Sequence[str], layout: dict[str, Any] | None, *, rows: int
) -> tuple[Table | None, list[str]]:
    """The first rows of all its plain columns, under the header that has these, and their names."""
    return peek(
        bytes_of(upload),
        file_format=upload.format,
        columns=columns,
        limits=limits_of(upload),
        layout=Layout(**layout) if layout else None,
        rows=rows,
    )


def settle_upload_ahead(upload: Upload, layout: dict[str, Any]) -> dict[str, Any]:
    limits = limits_of(upload, of_events=False)
    data, recorded = bytes_of(upload), Layout(**layout)
    return asdict(settle_ahead(data, file_format=upload.format, limits=limits, layout=recorded))


def preview_upload(upload: Upload) -> list["FileColumn"]:
    from tessera_core.tables.preview import preview  # Loads the Parquet library, whatever the file.

    return preview(bytes_of(upload), file_format=upload.format, limits=limits_of(upload))


def bytes_of(upload: Upload) -> bytes:
    return read_verified(StoredFile(upload.storage_key, upload.fingerprint), owner_id=upload.id)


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
        max_decoded_bytes=min(
            MOST_EXPANSION * byte_limit(upload), settings.TESSERA_MAX_DECODED_BYTES
        ),
    )
