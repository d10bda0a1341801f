"""A score file that a bake-off only checked had no type, so any deletion would have cut it."""

from typing import Any

from django.db import migrations


def convert(apps: Any, schema_editor: Any) -> None:
    held = apps.get_model("bakeoffs", "Holding").objects.values("record_id")
    bakeoffs = apps.get_model("bakeoffs", "Bakeoff").objects
    score_files = apps.get_model("comparators", "ScoreFile").objects
    for each in score_files.filter(id__in=held, entity_type=""):
        if not each.graded_entity_types:
            requests = bakeoffs.filter(uploads=each.upload_id).values_list("request", flat=True)
            types = sorted({request["entity_type"] for request in requests})
            score_files.filter(id=each.id).update(graded_entity_types=types)


class Migration(migrations.Migration):
    dependencies = [
        ("bakeoffs", "0002_archiving_and_purging"),
        ("comparators", "0002_archiving_and_purging"),
    ]

    operations = [migrations.RunPython(convert, migrations.RunPython.noop, elidable=True)]
