from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("uploads", "0002_alter_upload_claimed_by_alter_upload_format"),
    ]

    operations = [
        migrations.AddField(
            model_name="upload",
            name="exported_at",
            field=models.DateTimeField(null=True),
        ),
    ]
