"""A file that came after a deletion, and may still hold the entity, joins its record."""

from dataclasses import asdict

from django.db.models import QuerySet

from foundation.entities.models import Deletion, Part, Progress
from foundation.entities.secrecy import tombstone_digests
from foundation.entities.services import Reading
from foundation.entities.tombstones import tombstones
from foundation.projects.access import Actor
from foundation.tables.cutting import Cut
from foundation.uploads.models import Upload

_MOST_LOOKED_UP = 500


def report_latecomer(
    upload: Upload, reading: Reading, entity_type: str | None, ids: list[str], cut: Cut
) -> None:
    """Call it in the transaction that records the cut."""
    fields = {
        "id_columns": [asdict(reading)],
        "outcome": cut.outcome,
        "rows_removed": cut.rows_removed,
        "other_rows_naming_entity": cut.other_rows_naming_entity,
        "review_reason": cut.reason if cut.needs_review else "",
    }
    # A better mapping may have mended what an earlier one reported.
    if _parts_of(upload).update(**fields) or not cut.needs_review:
        return
    deletion = _deletion_of(ids, upload.environment_id, entity_type)
    if not deletion.parts.filter(subject_id=upload.id).exists():
        Part.objects.create(
            environment=upload.environment,
            deletion=deletion,
            subject_id=upload.id,
            status=Progress.COMPLETED,
            **fields,
        )
        Actor.automatic(upload.environment).audit("deletion.needs_review", deletion.id)


def is_reported(upload: Upload) -> bool:
    return _parts_of(upload).exclude(review_reason="").exists()


def _parts_of(upload: Upload) -> QuerySet[Part]:
    """Any other part was made by a job."""
    return Part.objects.filter(subject_id=upload.id, job=None)


def _deletion_of(ids: list[str], environment_id: str, entity_type: str | None) -> Deletion:
    """The latest to have named one of them or, where that is not known, the latest of the type."""
    of_type = tombstones(environment_id, entity_type)
    named = of_type.filter(digest__in=tombstone_digests(environment_id, ids[:_MOST_LOOKED_UP]))
    deletions = Deletion.objects.filter(environment=environment_id).order_by("-turn")
    return (
        deletions.filter(id__in=named.values("deletion")).first()
        or deletions.filter(entity_type__in=of_type.values("entity_type"))[0]
    )
