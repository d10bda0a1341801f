"""A file that came after a deletion, and may still hold the entity, joins its record."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from tessera_core.entities import crypto
from tessera_core.entities.holders import Erased
from tessera_core.entities.matching import Found
from tessera_core.entities.models import Deletion, Part, Progress
from tessera_core.entities.reviews import announce, hashed, parts_about, set_reason
from tessera_core.entities.spelling import as_series, canonical, likeness
from tessera_core.entities.tombstones import deletions_of, tombstones
from tessera_core.projects.access import Actor


def report_late_file(
    environment_id: str,
    subject_id: str,
    entity_type: str | None,
    found: Found,
    erased: Erased,
    id_columns: Iterable[dict[str, Any]] = (),
) -> None:
    """Call it in the transaction that records the cut."""
    cut = found.to_cut
    _credit_waiting_deletions(environment_id, entity_type, cut)
    doubts: dict[str, Found] = defaultdict(Found)
    owners = _owners(environment_id, entity_type, [*found.untyped, *found.similar])
    for spelling, rows in found.untyped.items():
        doubts[owners[spelling]].untyped[spelling] = rows
    for spelling, rows in found.similar.items():
        doubts[owners[spelling]].similar[spelling] = rows

    parts = {part.deletion_id: part for part in parts_about(subject_id)}
    # A better mapping may have mended what an earlier one reported.
    blamed = {key for key, part in parts.items() if part.is_provisional}
    if erased.review_reason and not blamed:
        latest = deletions_of(environment_id, entity_type).latest("turn").id
        blamed = {max(_owners(environment_id, entity_type, cut).values(), default=latest)}
    for deletion_id in blamed | set(doubts):
        part = parts.get(deletion_id) or Part(
            environment_id=environment_id,
            deletion_id=deletion_id,
            subject_id=subject_id,
            id_columns=list(id_columns),
            status=Progress.COMPLETED,
            is_provisional=True,
        )
        if not part.is_provisional:
            continue
        was_flagged = part.needs_review
        own = erased if deletion_id in blamed else Erased()
        part.outcome, part.rows_removed = own.outcome, own.rows_removed
        part.other_rows_naming_entity = own.other_rows_naming_entity
        part.untyped = hashed(environment_id, doubts[deletion_id].untyped)
        part.similar = hashed(environment_id, doubts[deletion_id].similar)
        set_reason(part, own.review_reason)
        part.save()
        if part.needs_review and not was_flagged:
            Actor.automatic(part.environment).audit("deletion.needs_review", deletion_id)
            announce(Deletion.objects.filter(id=deletion_id), "later_file")


def is_reported(subject_id: str) -> bool:
    return parts_about(subject_id).filter(is_provisional=True).exclude(review_reason="").exists()


def _credit_waiting_deletions(
    environment_id: str, entity_type: str | None, cut: Collection[str]
) -> None:
    """Otherwise they would find no rows, and say that the ids matched nothing."""
    if not cut:
        return
    gone = set(canonical(as_series(cut)))
    waiting = deletions_of(environment_id, entity_type).filter(
        status=Progress.RUNNING, given_count__gt=0
    )
    for deletion in waiting.exclude(encrypted_ids=""):
        given = enumerate(crypto.decrypt(deletion.encrypted_ids), start=1)
        if positions := {position for position, each in given if each in gone}:
            Deletion.objects.filter(id=deletion.id).update(
                found_positions=sorted(positions.union(deletion.found_positions))
            )


def _owners(environment_id: str, entity_type: str | None, ids: Collection[str]) -> dict[str, str]:
    """For each id, a deletion that named it or one like it. Early tombstones recorded none."""
    if not ids:
        return {}
    deletions = deletions_of(environment_id, entity_type).order_by("turn")
    rows = list(deletions.values_list("id", "likenesses"))
    by_digest = {digest: deletion_id for deletion_id, digests in rows for digest in digests}
    by_digest |= tombstones(environment_id, entity_type).values_list("digest", "deletion")
    spelled = as_series(ids)
    forms = (
        crypto.tombstone_digests(environment_id, form.to_list())
        for form in (spelled, canonical(spelled), likeness(spelled))
    )
    return {
        spelling: next(filter(None, map(by_digest.get, digests)), rows[-1][0])
        for spelling, *digests in zip(ids, *forms, strict=True)
    }
