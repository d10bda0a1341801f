"""A planted id is found nowhere after its deletion, on a real server and in a real bucket."""

import logging
from urllib.parse import quote

from django.apps import apps
from django.core.files.storage import default_storage

from tessera_core.uploads.references import StorageKey
from tessera_core.web.logs import TextLines
from tests.client import Api
from tests.erasure.world import BYSTANDER, PLANTED, delete, files_holding, holds, plant, settled

# A model with a stored file needs a part in every deletion. No other may hold an entity's data.
ERASED = {"Upload", "SourceFile", "Dataset", "TargetFile", "Artifact", "Delivery", "CaseRun"}
HOLD_NO_ENTITY_DATA = {
    *(
        "Project",
        "Environment",
        "Membership",
        "ApiKey",
        "AuditEntry",
        "UsageRecord",
        "Job",
        "Worker",
    ),
    *("IdempotencyRecord", "Source", "Label", "Occasion", "ScoreFile", "Comparator", "Model"),
    *("FreshScores", "Protocol", "Evaluation", "Verification", "Bakeoff", "MadeRecord"),
    *("Deletion", "Part", "Tombstone", "Change", "KeyCheck", "Purge"),
    *("Webhook", "Notification", "Promotion", "Monitor", "Batch"),
    *("Comparison", "Backtest", "Period", "RequestTally", "RateWindow", "AccessChange"),
}
PREFIXES = {"upload", "dataset", "evaluation", "delivery"}


def test_every_model_is_classified():
    ours = [
        m
        for m in apps.get_models()
        if not m.__module__.startswith(("django", "axes", "rest_framework"))
    ]
    assert {model.__name__ for model in ours} == ERASED | HOLD_NO_ENTITY_DATA
    with_files = [m for m in ours if any(isinstance(f, StorageKey) for f in m._meta.local_fields)]
    assert {model.__name__ for model in with_files} == ERASED


def test_a_planted_id_is_gone_from_files_database_and_logs_and_nothing_else_is(installation):
    with installation.api() as (server, api):
        world = plant(api)
        [home] = (installation.folder / "files").iterdir()
        assert {path.name for path in home.iterdir()} == PREFIXES
        assert len(files_holding(home, PLANTED)) == 14
        bystanders = len(files_holding(home, BYSTANDER))
        report = api.get(f"evaluations/{world.report_id}")
        for scope in (["--project", "shop", "--environment", "test"], ["--project", "rival"]):
            other = Api(api.http, installation.run("keys", "create", *scope).stdout.strip())
            other.comparator(
                f"customer_id,scored_at,score\n{PLANTED},2026-01-01T00:00:00Z,1\n".encode()
            )
        elsewhere = [
            path for path in files_holding(installation.folder, PLANTED) if home not in path.parents
        ]
        assert len(elsewhere) == 2

        path = f"entities/customer/{quote(PLANTED, safe='')}:delete"
        assert api.post(path, {"unknown": 1}).status_code == 400
        deletion = settled(api, api.post(path, headers={"Idempotency-Key": PLANTED}).json())
        assert (deletion["status"], deletion["needs_review"]) == ("completed", False)
        assert {each["outcome"] for each in deletion["files"]} == {"rewritten"}
        assert files_holding(installation.folder, PLANTED) == elsewhere
        assert b"gAAAA" not in b"".join(
            each.read_bytes() for each in installation.folder.glob("*.sqlite3*")
        )
        assert len(files_holding(home, BYSTANDER)) == bystanders

        assert api.get(f"evaluations/{world.report_id}") == report
        again = api.evaluate(**world.body)
        assert again["report_id"] != world.report_id
        assert again["report"]["evaluation_basis"]["labels"][0]["n_entities"] == 149
        assert api.download(f"deliveries/{world.delivery_id}/file").height == 299
        assert api.get(f"models/{world.body['model_id']}")["promoted"]
        exits = [
            installation.run("verify", each).returncode
            for each in (world.report_id, again["report_id"])
        ]
        assert exits == [4, 0]
        server.terminate()
        assert "Kestrel" not in "".join(server.communicate())


def test_no_version_in_a_bucket_holds_the_id(api, bucket):
    def versions_holding(entity_id):
        versions = [each for each in bucket.object_versions.all() if each.size]
        return [each.key for each in versions if holds(each.get()["Body"].read(), entity_id)]

    world = plant(api)
    [first, *_] = versions_holding(PLANTED)
    # An earlier version of a file, hidden behind a delete marker.
    bucket.put_object(Key=f"{first}.bak", Body=PLANTED.encode()).delete()
    assert len(versions_holding(PLANTED)) == 15
    bystanders = len(versions_holding(BYSTANDER))
    assert delete(api)["status"] == "completed"
    assert (versions_holding(PLANTED), len(versions_holding(BYSTANDER))) == ([], bystanders)
    assert api.evaluate(**world.body)["status"] == "succeeded"

    for name in ("a", "a.bak"):
        bucket.put_object(Key=f"tessera/other/{name}", Body=b"x")
    default_storage.delete("other/a")
    assert default_storage.keys_under("other/") == {"other/a.bak"}


def test_a_log_line_has_neither_a_deletions_path_nor_an_errors_text():
    error = KeyError(PLANTED)
    record = logging.makeLogRecord(
        {
            "msg": "Error: /v1/entities/customer/%s:delete",
            "args": (PLANTED,),
            "exc_info": (KeyError, error, None),
        }
    )
    line = TextLines().format(record)
    assert PLANTED not in line
    assert line.endswith(": Error: /v1/entities/customer/…\nTraceback:\nKeyError")
