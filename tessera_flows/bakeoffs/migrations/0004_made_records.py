from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("bakeoffs", "0003_types_of_score_files")]

    operations = [migrations.RenameModel("Holding", "MadeRecord")]
