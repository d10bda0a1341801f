from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("datasets", "0003_archiving_and_purging")]

    operations = [
        migrations.AddField("dataset", "like_id", models.CharField(blank=True, max_length=32))
    ]
