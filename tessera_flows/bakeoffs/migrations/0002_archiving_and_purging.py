from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("bakeoffs", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="bakeoff",
            name="archived_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="bakeoff",
            name="purged_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
    ]
