"""Cutting entities out of an upload: for a deletion, or when one is registered after a deletion."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from io import BytesIO
from typing import Any

import polars as pl
from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models import F

from tessera_core.declarations import UNKNOWN_TYPE
from tessera_core.entities import reviews, versions
from tessera_core.entities.coordination import Overtaken
from tessera_core.entities.crypto import tombstone_digests
from tessera_core.entities.holders import (
    Erased,
    Holder,
    Order,
    Reader,
    find_readers,
    gathered,
    readers_of,
    upload_erased,
)
from tessera_core.entities.late_files import is_reported, report_late_file
from tessera_core.entities.matching import Found, tally
from tessera_core.entities.models import Change, Deletion, Part
from tessera_core.entities.scope import IdKind, Reach, Scope
from tessera_core.entities.services import Reading, count_erasure
from tessera_core.entities.spelling import as_series, canonical, is_global, likeness, pieces_of
from tessera_core.entities.tombstones import (
    deleted_among,
    deleted_digests,
    find_deleted,
    search_by_hash,
    tombstones,
)
from tessera_core.jobs.runner import Attempt
from tessera_core.projects.access import Actor
from tessera_core.tables.cutting import cut_rows
from tessera_core.tables.cutting.csv_cut import ids_near
from tessera_core.tables.cutting.id_columns import IdColumn, distinct_ids, read_ids
from tessera_core.tables.cutting.outcome import FAILURES, UNSEARCHABLE_FILE, CutResult
from tessera_core.tables.layout import Layout
from tessera_core.tables.reader import DataFile
from tessera_core.tables.violations import UnusableFile
from tessera_core.uploads import storage
from tessera_core.uploads.models import Upload
from tessera_core.uploads.reading import file_of, memo_of
from tessera_core.uploads.services import abandon_upload, release_file

_SHARED = Erased(Part.Outcome.KEPT, review_reason=reviews.SHARED_WITH_OTHER_TYPE)


def upload_holders(environment_id: str) -> list["UploadHolder"]:
    """Each upload that something reads, or may yet. One that follows another is cut with it."""
    stored = Upload.objects.filter(environment=environment_id).exclude(storage_key="")
    uploads = list(stored.order_by("id"))
    readers = defaultdict(list)
    for reader in gathered(find_readers, uploads=stored):
        readers[reader.upload_id].append(reader)

    def types(upload: Upload) -> set[str | None]:
        return {reader.entity_type for reader in readers[upload.id]}

    leaders = defaultdict(list)
    for upload in uploads:
        if not upload.is_open and readers[upload.id]:
            leaders[upload.storage_key].append(types(upload))
    return [
        UploadHolder(upload, readers[upload.id])
        for upload in uploads
        if (
            not any(types(upload) <= each for each in leaders[upload.storage_key])
            if upload.is_open
            else readers[upload.id]
        )
    ]


class UploadHolder(Holder):
    def __init__(self, upload: Upload, readers: list[Reader]) -> None:
        super().__init__(upload.id)
        self.upload, self._readers = upload, readers

    @cached_property
    def _mappings(self) -> list[tuple[Reader, IdKind, Reading]]:
        return [
            (reader, IdKind(reader.entity_type, (reading.name,)), reading)
            for reader in self._readers
            if (reading := reader.reading)
        ]

    @property
    def is_unused(self) -> bool:
        """No mapping says which rows to cut from it."""
        return not self._mappings

    @property
    def kinds(self) -> list[IdKind]:
        unknown = [IdKind(reader.entity_type, ()) for reader in self._readers]
        return [kind for _, kind, _ in self._mappings] or unknown or [IdKind(UNKNOWN_TYPE, ())]

    @property
    def version(self) -> str:
        return f"{self.upload.storage_key} {self.upload.status} {self.upload.claims}"

    @property
    def id_columns(self) -> list[dict[str, Any]]:
        return [asdict(reading) for _, _, reading in self._mappings] or [{}]

    @cached_property
    def file(self) -> DataFile:
        return file_of(self.upload)

    def forget(self) -> None:
        vars(self).pop("file", None)

    def scan(self, columns: tuple[str, ...], consume: Callable[[pl.Series], None]) -> None:
        readings = (reading for _, kind, reading in self._mappings if kind.columns == columns)
        for column in dict.fromkeys(map(_id_column, readings)):
            if _read_ids(self.file, column, consume):
                return

    def scan_near(
        self, ids: pl.Series, columns: tuple[str, ...], consume: Callable[[pl.Series], None]
    ) -> None:
        readings = [reading for _, kind, reading in self._mappings if kind.columns == columns]
        near = None
        # Beyond ASCII, a letter's lower case may be spelled with other letters.
        if readings and self.upload.format == "csv" and all(map(str.isascii, ids)):
            pieces = list(map(pieces_of, likeness(ids)))
            near = ids_near(self.file.data, _id_column(readings[0]), pieces, self.file.limits)
        if near is None:
            self.scan(columns, consume)
        for part in near or ():
            consume(part)

    def inspect(self, ids: list[str], scope: Scope) -> Erased:
        erased = Erased.of(cut_rows(self.file, self._id_columns(scope), ids))
        if self.is_unused and erased.review_reason:
            if self._is_spare and self._is_in_reach(ids, scope):
                return Erased(Part.Outcome.PURGED)
            return replace(erased, review_reason=reviews.UNUSED_UPLOAD, is_provisional=True)
        return erased

    @property
    def _is_spare(self) -> bool:
        return bool(self._readers) and all(reader.is_done for reader in self._readers)

    def _is_in_reach(self, ids: list[str], scope: Scope) -> bool:
        return Reach.ALL in map(scope.reach, self.kinds) or is_global(as_series(ids)).all()

    def erase(self, order: Order) -> None:
        if self.is_unused:
            with transaction.atomic():
                order.record(Erased(Part.Outcome.PURGED if self._is_spare else Part.Outcome.KEPT))
                if self._is_spare:
                    abandon_upload(Actor.automatic(self.upload.environment), self.upload.id)
            return
        self._cut(order)
        _discard_retired(self.upload)
        upload_erased.send(Upload, upload=self.upload, attempt=order.attempt)

    def _cut(self, order: Order) -> None:
        found = order.found_anywhere
        # Where only global ids go, a reader of data with no type has nothing to lose.
        needed = Reach.GLOBAL_IDS if is_global(as_series(found)).all() else Reach.ALL
        others = [reader for reader, kind, _ in self._mappings if order.scope.reach(kind) < needed]
        if not found:
            others = []
        self._mappings = [each for each in self._mappings if each[0] not in others]

        def in_the_switch(cut: CutResult) -> None:
            order.record(Erased.of(cut))
            if others:
                order.flag(versions.move_out(self.upload, others).id)

        columns = self._id_columns(order.scope)
        _rewrite(self.upload, self.file, columns, order.ids, found, order.deletion, in_the_switch)
        self.forget()

    def _id_columns(self, scope: Scope) -> list[IdColumn]:
        return [_id_column(reading) for _, kind, reading in self._mappings if scope.reach(kind)]


def drop_deleted(
    upload: Upload, reading: Reading, entity_type: str | None, attempt: Attempt
) -> None:
    """Cuts out the entities that were deleted before this upload came to be used."""
    environment_id, kind = upload.environment_id, IdKind(entity_type, (reading.name,))
    if not tombstones(environment_id, entity_type).exists():
        return
    _discard_retired(upload)
    file, column = file_of(upload), _id_column(reading)
    present = distinct_ids(file, column)
    is_searched = True
    if is_reported(upload.id) or not _has_only_whole_rows(file, column):
        digests = deleted_digests(environment_id, entity_type)
        matches = search_by_hash(file.data, digests, environment_id, file.limits)
        present = pl.concat([present, as_series(matches.ids)]).unique()
        is_searched = matches.is_whole
    found = find_deleted(present, environment_id, kind)
    for kept in (found.untyped, found.similar):
        _count_rows(file, column, kept)
    ids = sorted(found.to_cut)
    others = _readers_who_keep(upload, ids) if upload.claims > 1 else []

    def report(erased: Erased, subject_id: str = upload.id, found: Found = found) -> None:
        attempt.report_progress(0.0)
        report_late_file(environment_id, subject_id, entity_type, found, erased, [asdict(reading)])

    def in_the_switch(cut: CutResult) -> None:
        report(Erased.of(cut))
        if cut.data is not None:
            reviews.note_cut(environment_id, upload.id, ids)
        if others:
            report(_SHARED, versions.move_out(upload, others).id, Found(found.by_columns))

    before = upload.version
    if ids:
        _rewrite(upload, file, [column], ids, ids, None, in_the_switch)
    elif found.untyped or found.similar or not is_searched or is_reported(upload.id):
        with transaction.atomic():
            unsearchable = Erased(Part.Outcome.KEPT, review_reason=UNSEARCHABLE_FILE)
            report(Erased() if is_searched else unsearchable)
    if upload.claims > 1 and upload.version != before:
        raise Overtaken
    upload_erased.send(Upload, upload=upload, attempt=attempt)


def _readers_who_keep(upload: Upload, ids: list[str]) -> list[Reader]:
    """Those of a shared upload's readers for whom some of these ids were never deleted."""

    def keeps_some(reader: Reader) -> bool:
        reading = reader.reading
        kind = IdKind(reader.entity_type, (reading.name,) if reading else ())
        return len(deleted_among(as_series(ids), upload.environment_id, kind)) < len(ids)

    return [reader for reader in readers_of(upload) if reader.move and keeps_some(reader)]


