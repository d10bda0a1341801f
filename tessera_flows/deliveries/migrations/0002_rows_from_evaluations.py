"""Rows are copied, since a renamed table would keep indexes that are named after the old one."""

from functools import partial
from typing import Any

from django.db import migrations


def move(apps: Any, schema_editor: Any, *, source: str, target: str) -> None:
    for name in ("FreshScores", "Delivery"):
        old, new = (apps.get_model(app, name)._meta for app in (source, target))
        columns = ", ".join(schema_editor.quote_name(each.column) for each in new.local_fields)
        schema_editor.execute(
            f"INSERT INTO {new.db_table} ({columns}) SELECT {columns} FROM {old.db_table}"
        )
        jobs = apps.get_model("jobs", "Job").objects
        jobs.filter(subject_type=old.label).update(subject_type=new.label)
        # Permissions follow their content type.
        types = apps.get_model("contenttypes", "ContentType").objects
        types.filter(app_label=source, model=old.model_name).update(app_label=target)


class Migration(migrations.Migration):
    dependencies = [
        ("contenttypes", "0002_remove_content_type_name"),
        ("deliveries", "0001_initial"),
    ]

    operations = [
        migrations.RunPython(
            partial(move, source="evaluations", target="deliveries"),
            partial(move, source="deliveries", target="evaluations"),
            elidable=True,
        )
    ]
