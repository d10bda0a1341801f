"""Why a part needs review, and how it comes to need none."""

from collections.abc import Collection, Mapping
from typing import Any

from django.db.models import Q, QuerySet
from django.dispatch import receiver

from tessera_core.entities.crypto import tombstone_digests
from tessera_core.entities.models import Deletion, Part, Progress
from tessera_core.jobs.relay import upkeep
from tessera_core.notifications.services import notify
from tessera_core.uploads.models import Upload

UNTYPED_MATCH = "untyped_match"
SIMILAR_ID = "similar_id"
SHARED_WITH_OTHER_TYPE = "shared_with_other_type"
UNUSED_UPLOAD = "unused_upload"
_CAUSES = {
    "ended": "it has ended, and may have left something behind",
    "later_file": "a later file may hold someone whom it deleted",
    "later_report": "a later report may name someone whom it deleted",
}


def parts_about(subject_id: str) -> QuerySet[Part]:
    """Not those of previews."""
    return Part.objects.filter(subject_id=subject_id, deletion__validate_only=False)


def hashed(environment_id: str, rows: Mapping[str, int]) -> dict[str, int]:
    return dict(zip(tombstone_digests(environment_id, rows), rows.values(), strict=True))


def set_reason(part: Part, of_the_file: str) -> None:
    """A part has one reason: the file's own, or else that of the rows that were kept."""
    of_rows = UNTYPED_MATCH if part.untyped else SIMILAR_ID if part.similar else ""
    part.review_reason = of_the_file or of_rows
    if part.outcome in ("", Part.Outcome.UNTOUCHED, Part.Outcome.KEPT):
        if part.untyped:
            part.outcome = Part.Outcome.KEPT
        elif not (of_the_file and part.outcome):
            part.outcome = Part.Outcome.UNTOUCHED


def announce(deletions: QuerySet[Deletion], cause: str) -> None:
    """Those that need review. One that is running is announced when it ends.

    It names no file and quotes no warning, since either could hold an id.
    """
    in_doubt = Q(parts__review_reason__gt="") | Q(parts__status=Progress.FAILED) | Q(warning__gt="")
    flagged = deletions.filter(in_doubt).exclude(status=Progress.RUNNING)
    for deletion_id, environment_id, status in flagged.values_list(
        "id", "environment", "status"
    ).distinct():
        text = f"The deletion {deletion_id} needs review: {_CAUSES[cause]}."
        notify(environment_id, "deletion_review", deletion_id, text, cause=cause, status=status)


def note_cut(environment_id: str, subject_id: str, ids: Collection[str]) -> None:
    """Rows that earlier deletions kept for review need none once they are gone."""
    if doubtful := list(parts_about(subject_id).exclude(untyped={}, similar={})):
        gone = set(tombstone_digests(environment_id, ids))
        for part in doubtful:
            part.untyped = {key: rows for key, rows in part.untyped.items() if key not in gone}
            part.similar = {key: rows for key, rows in part.similar.items() if key not in gone}
            is_of_rows = part.review_reason in (UNTYPED_MATCH, SIMILAR_ID)
            set_reason(part, "" if is_of_rows else part.review_reason)
        Part.objects.bulk_update(doubtful, ["untyped", "similar", "review_reason", "outcome"])


def hand_over(upload_id: str, heir_id: str) -> None:
    """An unused upload now shares its file with one that a mapping reads, which answers for it."""
    open_to_doubt = parts_about(upload_id).filter(review_reason=UNUSED_UPLOAD)
    # A deletion that has an entry for the heir has looked at that file already.
    known = Part.objects.filter(subject_id=heir_id).values("deletion")
    open_to_doubt.filter(deletion__in=known).delete()
    open_to_doubt.update(subject_id=heir_id)


@receiver(upkeep)
def note_purged(**_: Any) -> None:
    """An upload that has expired, or been thrown away, holds nobody."""
    gone = Upload.objects.filter(storage_key="").values("id")
    parts = Part.objects.filter(~Q(review_reason=""), subject_id__in=gone)
    if parts.exists():
        parts.update(outcome=Part.Outcome.PURGED, review_reason="", untyped={}, similar={})