def _read_ids(file: DataFile, column: IdColumn, consume: Callable[[pl.Series], None]) -> bool:
    """Whether the mapping could read the file."""
    with suppress(*FAILURES):
        read_ids(file, column, consume)
        return True
    return False


def _count_rows(file: DataFile, column: IdColumn, counts: Counter[str]) -> None:
    """Puts each id's number of rows in place of the 1 that says that it is there."""
    ids, rows = as_series(counts).implode(), Counter[str]()
    if counts:
        _read_ids(file, column, lambda part: rows.update(tally(part.filter(part.is_in(ids)))))
        counts |= rows


def _has_only_whole_rows(file: DataFile, column: IdColumn) -> bool:
    """Whether the mapping reads the file, and gives every row an owner."""
    with suppress(UnusableFile):
        replace(file, layout=column.layout).read_in_parts(column.columns, lambda table: None)
        return True
    return False


def _rewrite(
    upload: Upload,
    file: DataFile,
    columns: Sequence[IdColumn],
    ids: list[str],
    found: Collection[str],
    deletion: Deletion | None,
    in_the_switch: Callable[[CutResult], None],
) -> None:
    """Writes a new file, reads it back, and only then points the upload at it."""
    cut = cut_rows(file, columns, ids)
    fields: dict[str, Any] = {}
    with storage.drafts(upload) as files:
        if cut.data is not None:
            stored = files.store(BytesIO(cut.data))
            written = replace(file, data=storage.read_verified(stored, owner_id=upload.id))
            if cut_rows(written, columns, ids).outcome != "untouched":
                raise RuntimeError("A rewritten file still holds the entity.")
            memo_of(upload).clear()  # A late file's cut may not move the erasure counter.
            fields = {"storage_key": stored.key, "fingerprint": stored.fingerprint}
            fields |= {"size_bytes": len(cut.data), "retired_key": upload.storage_key}
        elif cut.rows_kept:
            digests = {*upload.kept_digests, *tombstone_digests(upload.environment_id, ids)}
            if len(digests) > len(upload.kept_digests):
                fields = {"kept_digests": sorted(digests)}
        with transaction.atomic():
            in_the_switch(cut)
            if fields:
                entities = canonical(as_series(found)).unique().to_list()
                change = Change(
                    rows=cut.rows_removed or cut.rows_kept,
                    digests=tombstone_digests(upload.environment_id, entities),
                    deletion=deletion,
                )
                _switch(upload, change, **fields)
    _discard_retired(upload)


def _switch(upload: Upload, change: Change, **fields: Any) -> None:
    """To a new file, or to reading the old one less more of its rows, unless someone else has."""
    unmoved = Upload.objects.filter(id=upload.id, storage_key=upload.storage_key)
    if not unmoved.update(claims=F("claims")):
        raise Overtaken
    followers = versions.followers(unmoved.get())
    change.subject_id, change.before = upload.id, upload.version
    unmoved.update(**fields)
    upload.refresh_from_db()
    change.after = upload.version
    if upload.claims > 1 and not change.deletion:  # Other jobs may be reading the file that goes.
        change.turn = count_erasure(upload.environment_id)
    change.save()
    for follower in followers:
        versions.follow(follower, upload)


def _discard_retired(upload: Upload) -> None:
    """If the new file is missing, the retired one may be the last copy."""
    if upload.retired_key and default_storage.exists(upload.storage_key):
        release_file(upload.retired_key)
        Upload.objects.filter(id=upload.id, retired_key=upload.retired_key).update(retired_key="")


def _id_column(reading: Reading) -> IdColumn:
    layout = Layout(**reading.layout) if reading.layout else None
    return IdColumn(reading.name, tuple(reading.mapped), layout)
