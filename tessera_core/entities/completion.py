"""The jobs of deletions. One of them leads a pass for all that are waiting, and ends them all."""

from collections.abc import Sequence

from django.db import connection, transaction
from django.utils import timezone

from tessera_core.entities import ledger, pacing
from tessera_core.entities.erasing import Erasure, MustYield, by_scope
from tessera_core.entities.holders import inputs_of
from tessera_core.entities.models import Deletion, Part, Progress
from tessera_core.entities.recovering import recover_ids
from tessera_core.entities.services import lock_environment
from tessera_core.jobs import queue
from tessera_core.jobs.failures import JobFailure
from tessera_core.jobs.models import Job
from tessera_core.jobs.runner import Attempt
from tessera_core.uploads import storage
from tessera_core.uploads.models import Upload
from tessera_core.uploads.references import unreferenced


def complete(deletion: Deletion, attempt: Attempt) -> None:
    """The ledger, then every holder, then every file left behind, and last the ids."""
    began, environment_id = timezone.now(), deletion.environment_id
    if not (deletions := _take_the_lead(deletion, attempt)):
        return
    for each in deletions:
        ledger.record(each)
    try:
        for each in deletions:
            if each.reapplies:
                failure = recover_ids(each, attempt)
                Erasure([each], attempt).run(failure=failure)
        for group in by_scope(each for each in deletions if not each.reapplies).values():
            Erasure(group, attempt).run()
    except MustYield:
        queue.postpone(attempt.job, until=timezone.now() + pacing.LOOK_AGAIN)
        return
    unswept = None
    try:
        _purge_unreferenced_files(deletions, attempt)
    except JobFailure as failure:
        unswept = failure
    for each in deletions:
        ledger.record(each)  # The request wrote it too, and may have failed and taken it away.
    with transaction.atomic():
        lock_environment(environment_id)
        attempt.report_progress(0.99)
        Deletion.objects.filter(id__in=[each.id for each in deletions]).update(encrypted_ids="")
    _empty_the_write_ahead_log()
    with transaction.atomic():
        lock_environment(environment_id)
        attempt.report_progress(0.99)
        _end(deletions, unswept)
        pacing.end_pass(deletions[-1], began)


def preview(deletion: Deletion, attempt: Attempt) -> None:
    if deletion.encrypted_ids:
        Erasure([deletion], attempt).run()
        attempt.report_progress(0.99, encrypted_ids="")
    _empty_the_write_ahead_log()
    attempt.succeed(status=Progress.COMPLETED)


def preview_for_confirmation(deletion: Deletion, attempt: Attempt) -> None:
    Erasure([deletion], attempt).run()
    attempt.succeed(status=Progress.COMPLETED)


@transaction.atomic
def _take_the_lead(deletion: Deletion, attempt: Attempt) -> list[Deletion]:
    """The deletions of its pass, or none if it has stood back. An environment has one at a time."""
    environment_id = deletion.environment_id
    lock_environment(environment_id)
    waiting = pacing.waiting(environment_id)
    attempt.report_progress(0.0)
    rivals = waiting.filter(job__state=Job.State.RUNNING).exclude(id=deletion.id)
    if rivals.exists() or pacing.must_yield(environment_id):
        queue.postpone(attempt.job, until=timezone.now() + pacing.LOOK_AGAIN)
        return []
    return list(waiting | pacing.lost(environment_id))


def _end(deletions: Sequence[Deletion], unswept: JobFailure | None) -> None:
    running = Deletion.objects.filter(
        id__in=[each.id for each in deletions], status=Progress.RUNNING
    )
    harmed = running if unswept else running.filter(parts__status=Progress.FAILED).distinct()
    for deletion in harmed.select_related("job"):
        if deletion.job and (failure := _failure_of_parts(deletion) or unswept):
            queue.fail(deletion.job, failure)
    Job.objects.filter(pk__in=running.values("job")).update(state=Job.State.SUCCEEDED, progress=1.0)
    running.update(status=Progress.COMPLETED, updated_at=timezone.now())


def _failure_of_parts(deletion: Deletion) -> JobFailure | None:
    parts = list(deletion.parts.order_by("id"))
    if not (failed := [part for part in parts if part.failure]):
        return None
    return JobFailure(
        "erasure_incomplete",
        f"{len(failed)} of {len(parts)} files or records could not be erased, and may "
        f"still hold the entity. Mend the cause and delete it again. {failed[0].subject_id}: "
        f"{(failed[0].failure or {})['message']}",
    )


def _purge_unreferenced_files(deletions: Sequence[Deletion], attempt: Attempt) -> None:
    """Earlier versions, and whatever a job that died had written."""
    environment_id = deletions[0].environment_id
    keys = storage.keys_under(f"{environment_id}/")
    uploads = Upload.objects.filter(environment=environment_id)
    # Bytes may be arriving there.
    spared = {each.id for each in uploads.filter(status__in=Upload.OPEN) if not each.is_expired}
    retired = set(uploads.exclude(retired_key="").values_list("retired_key", flat=True))
    rewritten = Part.objects.filter(deletion__in=deletions, turn__gt=0)
    spared |= _with_live_drafts(
        environment_id,
        set(map(_owner, unreferenced(keys))),
        set(rewritten.values_list("subject_id", flat=True)),
    )
    garbage = unreferenced([key for key in keys if key in retired or _owner(key) not in spared])
    # Had this attempt been superseded before the listing, some of these could be a later job's.
    attempt.report_progress(0.95)
    storage.sweep(garbage)


def _with_live_drafts(environment_id: str, littered: set[str], rewritten: set[str]) -> set[str]:
    """Of the records with unnamed files, those for which a running job may yet publish one.

    A job that has read something rewritten publishes nothing. The drafts of others hold nobody
    whom the pass looked for, unless an earlier attempt left them.
    """
    spared: set[str] = set()
    running = Job.objects.filter(state=Job.State.RUNNING).exclude(subject_type=Deletion._meta.label)
    for job in running if littered else ():
        if subject := queue.subject_of(job).filter(environment=environment_id).first():
            inputs = inputs_of(subject)
            read = littered | rewritten if inputs is None else set(inputs.subject_ids)
            own = littered & {subject.id, *read}
            if own and rewritten.isdisjoint(read):
                if rewritten and job.attempts > 1:
                    queue.hand_back(job)
                else:
                    spared |= own
    return spared


def _owner(key: str) -> str:
    return "".join(key.split("/")[2:3])


def _empty_the_write_ahead_log() -> None:
    """SQLite keeps overwritten pages there, the encrypted ids among them."""
    if connection.vendor == "sqlite" and not connection.in_atomic_block:
        with connection.cursor() as cursor:
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
