"""Fills a data folder. `write_folder.py` runs this on the first release, never on today's code.

So `released` finds that release's modules and test helpers, under the names that they had.
"""

import json
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name as released
from unittest.mock import patch

import httpx
import numpy as np
from django.apps import apps
from django.core.wsgi import get_wsgi_application
from django.db import connection, transaction
from django.utils import timezone

released("tessera_site.cli.local:start_locally")()

client, shops, orders, world, suites = (
    released(f"tests.{name}")
    for name in ("client", "shop", "orders", "erasure.world", "suites.support")
)
projects = released("foundation.projects.services")
Shop, csv = shops.Shop, shops.csv
Job = apps.get_model("jobs.Job")

PASSWORD = "an old long phrase"
DELETED = "c-1299"
ID_FIELDS = {
    "evaluations": "report_id",
    "deliveries": "delivery_id",
    "case-runs": "run_id",
    "usage": "usage_id",
} | {
    f"{name}s": f"{name}_id"
    for name in (
        *("upload", "source", "label", "comparator", "protocol", "dataset", "model"),
        *("verification", "bakeoff", "deletion", "backtest", "comparison"),
    )
}


def fill():
    api, other = connect("shop"), connect("other")
    project = projects.find_project("shop")
    projects.create_user(
        "ada", password=PASSWORD, project=project, role="admin", superuser=True, by="script"
    )
    keys = {name: connect("shop", "viewer").key for name in ("viewer_key", "revoked_key")}
    projects.revoke_key(operator("shop"), prefix=keys["revoked_key"].partition(".")[0])
    facts = keys | {"key": api.key, "other_key": other.key, "password": PASSWORD}
    facts |= make_records(api) | {"deleted": DELETED}
    make_what_a_deletion_visits(other)

    reports = apps.get_model("evaluations.Evaluation").objects.exclude(report_json="")
    facts["reports"] = dict(reports.values_list("id", "report_json"))
    ours = reports.filter(environment__project=project).values_list("id", flat=True)
    facts["verified"] = [each for each in list(ours) if verify(api, each) == "verified"]
    facts["answers"] = answers(api)
    facts["downloads"] = {path: download(api, path) for path in facts["downloads"]}

    facts["queued"] = queue_work(api)
    released("tessera_site.backups.taking:take_backup")(Path("backup").resolve(), by="script")
    queue_deletions(other)  # The ledger has them, and the backup does not.
    queued = Job.objects.filter(state="queued")
    facts["queued_jobs"] = dict(queued.values_list("pk", "handler"))
    assert set(Job.objects.values_list("handler")) == set(queued.values_list("handler"))

    apps.get_model("jobs.Worker").objects.create(name="worker", seen_at=timezone.now())
    ours = [m for m in apps.get_models() if not m.__module__.startswith(("django", "axes", "rest"))]
    empty = {model.__name__ for model in ours if not model.objects.exists()}
    assert empty <= {"RequestTally"}, empty  # That one holds only the last moments' counts.
    with connection.cursor() as cursor:
        cursor.execute("VACUUM")
    connection.close()
    Path("facts.json").write_text(json.dumps(facts))


def operator(project):
    return released("tessera_site.cli.local:operator")(
        projects.ensure_project(project, by="script")
    )


def connect(project, role="admin"):
    key = projects.create_key(operator(project), role=role, name="pipeline")
    transport = httpx.WSGITransport(get_wsgi_application())
    http = httpx.Client(transport=transport, base_url="http://localhost")
    return client.Api(http, key, released("tests.conftest:run_jobs"))


def verify(api, report_id):
    response = api.post(f"evaluations/{report_id}:verify")
    if response.is_success:
        return api.wait(f"verifications/{response.json()['verification_id']}")["outcome"]
    return None


def download(api, path):
    return api.request("GET", path).raise_for_status().text


def answers(api):
    paths = [
        f"{collection}/{item[field]}"
        for collection, field in ID_FIELDS.items()
        for item in api.get(f"{collection}?page_size=100")["items"]
    ]
    return {path: api.get(path) for path in paths}


