"""Cutting entities out of an upload: for a deletion, or when one is registered after a deletion."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from io import BytesIO
from typing import Any

from django.db import transaction

from foundation.entities.latecomers import is_reported, report_latecomer
from foundation.entities.models import Change, Deletion, Part, Progress
from foundation.entities.secrecy import tombstone_digests
from foundation.entities.services import Reading, count_erasure, upload_erased
from foundation.entities.sifting import sift
from foundation.entities.tombstones import deleted_among, deleted_digests, tombstones
from foundation.entities.turns import Overtaken, in_its_turn
from foundation.jobs.runner import Attempt
from foundation.tables.cutting import Cut, IdColumn, cut_rows, distinct_ids
from foundation.tables.cutting.outcome import UNSEARCHABLE_FILE, kept
from foundation.tables.layout import Layout
from foundation.tables.reader import read_in_parts
from foundation.tables.violations import UnusableFile
from foundation.uploads import storage
from foundation.uploads.models import Upload
from foundation.uploads.reading import bytes_of, limits_of


@in_its_turn
def erase_upload(part: Part, ids: list[str], attempt: Attempt) -> None:
    upload = Upload.objects.get(id=part.subject_id)

    def record(cut: Cut) -> None:
        # An attempt that follows a crash finds no rows, and must not forget those already cut.
        removed = part.rows_removed + cut.rows_removed
        attempt.report_progress(
            0.5,
            outcome=Part.Outcome.REWRITTEN if part.outcome == "rewritten" else cut.outcome,
            rows_removed=removed,
            other_rows_naming_entity=cut.other_rows_naming_entity,
            review_reason=cut.reason if cut.needs_review else "",
        )

    _rewrite(upload, bytes_of(upload), id_columns_of(part.id_columns), ids, part.deletion, record)
    upload_erased.send(Upload, upload=upload, attempt=attempt)
    attempt.succeed(status=Progress.COMPLETED)


def drop_deleted(
    upload: Upload, reading: Reading, entity_type: str | None, attempt: Attempt
) -> None:
    """Cuts out the entities that were deleted before this upload came to be used."""
    if not tombstones(upload.environment_id, entity_type).exists():
        return
    _discard_retired(upload)
    data, columns = bytes_of(upload), id_columns_of([asdict(reading)])
    found = distinct_ids(
        data, file_format=upload.format, id_columns=columns, limits=limits_of(upload)
    )
    ids = deleted_among(found, upload.environment_id, entity_type)
    is_searched = True
    if is_reported(upload) or not _has_only_whole_rows(upload, data, columns[0]):
        digests = deleted_digests(upload.environment_id, entity_type)
        sifted = sift(data, digests, upload.environment_id, limits_of(upload))
        ids, is_searched = sorted({*ids, *sifted.ids}), sifted.is_whole
    is_shared = upload.claims > 1

    def fence(cut: Cut) -> None:
        attempt.report_progress(0.0)
        report_latecomer(upload, reading, entity_type, ids, cut)
        if cut.data is not None and is_shared:
            count_erasure(upload.environment_id)  # Others may be reading the file that goes.

    before = upload.fingerprint
    if ids:
        _rewrite(upload, data, columns, ids, None, fence)
    elif not is_searched:
        with transaction.atomic():
            fence(kept(UNSEARCHABLE_FILE))
    if is_shared and upload.fingerprint != before:
        raise Overtaken
    upload_erased.send(Upload, upload=upload, attempt=attempt)


def _has_only_whole_rows(upload: Upload, data: bytes, column: IdColumn) -> bool:
    """Whether the mapping reads the file, and gives every row an owner."""
    try:
        read_in_parts(
            data,
            file_format=upload.format,
            columns=column.columns,
            limits=limits_of(upload),
            consume=lambda table: None,
            layout=column.layout,
        )
    except UnusableFile:
        return False
    return True


def _rewrite(
    upload: Upload,
    data: bytes,
    columns: Sequence[IdColumn],
    ids: list[str],
    deletion: Deletion | None,
    in_the_switch: Callable[[Cut], None],
) -> None:
    """Writes a new file, reads it back, and only then points the upload at it."""
    cutting = partial(
        cut_rows, file_format=upload.format, id_columns=columns, ids=ids, limits=limits_of(upload)
    )
    cut = cutting(data)
    with storage.drafts(upload) as files:
        stored = None
        if cut.data is not None:
            stored = files.store(BytesIO(cut.data))
            if cutting(storage.read_verified(stored, owner_id=upload.id)).outcome != "untouched":
                raise RuntimeError("A rewritten file still holds the entity.")
        with transaction.atomic():
            in_the_switch(cut)
            if stored:
                new = {"storage_key": stored.key, "fingerprint": stored.fingerprint}
                _switch(
                    upload,
                    deletion,
                    **new,
                    size_bytes=len(cut.data or b""),
                    retired_key=upload.storage_key,
                )
            elif cut.rows_kept:
                digests = {*upload.kept_digests, *tombstone_digests(upload.environment_id, ids)}
                if len(digests) > len(upload.kept_digests):
                    _switch(upload, deletion, kept_digests=sorted(digests))
    _discard_retired(upload)


def _switch(upload: Upload, deletion: Deletion | None, **fields: Any) -> None:
    """To a new file, or to reading the old one less more of its rows, unless someone else has."""
    before = upload.version
    if not Upload.objects.filter(id=upload.id, storage_key=upload.storage_key).update(**fields):
        raise Overtaken
    upload.refresh_from_db()
    Change.objects.create(
        subject_id=upload.id, before=before, after=upload.version, deletion=deletion
    )


def _discard_retired(upload: Upload) -> None:
    if upload.retired_key:
        storage.discard(upload.retired_key)
        Upload.objects.filter(id=upload.id, retired_key=upload.retired_key).update(retired_key="")


def id_columns_of(readings: Sequence[dict[str, Any]]) -> list[IdColumn]:
    return [
        IdColumn(each["name"], tuple(each["mapped"]), each["layout"] and Layout(**each["layout"]))
        for each in readings
    ]
