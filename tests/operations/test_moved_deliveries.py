"""Deliveries were once in the app `evaluations`, and an upgrade brings them along."""

import pytest
from django.contrib.auth.models import Permission
from django.core.management import call_command
from django.db import connection

from tessera_core.jobs.models import Job
from tessera_flows.deliveries.models import Delivery, FreshScores
from tessera_site.startup import migrate
from tests.erasure.world import plant
from tests.shop import MARCH, csv


def rows():
    permissions = Permission.objects.values("pk", "codename", "content_type__app_label")
    tables = Delivery.objects.values(), FreshScores.objects.values(), permissions
    return [list(each.order_by("pk")) for each in tables]


@pytest.mark.django_db(transaction=True)
def test_an_upgrade_keeps_deliveries_and_runs_those_that_were_queued(api, shop):
    world = plant(api)
    body = {key: world.body[key] for key in ("model_id", "protocol_id")}
    fresh = {"as_of": MARCH, "upload_id": api.upload(csv(shop.scores(4)))}
    queued = api.create("deliveries", body | fresh)["delivery_id"]
    before, delivered = rows(), api.download(f"deliveries/{world.delivery_id}/file")

    try:
        call_command("migrate", "deliveries", "zero", verbosity=0)
        assert "deliveries_delivery" not in connection.introspection.table_names()
        waiting = Job.objects.filter(state=Job.State.QUEUED).values_list("subject_type", flat=True)
        assert set(waiting) == {"evaluations.Delivery", "evaluations.FreshScores"}
        Job.objects.filter(subject_id=queued).update(
            handler="evaluations.deliveries.ranking.deliver"
        )
        call_command("migrate", "jobs", "0003", fake=True, verbosity=0)
    finally:
        migrate()

    assert rows() == before
    assert api.download(f"deliveries/{world.delivery_id}/file").equals(delivered)
    assert api.wait(f"deliveries/{queued}")["status"] == "ready"
