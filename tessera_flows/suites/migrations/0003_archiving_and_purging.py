from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("suites", "0002_ids_conditions_and_engine"),
    ]

    operations = [
        migrations.AddField(
            model_name="caserun",
            name="archived_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="caserun",
            name="purged_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="comparison",
            name="archived_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="comparison",
            name="purged_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
    ]
