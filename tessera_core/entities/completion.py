"""The jobs of deletions. One of them leads a pass for all that are waiting, and ends them all."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress

import polars as pl
from django.db import connection, transaction
from django.utils import timezone

from tessera_core.entities import crypto, ledger, reviews, scheduling
from tessera_core.entities.erasing import Erasure, MustYield, by_scope, holders_in
from tessera_core.entities.holders import Holder, inputs_of
from tessera_core.entities.models import Deletion, Part, Progress
from tessera_core.entities.rewriting import UploadHolder
from tessera_core.entities.scope import Scope
from tessera_core.entities.services import lock_environment
from tessera_core.entities.spelling import as_series, canonical
from tessera_core.entities.tombstones import HashMatches, hashing_to, search_by_hash
from tessera_core.jobs import queue
from tessera_core.jobs.failures import JobFailure
from tessera_core.jobs.models import Job
from tessera_core.jobs.outages import outage_behind
from tessera_core.jobs.runner import Attempt
from tessera_core.projects.access import Actor
from tessera_core.tables.cutting.outcome import FAILURES
from tessera_core.uploads import storage
from tessera_core.uploads.models import Upload
from tessera_core.uploads.reading import limits_of
from tessera_core.uploads.references import unreferenced
from tessera_core.uploads.services import abandon_upload

logger = logging.getLogger(__name__)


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
                failure = _recover_ids(each, attempt)
                Erasure([each], attempt).run(failure=failure)
        for group in by_scope(each for each in deletions if not each.reapplies).values():
            Erasure(group, attempt).run()
    except MustYield:
        queue.postpone(attempt.job, until=timezone.now() + scheduling.LOOK_AGAIN)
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
        scheduling.end_pass(deletions[-1], began)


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
    waiting = scheduling.waiting(environment_id)
    attempt.report_progress(0.0)
    rivals = waiting.filter(job__state=Job.State.RUNNING).exclude(id=deletion.id)
    if rivals.exists() or scheduling.must_yield(environment_id):
        queue.postpone(attempt.job, until=timezone.now() + scheduling.LOOK_AGAIN)
        return []
    return list(waiting | scheduling.lost(environment_id))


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
    reviews.announce(Deletion.objects.filter(id__in=[each.id for each in deletions]), "ended")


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


def _recover_ids(deletion: Deletion, attempt: Attempt) -> JobFailure | None:
    """Gives a deletion that is applied again its ids, or returns why it could not.

    Only their hashes are left. But whoever is in a restored file has their id in it.
    """
    if not deletion.encrypted_ids:  # An earlier attempt had all but ended.
        return None
    try:
        ids, holding = _search_holders(deletion)
    except FAILURES as error:
        if outage_behind(error):
            raise
        logger.exception("Could not find the ids of %s.", deletion.id)
        return JobFailure("ids_not_recovered", "The search for the deleted entities failed.")
    # An attempt that died may have cut some of them out of every file that gives ids.
    deletion.encrypted_ids = crypto.encrypt(sorted({*ids, *crypto.decrypt(deletion.encrypted_ids)}))
    with transaction.atomic():
        attempt.report_progress(0.0)
        deletion.save(update_fields=["encrypted_ids"])
        for upload_id in holding:
            abandon_upload(Actor.automatic(deletion.environment), upload_id)
    return None


def _search_holders(deletion: Deletion) -> tuple[set[str], list[str]]:
    """The ids, and the unused uploads that may hold one. Whoever sent those has long moved on."""
    environment_id, scope = deletion.environment_id, Scope.of(deletion)
    entries = (ledger.read(environment_id, each) for each in deletion.reapplies)
    digests = {digest for entry in entries for digest in entry.digests}
    holders = [each for each in holders_in(environment_id) if any(map(scope.reach, each.kinds))]
    ids: set[str] = set()
    for found in _ids_by_holder(holders, digests, environment_id):
        ids.update(canonical(as_series(found)))
        if len(ids) == len(digests):
            break
    unused = (each for each in holders if isinstance(each, UploadHolder) and each.upload.is_open)
    clean = HashMatches([], is_whole=True)
    return ids, [each.subject_id for each in unused if _search_upload(each, digests) != clean]


def _ids_by_holder(
    holders: list[Holder], digests: set[str], environment_id: str
) -> Iterator[list[str]]:
    """Id columns are the quickest to search, and usually have everyone."""
    found: list[str] = []

    def consume(ids: pl.Series) -> None:
        found.extend(hashing_to(digests, ids, environment_id))

    for holder in holders:
        # A lost or damaged file fails its own part, and must not stop the others.
        with suppress(JobFailure):
            for columns in {kind.columns for kind in holder.kinds}:
                holder.scan(columns, consume)
        holder.forget()
        yield found
        found.clear()
    for holder in holders:
        if isinstance(holder, UploadHolder):
            yield _search_upload(holder, digests).ids


def _search_upload(holder: UploadHolder, digests: set[str]) -> HashMatches:
    data = b""
    with suppress(JobFailure):
        data = holder.file.data
    holder.forget()
    return search_by_hash(data, digests, holder.upload.environment_id, limits_of(holder.upload))
