from collections.abc import Sequence
from typing import Any

from django.conf import settings

from foundation.tables.layout import Layout, Limits
from foundation.tables.reader import Table, read_table
from foundation.uploads.models import Upload
from foundation.uploads.services import byte_limit
from foundation.uploads.storage import StoredFile, read_verified

# How many times larger than the largest upload its columns may be, once Parquet is decoded.
MOST_EXPANSION = 16


def read_upload(
    upload: Upload, columns: Sequence[str], *, layout: dict[str, Any] | None = None
) -> Table:
    """The upload's table. Given the layout recorded at its first reading, it reads alike."""
    limits = Limits(
        max_rows=settings.TESSERA_MAX_SOURCE_FILE_ROWS
        if upload.source_id
        else settings.TESSERA_MAX_SCORE_FILE_ROWS,
        max_columns=settings.TESSERA_MAX_COLUMNS,
        max_decoded_bytes=min(
            MOST_EXPANSION * byte_limit(upload), settings.TESSERA_MAX_DECODED_BYTES
        ),
    )
    return read_table(
        read_verified(StoredFile(upload.storage_key, upload.fingerprint), owner_id=upload.id),
        file_format=upload.format,
        columns=columns,
        limits=limits,
        layout=Layout(**layout) if layout else None,
    )
