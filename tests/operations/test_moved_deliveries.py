"""Deliveries were once in the app `evaluations`, and an upgrade brings them along."""

from importlib import import_module

import pytest
from django.apps import apps
from django.contrib.auth.models import Permission
from django.core.management import call_command
from django.db import connection

from tessera_core.jobs.models import Job
from tessera_flows.deliveries.models import Delivery, FreshScores, Promotion
from tessera_site.startup import migrate
from tests.erasure.world import plant
from tests.shop import MARCH, csv


def rows():
    permissions = Permission.objects.values("pk", "codename", "content_type__app_label")
    then = [e.attname for e in Delivery._meta.fields if e.name not in ("evaluation", "accepted")]
    champions = Promotion.objects.values("label", "model", "evaluation", "promoted_by", "status")
    tables = Delivery.objects.values(*then), FreshScores.objects.values(), permissions, champions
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
        moved = import_module("tessera_core.jobs.migrations.0004_moved_handlers")
        moved.Migration.operations[0].code(apps, None)
    finally:
        migrate()

    assert rows() == before
    assert api.download(f"deliveries/{world.delivery_id}/file").equals(delivered)
    assert api.wait(f"deliveries/{queued}")["status"] == "ready"


@pytest.mark.django_db(transaction=True)
def test_of_the_models_that_were_promoted_on_a_label_the_last_is_its_champion(api, shop):
    body = shop.prepare(api, shop.scores(1), model=shop.scores(5), trainable=True)
    models = [body["model_id"], api.model(csv(shop.scores(5)))][::-1]
    for each in models:
        api.evaluate(**body | {"model_id": each})
        api.post(f"models/{each}:promote")
    try:
        call_command("migrate", "deliveries", "0002", verbosity=0)
    finally:
        migrate()
    champion, earlier = api.get("promotions")["items"]
    assert [earlier["model_id"], champion["model_id"]] == models
    assert (earlier["status"], champion["previous_id"]) == ("replaced", earlier["promotion_id"])