def make_records(api):
    planted, shop = world.plant(api), world.planted_shop()
    assert world.delete(api, DELETED)["status"] == "completed"
    report_id = api.evaluate(**planted.body)["report_id"]

    events = api.events(csv(orders.orders(0)), name="orders", event_type="kind", values=["amount"])
    anchors = {"at": [orders.day(30).isoformat()]}
    label = api.derived_label(events, "any", horizon_days=5, anchors=anchors)
    checks = api.protocol([label], [], reference_checks=["recency", "linear"])
    built = api.build([label], split=client.HALF, event_source_ids=[events])
    assert api.evaluate(protocol_id=checks, dataset_id=built["dataset_id"])["overall"] == "bar_only"
    gapped = api.model(csv(shop.scores(1).head(9)))
    assert api.evaluate(**planted.body | {"model_id": gapped})["status"] == "failed"

    bakeoff = api.post("bakeoffs", bakeoff_of(api, shop), headers={"Idempotency-Key": "once"})
    assert api.wait(f"bakeoffs/{bakeoff.json()['bakeoff_id']}")["status"] == "succeeded"
    released("tests.everything:one_of_everything")(api, Shop(300))
    runs = [suites.register(api, suites.suite(80, wrong)) for wrong in (4, 20)]
    suites.compared(api, suites.request(*runs, suites.NOT_WORSE, suites.BETTER))

    dataset = f"datasets/{planted.body['dataset_id']}/targets?format=csv"
    return {
        "body": planted.body,
        "report_id": report_id,
        "named_reports": reports_that_a_later_engine_may_judge_otherwise(api),
        "declared": use_every_term(api),
        "downloads": [
            *(f"{dataset}&split={split}" for split in ("train", "test")),
            f"deliveries/{planted.delivery_id}/file?format=csv",
        ],
    }


def bakeoff_of(api, shop, **terms):
    return terms | {
        "labels": {"upload_id": api.upload(csv(shop.outcomes()))},
        "comparators": [{"upload_id": api.upload(csv(shop.scores(2)))}],
    }


def sliced_label(api, shop):
    regions = np.resize(["north", "south"], shop.keys.height)
    return released("tests.backtests.support:sliced_label")(api, shop.outcomes(region=regions))


def use_every_term(api):
    """In a protocol, its evaluation and backtest, and a bake-off. Returns what was declared."""
    shop = Shop(300, times=(shops.FEBRUARY, shops.MARCH))
    label = sliced_label(api, shop)
    old, vendor = (api.comparator(csv(shop.scores(1)), name=name) for name in ("old", "vendor"))
    rule = {"kind": "non_inferiority", "metric": "auc", "margin": 0.1}
    terms = {
        "metrics": ["auc", "net_value@list"],
        "margins": {"net_value@list": 5},
        "min_coverage": 0.8,
        "banding_policy": {"bands": [{"band": "top", "top_fraction": 0.2}], "list_size": 60},
        "value_model": {"value_per_positive": 30, "cost_per_contact": 8.5},
        "rules": [rule | {"id": "no-worse"}],
    }
    body = client.protocol_body([label], [old]) | terms
    body |= {
        "gating_labels": [label],
        "comparator_slots": ["vendor"],
        "slices": ["region"],
        "rules": [
            rule | {"id": "vendor", "arm": "vendor", "label": label},
            rule | {"id": "south", "slice": {"column": "region", "value": "south"}},
        ],
    }
    protocol = api.create("protocols", body)
    request = {
        "protocol_id": protocol["protocol_id"],
        "dataset_id": api.build([label])["dataset_id"],
        "model_id": api.model(csv(shop.scores(4))),
        "slots": {"vendor": vendor},
    }
    assert api.evaluate(**request)["status"] == "succeeded"
    released("tests.backtests.support:succeeded")(api, request)
    bakeoff = api.create("bakeoffs", bakeoff_of(api, Shop(300), **terms))
    assert api.wait(f"bakeoffs/{bakeoff['bakeoff_id']}")["status"] == "succeeded"
    return {"body": body, "fingerprint": protocol["fingerprint"]}


