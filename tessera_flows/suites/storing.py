"""A run's stored cases: made from its upload, read back, and rewritten by a deletion."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import polars as pl
from django.db import transaction
from django.utils import timezone

from tessera_core.declarations import UNKNOWN_TYPE
from tessera_core.entities.holders import Erased, Holder, Order
from tessera_core.entities.late_files import report_late_file
from tessera_core.entities.matching import Found
from tessera_core.entities.models import Change, Deletion, Part
from tessera_core.entities.scope import IdKind, Scope
from tessera_core.entities.services import lock_environment
from tessera_core.entities.tombstones import find_deleted, tombstones
from tessera_core.jobs.failures import JobFailure
from tessera_core.jobs.runner import Attempt, finish
from tessera_core.tables.violations import UnusableFile
from tessera_core.uploads import storage
from tessera_core.uploads.frames import aligned, frame_parts, load_frame, store_frame
from tessera_core.uploads.reading import bytes_of, limits_of
from tessera_core.uploads.services import discard_bytes
from tessera_flows.suites.cases import Cases, read_cases
from tessera_flows.suites.identifying import without_ids
from tessera_flows.suites.metrics import CASE_ID, ERROR, EXCLUDED, GROUP_ID
from tessera_flows.suites.models import CaseRun


def load_cases(run: CaseRun) -> Cases:
    return _cases(run, load_frame(_file_of(run), owner_id=run.id))


def cases_in_parts(runs: Sequence[CaseRun]) -> Iterator[list[Cases]]:
    """What each run has of one range of ids, and then of the next."""
    for frames in aligned([frame_parts(_file_of(run), owner_id=run.id) for run in runs], CASE_ID):
        yield list(map(_cases, runs, frames))


def _file_of(run: CaseRun) -> storage.StoredFile:
    return storage.StoredFile(run.storage_key, run.file_fingerprint)


def _cases(run: CaseRun, frame: pl.DataFrame) -> Cases:
    return Cases(frame, run.columns, run.id_column or CASE_ID, run.row_count)


def read_upload(run: CaseRun, attempt: Attempt) -> None:
    """The upload goes whether or not it could be read, and its prompts and outputs with it.

    It need not start over for a deletion, since the deletion waits for it.
    """
    if run.status != CaseRun.Status.PENDING:  # An earlier release's deletion has read it.
        attempt.succeed()
        return
    try:
        cases = read_cases(
            bytes_of(run.upload),
            file_format=run.upload.format,
            limits=limits_of(run.upload, of_events=False),
            id_column=run.id_column,
            where=run.where,
        )
    except UnusableFile as error:
        with transaction.atomic():
            attempt.succeed()
            _update(run, status=CaseRun.Status.FAILED, failure=JobFailure.of_file(error).record)
        return
    run.id_column = cases.id_column
    found = Found()
    if tombstones(run.environment_id, run.entity_type or None).exists():
        for name, kind in _id_kinds(run).items():
            found.add(find_deleted(cases.frame[name], run.environment_id, kind))

    def record(removed: int) -> None:
        lock_environment(run.environment_id)
        attempt.succeed()
        if found.to_cut or found.untyped or found.similar:
            erased = Erased(Part.Outcome.REWRITTEN, removed) if removed else Erased()
            report_late_file(run.environment_id, run.id, run.entity_type or None, found, erased)

    _store_without(run, cases, found.by_columns, record)


class RunHolder(Holder):
    def __init__(self, run: CaseRun) -> None:
        super().__init__(run.id)
        self._run = run

    @property
    def kinds(self) -> list[IdKind]:
        return list(_id_kinds(self._run).values())

    def settle(self) -> None:
        finish(self._run)

    def scan(self, columns: tuple[str, ...], consume: Callable[[pl.Series], None]) -> None:
        for name, kind in _id_kinds(self._run).items():
            if self._run.storage_key and kind.columns == columns:
                consume(load_cases(self._run).frame[name].drop_nulls())

    def inspect(self, ids: list[str], scope: Scope) -> Erased:
        return Erased(Part.Outcome.PURGED) if self._is_unread else Erased()

    def erase(self, order: Order) -> None:
        run = self._run
        if self._is_unread:
            with transaction.atomic():
                order.record(Erased(Part.Outcome.PURGED))
                discard_bytes(run.upload)
        elif order.found_anywhere:

            def record(removed: int) -> None:
                order.record(Erased(Part.Outcome.REWRITTEN, removed))

            _store_without(run, load_cases(run), order.found, record, order.deletion)

    @property
    def _is_unread(self) -> bool:
        """Its worker died, and left the upload behind."""
        return self._run.status == CaseRun.Status.FAILED and bool(self._run.upload.storage_key)


def _id_kinds(run: CaseRun) -> dict[str, IdKind]:
    """By stored column."""
    names = {CASE_ID: run.id_column or CASE_ID, GROUP_ID: GROUP_ID}
    return {key: IdKind(run.entity_type or UNKNOWN_TYPE, (name,)) for key, name in names.items()}


def _store_without(
    run: CaseRun,
    cases: Cases,
    ids: Mapping[tuple[str, ...], Iterable[str]],
    record: Callable[[int], None],
    deletion: Deletion | None = None,
) -> None:
    """Switches the run to the cases that `ids` do not name, once `record` is told how many went."""
    is_named = pl.any_horizontal(
        pl.col(name).is_in(list(ids.get(kind.columns, ()))).fill_null(False)
        for name, kind in _id_kinds(run).items()
    )
    frame = cases.frame.filter(~is_named)
    fingerprint = replace(cases, frame=frame).fingerprint
    removed = cases.frame.height - frame.height
    with storage.drafts(run) as files:
        stored = store_frame(files, frame)
        facts = {
            "columns": cases.columns,
            "id_column": cases.id_column,
            "row_count": cases.row_count,
            "case_count": frame.height,
            "error_count": frame[ERROR].sum(),
            "excluded_count": frame[EXCLUDED].sum(),
            "group_count": frame[GROUP_ID].drop_nulls().n_unique(),
            "erased_count": run.erased_count + removed,
        }
        with transaction.atomic():
            record(removed)
            if deletion:
                Change.objects.create(
                    subject_id=run.id, before=run.fingerprint, after=fingerprint, deletion=deletion
                )
            _update(
                run,
                status=CaseRun.Status.READY,
                storage_key=stored.key,
                file_fingerprint=stored.fingerprint,
                fingerprint=fingerprint,
                **facts,
            )


def _update(run: CaseRun, **fields: object) -> None:
    where = [without_ids(condition, run.id_column) for condition in run.where]
    CaseRun.objects.filter(id=run.id).update(**fields, where=where, updated_at=timezone.now())
    discard_bytes(run.upload)
