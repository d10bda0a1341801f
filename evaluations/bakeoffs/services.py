from typing import Any

from django.db import transaction

from evaluations.bakeoffs.models import Bakeoff
from foundation.datasets.models import Source
from foundation.jobs.queue import enqueue
from foundation.projects.access import Actor
from foundation.projects.models import Role
from foundation.uploads.models import Upload
from foundation.uploads.services import require_usable


@transaction.atomic
def start_bakeoff(actor: Actor, *, is_check: bool, **request: Any) -> Bakeoff:
    """With `is_check`, only the preflight runs, and no result is computed."""
    actor.require(Role.ANALYST)
    single = [request.get(role) for role in ("labels", "model", "test_ids")]
    files = [*filter(None, single), *request.get("comparators", ())]
    ids = [*(file["upload_id"] for file in files), *request.get("events", {}).get("upload_ids", ())]
    for upload_id in ids:
        require_usable(actor.get(Upload.objects.all(), upload_id))
    for source_id in request.get("event_source_ids", ()):
        actor.get(Source.objects.all(), source_id)
    bakeoff = Bakeoff.objects.create(
        environment=actor.environment, is_check=is_check, request=request, requested_by=actor.name
    )
    bakeoff.uploads.set(ids)
    enqueue(bakeoff, "evaluations.bakeoffs.running.run_bakeoff")
    actor.audit("bakeoff.checked" if is_check else "bakeoff.started", bakeoff.id)
    return bakeoff
