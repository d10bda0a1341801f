from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("datasets", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="dataset",
            name="exported_at",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="sourcefile",
            name="survey",
            field=models.JSONField(null=True),
        ),
    ]
