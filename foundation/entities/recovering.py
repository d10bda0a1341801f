"""The first part of a deletion that is applied again: getting its ids back from their hashes.

Whoever is in a restored file has their id in it, so the files themselves give the ids. The other
parts wait for this one, and then work as in any deletion.
"""

from contextlib import suppress

from django.db import transaction

from foundation.entities import ledger, secrecy
from foundation.entities.models import Deletion, Part, Progress
from foundation.entities.rewriting import id_columns_of
from foundation.entities.sifting import sift
from foundation.entities.tombstones import hashing_to
from foundation.entities.turns import await_deletions
from foundation.jobs.failures import JobFailure
from foundation.jobs.runner import Attempt
from foundation.projects.access import Actor
from foundation.tables.cutting import distinct_ids
from foundation.uploads.models import Upload
from foundation.uploads.reading import bytes_of, limits_of
from foundation.uploads.services import abandon_upload


def recover_ids(part: Part, attempt: Attempt) -> None:
    deletion, environment_id = part.deletion, part.environment_id
    await_deletions(environment_id, before=deletion.turn)
    entries = (ledger.read(environment_id, each) for each in deletion.reapplies)
    digests = {digest for entry in entries for digest in entry.digests}
    readings = dict(deletion.parts.values_list("subject_id", "id_columns"))
    uploads = list(Upload.objects.filter(environment=environment_id).exclude(storage_key=""))
    ids: set[str] = set()
    unused = []
    # Reading a mapped column is the quick way, and usually finds everyone.
    for upload in uploads:
        if columns := id_columns_of(readings.get(upload.id, [])):
            found = distinct_ids(
                _bytes_if_whole(upload),
                file_format=upload.format,
                id_columns=columns,
                limits=limits_of(upload),
            )
            ids.update(hashing_to(digests, found, environment_id))
    for done, upload in enumerate(uploads):
        attempt.report_progress(done / len(uploads))
        if upload.is_open or (upload.id in readings and len(ids) < len(digests)):
            sifted = sift(_bytes_if_whole(upload), digests, environment_id, limits_of(upload))
            ids.update(sifted.ids)
            if upload.is_open and (sifted.ids or not sifted.is_whole):
                unused.append(upload)
    with transaction.atomic():
        attempt.succeed(status=Progress.COMPLETED)
        Deletion.objects.filter(id=deletion.id).update(encrypted_ids=secrecy.encrypt(sorted(ids)))
        # No mapping says which rows to cut from these, and whoever sent them has long moved on.
        for upload in unused:
            abandon_upload(Actor.automatic(part.environment), upload.id)


def _bytes_if_whole(upload: Upload) -> bytes:
    """A lost or damaged file fails its own part, and must not stop the others."""
    with suppress(JobFailure):
        return bytes_of(upload)
    return b""
