"""The job that sees a deletion through: every part, then every file left behind, then the ids."""

from django.db import connection

from foundation.entities import ledger
from foundation.entities.models import Deletion, Progress
from foundation.entities.turns import await_deletions
from foundation.jobs.failures import JobFailure
from foundation.jobs.runner import Attempt, finish
from foundation.uploads import storage
from foundation.uploads.models import Upload
from foundation.uploads.references import unreferenced


def complete(deletion: Deletion, attempt: Attempt) -> None:
    ledger.record(deletion)
    await_deletions(deletion.environment_id, before=deletion.turn)
    parts = list(deletion.parts.order_by("id"))
    for done, part in enumerate(parts):
        attempt.report_progress(done / (len(parts) + 1))
        finish(part)
    _purge_unreferenced_files(deletion, attempt)
    ledger.record(deletion)  # The request wrote it too, and may have failed and taken it away.
    attempt.report_progress(0.99, encrypted_ids="")
    _empty_the_write_ahead_log()
    if failed := [part for part in parts if part.failure]:
        raise JobFailure(
            "erasure_incomplete",
            f"{len(failed)} of {len(parts)} files or records could not be erased, and may "
            f"still hold the entity. Mend the cause and delete it again. {failed[0].subject_id}: "
            f"{(failed[0].failure or {})['message']}",
        )
    attempt.succeed(status=Progress.COMPLETED)


def _purge_unreferenced_files(deletion: Deletion, attempt: Attempt) -> None:
    """Earlier versions, and whatever a job that died had written.

    While a deletion runs, no other job can publish. An open upload can, so its folder is spared.
    """
    keys = storage.keys_under(f"{deletion.environment_id}/")
    uploads = Upload.objects.filter(environment=deletion.environment_id, status__in=Upload.OPEN)
    spared = {storage.folder_of(upload) for upload in uploads if not upload.is_expired}
    garbage = unreferenced([key for key in keys if key.rpartition("/")[0] not in spared])
    # Had this attempt been superseded before the listing, some of these could be a later job's.
    attempt.report_progress(0.95)
    for key in garbage:
        storage.discard(key)


def _empty_the_write_ahead_log() -> None:
    """SQLite keeps overwritten pages there, the encrypted ids among them."""
    if connection.vendor == "sqlite" and not connection.in_atomic_block:
        with connection.cursor() as cursor:
            cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
