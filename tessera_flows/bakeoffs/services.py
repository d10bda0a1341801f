from typing import Unpack

from django.db import transaction

from tessera_core.datasets.models import Source
from tessera_core.jobs.queue import enqueue
from tessera_core.projects.access import Actor
from tessera_core.projects.models import Role
from tessera_core.uploads.models import Upload
from tessera_core.uploads.services import require_usable
from tessera_flows.bakeoffs.declarations import NewBakeoff, score_files_of
from tessera_flows.bakeoffs.models import Bakeoff


@transaction.atomic
def start_bakeoff(actor: Actor, *, is_check: bool, **request: Unpack[NewBakeoff]) -> Bakeoff:
    """With `is_check`, only the preflight runs, and no result is computed."""
    actor.require(Role.ANALYST)
    single = [request.get("labels"), request.get("test_ids"), *score_files_of(request)]
    ids = [file["upload_id"] for file in single if file and "upload_id" in file]
    ids += request["events"]["upload_ids"] if "events" in request else []
    uploads = [actor.get(Upload.objects.all(), upload_id) for upload_id in ids]
    for upload in uploads:
        require_usable(upload)
    for source_id in request.get("event_source_ids", ()):
        actor.get(Source.objects.all(), source_id)
    bakeoff = Bakeoff.objects.create(
        environment=actor.environment, is_check=is_check, request=request, requested_by=actor.name
    )
    bakeoff.uploads.set(uploads)
    enqueue(bakeoff, "tessera_flows.bakeoffs.running.run_bakeoff")
    actor.audit("bakeoff.checked" if is_check else "bakeoff.started", bakeoff.id)
    return bakeoff
