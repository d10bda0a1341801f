"""The first part of a deletion that is applied again: getting its ids back from their hashes.

Whoever is in a restored file has their id in it, so the files themselves give the ids. The other
parts wait for this one, and then work as in any deletion.
"""

from collections.abc import Iterator
from contextlib import suppress

import polars as pl
import polars.selectors as cs
from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models import QuerySet

from foundation.entities import ledger, secrecy
from foundation.entities.models import Deletion, Part, Progress
from foundation.entities.rewriting import id_columns_of
from foundation.entities.sifting import Sifted, sift
from foundation.entities.tombstones import hashing_to
from foundation.entities.turns import await_deletions
from foundation.jobs.failures import JobFailure
from foundation.jobs.runner import Attempt
from foundation.projects.access import Actor
from foundation.tables.cutting import distinct_ids
from foundation.uploads import storage
from foundation.uploads.models import Upload
from foundation.uploads.reading import bytes_of, limits_of
from foundation.uploads.references import unreferenced
from foundation.uploads.services import abandon_upload


def recover_ids(part: Part, attempt: Attempt) -> None:
    deletion, environment_id = part.deletion, part.environment_id
    await_deletions(environment_id, before=deletion.turn)
    entries = (ledger.read(environment_id, each) for each in deletion.reapplies)
    digests = {digest for entry in entries for digest in entry.digests}
    ids: set[str] = set()
    for found in _ids_by_file(deletion, digests):
        ids.update(found)
        if len(ids) == len(digests):
            break
    # No mapping says which rows to cut from these, and whoever sent them has long moved on.
    unused = _uploads(environment_id).filter(status__in=Upload.OPEN)
    holding = [upload for upload in unused if _sift(upload, digests) != Sifted([], is_whole=True)]
    with transaction.atomic():
        attempt.succeed(status=Progress.COMPLETED)
        Deletion.objects.filter(id=deletion.id).update(encrypted_ids=secrecy.encrypt(sorted(ids)))
        for upload in holding:
            abandon_upload(Actor.automatic(part.environment), upload.id)


def _ids_by_file(deletion: Deletion, digests: set[str]) -> Iterator[list[str]]:
    """The quickest places come first, and usually have everyone."""
    environment_id = deletion.environment_id
    readings = dict(deletion.parts.values_list("subject_id", "id_columns"))
    uploads = [upload for upload in _uploads(environment_id) if upload.id in readings]
    for upload in uploads:
        found = distinct_ids(
            _bytes_if_whole(upload),
            file_format=upload.format,
            id_columns=id_columns_of(readings[upload.id]),
            limits=limits_of(upload),
        )
        yield hashing_to(digests, found, environment_id)
    for column in _text_in_frames(environment_id):
        yield hashing_to(digests, column, environment_id)
    for upload in uploads:
        yield _sift(upload, digests).ids


def _text_in_frames(environment_id: str) -> Iterator[pl.Series]:
    """Of the Parquet files that Tessera derived. Some outlive their uploads, as case runs do."""
    keys = {key for key in storage.keys_under(f"{environment_id}/") if "/upload/" not in key}
    for key in sorted(keys - unreferenced(keys)):
        # A lost or damaged file fails its own part, and must not stop the others.
        with suppress(FileNotFoundError, pl.exceptions.PolarsError):
            with default_storage.open(key) as file:
                frame = pl.scan_parquet(file.read())
            yield from frame.select(cs.string(include_categorical=True).cast(pl.String)).collect()


def _uploads(environment_id: str) -> QuerySet[Upload]:
    return Upload.objects.filter(environment=environment_id).exclude(storage_key="")


def _sift(upload: Upload, digests: set[str]) -> Sifted:
    return sift(_bytes_if_whole(upload), digests, upload.environment_id, limits_of(upload))


def _bytes_if_whole(upload: Upload) -> bytes:
    with suppress(JobFailure):
        return bytes_of(upload)
    return b""
