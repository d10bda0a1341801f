"""A run's stored cases: made from its upload, read back, and rewritten by a deletion."""

from collections.abc import Callable
from functools import partial

from django.db import transaction
from django.utils import timezone

from foundation.entities.models import Change, Part, Progress
from foundation.entities.tombstones import deleted_among, tombstones, with_overdue
from foundation.entities.turns import after_erasures, in_its_turn
from foundation.jobs import queue
from foundation.jobs.failures import JobFailure
from foundation.jobs.runner import Attempt
from foundation.tables.violations import UnusableFile
from foundation.uploads import storage
from foundation.uploads.frames import load_frame, store_frame
from foundation.uploads.reading import bytes_of, limits_of
from foundation.uploads.services import discard_bytes
from suites.cases import Cases, read_cases
from suites.metrics import ERROR, EXCLUDED, GROUP_ID
from suites.models import CaseRun


def load_cases(run: CaseRun) -> Cases:
    stored = storage.StoredFile(run.storage_key, run.file_fingerprint)
    return Cases(load_frame(stored, owner_id=run.id), run.columns)


@after_erasures
def read_upload(run: CaseRun, attempt: Attempt) -> None:
    """The upload goes whether or not it could be read, and its prompts and outputs with it."""
    if run.status == CaseRun.Status.READY:  # A deletion came to it first.
        attempt.succeed()
        return
    try:
        cases = _uploaded_cases(run)
    except UnusableFile as error:
        with transaction.atomic():
            attempt.report_progress(1.0)
            queue.fail(attempt.job, JobFailure.of_file(error))
            discard_bytes(run.upload)
        return
    _keep(run, cases, cases.without(_deleted_ids(run, cases)), attempt.succeed)


@in_its_turn
def erase_from_run(part: Part, ids: list[str], attempt: Attempt) -> None:
    run = CaseRun.objects.get(id=part.subject_id)
    end = partial(attempt.succeed, status=Progress.COMPLETED)
    if run.storage_key:
        cases = load_cases(run)
        ids = with_overdue(ids, part, cases.ids, run.entity_type or "entity")
    else:
        # Its own job waits for this deletion, which may not end while the upload holds the ids.
        failure = None
        try:
            is_waiting = run.status == CaseRun.Status.PENDING
            uploaded = _uploaded_cases(run) if is_waiting else None
        except UnusableFile as error:
            uploaded, failure = None, JobFailure.of_file(error)
        if uploaded is None:
            with transaction.atomic():
                end(outcome=Part.Outcome.PURGED)
                if failure and run.job:
                    queue.fail(run.job, failure)
                discard_bytes(run.upload)
            return
        cases, ids = uploaded, _deleted_ids(run, uploaded)
    rest = cases.without(ids)
    removed = cases.frame.height - rest.frame.height
    if run.storage_key and not removed:
        end(outcome=Part.Outcome.UNTOUCHED)
        return

    def record() -> None:
        end(
            outcome=Part.Outcome.REWRITTEN if removed else Part.Outcome.UNTOUCHED,
            rows_removed=removed,
        )
        if run.fingerprint:
            Change.objects.create(
                subject_id=run.id,
                before=run.fingerprint,
                after=rest.fingerprint,
                deletion=part.deletion,
            )

    _keep(run, cases, rest, record)


def _uploaded_cases(run: CaseRun) -> Cases:
    limits = limits_of(run.upload, of_events=False)
    return read_cases(bytes_of(run.upload), file_format=run.upload.format, limits=limits)


def _deleted_ids(run: CaseRun, cases: Cases) -> list[str]:
    scope = run.environment_id, run.entity_type or None
    return deleted_among(cases.ids, *scope) if tombstones(*scope).exists() else []


def _keep(run: CaseRun, found: Cases, kept: Cases, end_job: Callable[[], None]) -> None:
    """Switches the run to these cases as the job ends. A deletion purges the file before."""
    frame, fingerprint = kept.frame, kept.fingerprint
    with storage.drafts(run) as files:
        stored = store_frame(files, frame)
        with transaction.atomic():
            end_job()
            CaseRun.objects.filter(id=run.id).update(
                status=CaseRun.Status.READY,
                failure=None,
                storage_key=stored.key,
                file_fingerprint=stored.fingerprint,
                fingerprint=fingerprint,
                columns=kept.columns,
                case_count=frame.height,
                error_count=frame[ERROR].sum(),
                excluded_count=frame[EXCLUDED].sum(),
                group_count=frame[GROUP_ID].drop_nulls().n_unique(),
                erased_count=run.erased_count + found.frame.height - frame.height,
                updated_at=timezone.now(),
            )
            discard_bytes(run.upload)
