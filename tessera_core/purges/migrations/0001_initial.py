import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("jobs", "0003_overtaken_jobs"),
        ("projects", "0003_access_changes"),
    ]

    operations = [
        migrations.CreateModel(
            name="Purge",
            fields=[
                (
                    "id",
                    models.CharField(
                        editable=False, max_length=32, primary_key=True, serialize=False
                    ),
                ),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                ("failure", models.JSONField(null=True)),
                ("updated_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("preview", "Preview"),
                            ("running", "Running"),
                            ("completed", "Completed"),
                            ("failed", "Failed"),
                        ],
                        default="preview",
                        max_length=16,
                    ),
                ),
                ("archived_days", models.PositiveIntegerField(null=True)),
                ("include_reported", models.BooleanField()),
                ("records", models.JSONField()),
                ("kept", models.JSONField()),
                ("report_ids", models.JSONField()),
                ("file_count", models.PositiveIntegerField()),
                ("size_bytes", models.BigIntegerField()),
                ("keys", models.JSONField(default=list)),
                (
                    "environment",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="projects.environment",
                    ),
                ),
                (
                    "job",
                    models.OneToOneField(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="jobs.job",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "indexes": [
                    models.Index(
                        fields=["environment", "-created_at", "-id"],
                        name="purges_purg_environ_448585_idx",
                    )
                ],
            },
        ),
    ]
