from typing import Any

from django.db import migrations

MOVED = {
    "evaluations.bakeoffs.running.run_bakeoff": "tessera_flows.bakeoffs.running.run_bakeoff",
    "evaluations.deliveries.ranking.deliver": "tessera_flows.deliveries.ranking.deliver",
    "foundation.datasets.building.build": "tessera_core.datasets.building.build",
    "foundation.datasets.syncing.sync": "tessera_core.datasets.syncing.sync",
    "foundation.entities.completion.complete": "tessera_core.entities.completion.complete",
    "foundation.purges.services.discard_files": "tessera_core.purges.services.discard_files",
    "foundation.uploads.expiry.purge": "tessera_core.uploads.expiry.purge",
    "suites.comparing.compare": "tessera_flows.suites.comparing.compare",
    "suites.keeping.read_upload": "tessera_flows.suites.storing.read_upload",
}


def follow_handlers(apps: Any, schema_editor: Any) -> None:
    jobs = apps.get_model("jobs", "Job").objects
    for before, now in MOVED.items():
        jobs.filter(handler=before).update(handler=now)


class Migration(migrations.Migration):
    dependencies = [("jobs", "0003_overtaken_jobs")]

    operations = [migrations.RunPython(follow_handlers, elidable=True)]
