"""The first step of a deletion that is applied again: getting its ids back from their hashes.

Whoever is in a restored file has their id in it, so the files themselves give the ids.
"""

import logging
from collections.abc import Iterator
from contextlib import suppress

import polars as pl
from django.db import transaction

from tessera_core.entities import ledger, secrecy
from tessera_core.entities.erasing import holders_in
from tessera_core.entities.holders import Holder
from tessera_core.entities.models import Deletion
from tessera_core.entities.rewriting import UploadHolder
from tessera_core.entities.scope import Scope
from tessera_core.entities.sifting import Sifted, sift
from tessera_core.entities.spelling import as_series, canonical
from tessera_core.entities.tombstones import hashing_to
from tessera_core.jobs.failures import JobFailure
from tessera_core.jobs.outages import outage_behind
from tessera_core.jobs.runner import Attempt
from tessera_core.projects.access import Actor
from tessera_core.tables.cutting.outcome import FAILURES
from tessera_core.uploads.reading import limits_of
from tessera_core.uploads.services import abandon_upload

logger = logging.getLogger(__name__)


def recover_ids(deletion: Deletion, attempt: Attempt) -> JobFailure | None:
    """Gives the deletion its ids, or returns why it could not."""
    if not deletion.encrypted_ids:  # An earlier attempt had all but ended.
        return None
    try:
        ids, holding = _search(deletion)
    except FAILURES as error:
        if outage_behind(error):
            raise
        logger.exception("Could not find the ids of %s.", deletion.id)
        return JobFailure("ids_not_recovered", "The search for the deleted entities failed.")
    # An attempt that died may have cut some of them out of every file that gives ids.
    deletion.encrypted_ids = secrecy.encrypt(
        sorted({*ids, *secrecy.decrypt(deletion.encrypted_ids)})
    )
    with transaction.atomic():
        attempt.report_progress(0.0)
        deletion.save(update_fields=["encrypted_ids"])
        for upload_id in holding:
            abandon_upload(Actor.automatic(deletion.environment), upload_id)
    return None


def _search(deletion: Deletion) -> tuple[set[str], list[str]]:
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
    clean = Sifted([], is_whole=True)
    return ids, [each.subject_id for each in unused if _sift(each, digests) != clean]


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
            yield _sift(holder, digests).ids


def _sift(holder: UploadHolder, digests: set[str]) -> Sifted:
    data = b""
    with suppress(JobFailure):
        data = holder.data
    holder.forget()
    return sift(data, digests, holder.upload.environment_id, limits_of(holder.upload))
