from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("uploads", "0003_export_dates"),
    ]

    operations = [
        migrations.AddField(
            model_name="upload",
            name="archived_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="upload",
            name="purged_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
    ]
