"""Deletions made before there was a choice keep their reach, and unfinished ones are taken up."""

from typing import Any

from django.db import migrations


def convert(apps: Any, schema_editor: Any) -> None:
    Deletion, Part, Tombstone, Change = (
        apps.get_model("entities", name) for name in ("Deletion", "Part", "Tombstone", "Change")
    )
    Deletion.objects.update(include_untyped=True)
    Tombstone.objects.update(include_untyped=True)

    # Each part had a job. Now a deletion's own job does the work.
    jobs = apps.get_model("jobs", "Job").objects.filter(subject_type="entities.Part")
    jobs.filter(state__in=["queued", "running"]).update(state="succeeded")
    Part.objects.filter(subject_id="search").delete()
    for part in Part.objects.exclude(status="completed").select_related("deletion"):
        later = Part.objects.filter(
            subject_id=part.subject_id,
            environment=part.environment_id,
            deletion__turn__gt=part.deletion.turn,
            status="completed",
        )
        if not later.exists():
            Part.objects.filter(id=part.id).update(is_owed=True)
    Part.objects.filter(job=None).exclude(id_columns=[]).update(is_provisional=True)

    for change in Change.objects.filter(subject_id__startswith="upl_"):
        part = Part.objects.filter(deletion=change.deletion_id, subject_id=change.subject_id)
        rows = part.values_list("rows_removed", flat=True).first()
        Change.objects.filter(pk=change.pk).update(rows=rows or 1)


class Migration(migrations.Migration):
    dependencies = [
        ("entities", "0003_scope_and_findings"),
        ("jobs", "0003_overtaken_jobs"),
    ]

    operations = [migrations.RunPython(convert, migrations.RunPython.noop, elidable=True)]
