from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("deliveries", "0002_rows_from_evaluations"),
        ("evaluations", "0006_archiving_and_purging"),
    ]

    operations = [migrations.DeleteModel("Delivery"), migrations.DeleteModel("FreshScores")]
