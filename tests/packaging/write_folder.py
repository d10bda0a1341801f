"""Writes a data folder with the code of an earlier commit, for the upgrade test to open.

    python tests/packaging/write_folder.py 28ee803

The archive holds the folder, and what that commit answered about everything in it.
"""

import json
import os
import subprocess
import sys
import tarfile
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

HERE = Path(__file__).resolve().parent
COLLECTIONS = (
    *("uploads", "sources", "labels", "comparators", "protocols", "datasets", "models"),
    *("evaluations", "verifications", "bakeoffs", "deliveries", "deletions"),
)
PASSWORD = "an old long phrase"
DELETED = "c-1299"


def write(commit):
    with TemporaryDirectory() as name:
        code, written = Path(name) / "code", Path(name) / "written"
        tree = subprocess.check_output(["git", "archive", commit], cwd=HERE.parents[1])
        with tarfile.open(fileobj=BytesIO(tree)) as archive:
            archive.extractall(code, filter="data")
        variables = {"PYTHONPATH": str(code), "TESSERA_DATA_DIR": str(written / "data")}
        subprocess.run([sys.executable, "-P", __file__], env=variables, check=True)
        with tarfile.open(HERE / "folders" / f"{commit}.tar.xz", "w:xz") as archive:
            for path in sorted(written.iterdir()):
                archive.add(path, path.name, filter=without_owner)


def without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def fill():
    """Runs on the earlier commit: these imports are its modules and its test helpers."""
    from tessera.cli.local import operator, start_locally

    start_locally()
    import httpx
    from django.apps import apps
    from django.core.wsgi import get_wsgi_application
    from django.db import connection
    from django.utils import timezone

    from evaluations.models import Evaluation
    from tessera_core.jobs.models import Worker
    from tessera_core.projects import services
    from tests.client import Api
    from tests.conftest import run_jobs

    project = services.ensure_project("shop", by="script")
    key = services.create_key(operator(project), role="admin", name="pipeline")
    services.create_user(
        "ada", password=PASSWORD, project=project, role="admin", superuser=True, by="script"
    )
    transport = httpx.WSGITransport(get_wsgi_application())
    api = Api(httpx.Client(transport=transport, base_url="http://localhost"), key, run_jobs)
    facts = make_records(api)
    Worker.objects.create(name="worker", seen_at=timezone.now())
    ours = [m for m in apps.get_models() if not m.__module__.startswith(("django", "axes", "rest"))]
    empty = {model.__name__ for model in ours if not model.objects.exists()}
    assert empty <= {"RequestTally"}, empty  # That one holds only the last moments' counts.

    reports = Evaluation.objects.exclude(report_json="").values_list("id", "report_json")
    facts |= {"key": key, "reports": dict(reports), "answers": answers(api)}
    facts["downloads"] = {path: api.request("GET", path).text for path in facts["downloads"]}
    with connection.cursor() as cursor:
        cursor.execute("VACUUM")
    connection.close()
    (Path(os.environ["TESSERA_DATA_DIR"]).parent / "facts.json").write_text(json.dumps(facts))


def make_records(api):
    from tests.client import HALF, SCORE_MAPPING
    from tests.erasure.world import delete, plant, planted_shop
    from tests.everything import one_of_everything
    from tests.orders import day, orders
    from tests.shop import Shop, csv

    world, shop = plant(api), planted_shop()
    assert delete(api, DELETED)["status"] == "completed"
    report_id = api.evaluate(**world.body)["report_id"]
    verification = api.create(f"evaluations/{report_id}:verify")
    assert api.wait(f"verifications/{verification['verification_id']}")["outcome"] == "verified"

    events = api.events(csv(orders(0)), name="orders", event_type="kind", values=["amount"])
    label = api.derived_label(events, "any", horizon_days=5, anchors={"at": [day(30).isoformat()]})
    checks = api.protocol([label], [], reference_checks=["recency", "linear"])
    built = api.build([label], split=HALF, event_source_ids=[events])
    assert api.evaluate(protocol_id=checks, dataset_id=built["dataset_id"])["overall"] == "bar_only"
    gapped = api.model(csv(shop.scores(1).head(9)))
    assert api.evaluate(**world.body | {"model_id": gapped})["status"] == "failed"

    files = {
        "labels": {"upload_id": api.upload(csv(shop.outcomes()))},
        "comparators": [{"upload_id": api.upload(csv(shop.scores(2)))}],
    }
    bakeoff = api.post("bakeoffs", files, headers={"Idempotency-Key": "once"}).json()
    assert api.wait(f"bakeoffs/{bakeoff['bakeoff_id']}")["status"] == "succeeded"

    one_of_everything(api, Shop())
    named = {"plain": report_id, **reports_that_a_later_engine_may_judge_otherwise(api)}

    body = {"name": "queued", "column_mapping": SCORE_MAPPING}
    queued = api.create("comparators", body | {"upload_id": api.upload(csv(shop.scores(3)))})
    dataset = f"datasets/{world.body['dataset_id']}/targets?format=csv"
    return {
        "body": world.body,
        "report_id": report_id,
        "named_reports": named,
        "queued": f"comparators/{queued['comparator_id']}",
        "downloads": [
            *(f"{dataset}&split={split}" for split in ("train", "test")),
            f"deliveries/{world.delivery_id}/file?format=csv",
        ],
    }


def reports_that_a_later_engine_may_judge_otherwise(api):
    import numpy as np

    from tests.shop import Shop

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


def answers(api):
    found = {"usage": api.get("usage")}
    for collection in COLLECTIONS:
        name = {"evaluations": "report", "deliveries": "delivery"}.get(collection, collection[:-1])
        for item in api.get(f"{collection}?page_size=100")["items"]:
            path = f"{collection}/{item[f'{name}_id']}"
            found[path] = api.get(path)
    return found


if __name__ == "__main__":
    write(*sys.argv[1:]) if sys.argv[1:] else fill()
