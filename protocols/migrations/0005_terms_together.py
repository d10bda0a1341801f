from typing import Any

from django.db import migrations, models

TERMS = (
    *("metrics", "reference_checks", "gating_labels", "margins", "banding_policy"),
    *("min_coverage", "rules", "slices", "value_model", "comparator_slots", "safeguards"),
)


def gather_terms(apps: Any, schema_editor: Any) -> None:
    protocols = apps.get_model("protocols", "Protocol").objects
    for row in list(protocols.values("id", *TERMS)):
        terms = {name: row[name] for name in TERMS if row[name] is not None}
        protocols.filter(id=row["id"]).update(declared_terms=terms)
    if schema_editor.connection.vendor == "postgresql":
        # It alters no table whose rows still await their foreign keys' checks.
        schema_editor.connection.check_constraints()


class Migration(migrations.Migration):
    dependencies = [("protocols", "0004_archiving_and_purging")]

    operations = [
        migrations.AddField(
            "protocol", "declared_terms", models.JSONField(default=dict), preserve_default=False
        ),
        migrations.RunPython(gather_terms, elidable=True),
        *(migrations.RemoveField("protocol", name) for name in TERMS),
    ]