def reports_that_a_later_engine_may_judge_otherwise(api):
    shop = Shop(customers=1200)
    chances = shop.scores(3)["score"].to_numpy()
    confidences = shop.scored(np.maximum(chances, 1 - chances)).with_columns(label=chances > 0.5)
    # The better ranking overall, but with forty who did not buy at its very top.
    spoilt = shop.scores(4)["score"].to_numpy().copy()
    spoilt[np.flatnonzero(shop.outcome == 0)[:40]] = 1
    short_list = {"bands": [{"band": "top", "top_fraction": 0.1}], "list_size": 50}
    checks = {"trainable": True, "reference_checks": ["recency", "linear", "gbdt"]}
    bodies = {
        "checks": shop.prepare(api, shop.scores(1), model=shop.scores(4), **checks),
        "confidence": shop.prepare(api, confidences, model=shop.scores(1)),
        "worse_list": shop.prepare(
            api,
            shop.scores(1.2),
            model=shop.scored(spoilt),
            banding_policy=short_list | {"alert_budget": 10},
        ),
    }
    return {name: api.evaluate(**body)["report_id"] for name, body in bodies.items()}


def queue_work(api):
    """A job of every kind but a deletion's. Returns the request and the answer of each."""
    shop = world.planted_shop()
    body = shop.prepare(api, shop.scores(0.3), model=shop.scores(5), trainable=True)
    report_id = api.evaluate(**body)["report_id"]
    promoted = api.post(f"models/{body['model_id']}:promote")
    assert promoted.is_success, promoted.text
    runs = [suites.register(api, suites.suite(60, wrong)) for wrong in (3, 15)]
    label = api.get(f"protocols/{body['protocol_id']}")["labels"][0]

    def scores():
        upload_id = api.upload(csv(shop.scores(3)))
        return {"name": "queued", "column_mapping": client.SCORE_MAPPING, "upload_id": upload_id}

    outcomes = api.upload(csv(shop.outcomes()), source_id=api.source())
    delivery = {key: body[key] for key in ("model_id", "protocol_id")} | {"as_of": shops.MARCH}
    requests = {
        "comparators": scores(),
        "models": scores(),
        f"uploads/{outcomes}:complete": None,
        "datasets": {"entity_type": "customer", "labels": [label], "split": client.EVERYONE},
        "evaluations": body | {"seed": 7},
        f"evaluations/{report_id}:verify": None,
        "deliveries": delivery,
        "bakeoffs": bakeoff_of(api, shop),
        "case-runs": {"upload_id": api.upload(csv(suites.suite(50, 5)))},
        "comparisons": suites.request(*runs, suites.BETTER),
        "backtests": body | {"origins": [shops.MARCH]},
    }
    queued = {path: [body, api.create(path, body)] for path, body in requests.items()}
    # Stopped once it has queued its periods.
    backtest = Job.objects.latest("pk")
    with (
        patch("evaluations.backtests.running._see_through", side_effect=KeyboardInterrupt),
        suppress(KeyboardInterrupt),
    ):
        released("foundation.jobs.runner:run")(backtest.pk)
    unused = apps.get_model("uploads.Upload").objects.filter(id=api.upload(b"never,used\n"))
    unused.update(expires_at=timezone.now())
    released("foundation.uploads.expiry:queue_purges")()
    return queued


def make_what_a_deletion_visits(api):
    shop = world.planted_shop()
    world.plant(api)
    shop.report(api, trainable=True, reference_checks=["linear"])
    sliced_label(api, shop)
    suites.register(api, f"case_id,ok\n{world.PLANTED},1\n{world.BYSTANDER},0\n".encode())
    checked = api.create("bakeoffs:check", bakeoff_of(api, shop, entity_type="customer"))
    api.wait(f"bakeoffs/{checked['bakeoff_id']}")


def queue_deletions(api):
    """One that only the ledger has, as after a restore, and an ordinary one."""
    delete = released("foundation.entities.services:delete_entities")
    with transaction.atomic():
        forgotten = delete(operator("other"), entity_type="customer", entity_ids=[DELETED])
        released("foundation.entities.ledger:record")(forgotten)
        transaction.set_rollback(True)
    assert released("foundation.entities.reapplying:reapply_deletions")()
    api.create("entities/customer:batchDelete", {"entity_ids": [world.PLANTED]})


if __name__ == "__main__":
    fill()
