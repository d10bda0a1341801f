"""However a deletion is interrupted or overlapped, it loses no other row and brings none back."""

import itertools
import random
import threading

import pytest
from django.core.files.storage import default_storage
from django.db import connection

from comparators.models import Comparator
from evaluations.models import Evaluation
from tessera_core.jobs import relay, runner
from tessera_core.jobs.models import Job
from tessera_core.uploads.models import Upload
from tessera_core.uploads.reading import bytes_of
from tests.api.support import at_once
from tests.client import EVERYONE, SCORE_MAPPING
from tests.erasure.support import Killed, Steps, start_deleting
from tests.erasure.world import PLANTED, files_holding, planted_shop, settled
from tests.orders import day
from tests.shop import csv
from tests.stored import stored_targets


@pytest.mark.slow
def test_a_worker_killed_at_any_step_leaves_whole_files_and_a_job_that_resumes(
    api, folder, monkeypatch
):
    shop = planted_shop()
    body = shop.prepare(api, shop.scores(1))
    api.events(csv(shop.keys.select("customer_id", occurred_at=day(3))))
    uploads = Upload.objects.filter(format="csv", status__in=["claimed", "synced"])
    # Each pass deletes another entity that is in every file, and dies one step later.
    entities = iter(shop.keys["customer_id"])
    for number in itertools.count(1):
        entity, before = next(entities), {upload.id: bytes_of(upload) for upload in uploads.all()}
        deletion = start_deleting(api, entity)
        with monkeypatch.context() as patch:
            steps = Steps(patch, number, Steps.kill)
            try:
                api.run_jobs()
            except Killed:
                assert all(bytes_of(upload) for upload in uploads.all())
        relay.start_afresh()
        deletion = settled(api, deletion)
        assert deletion["status"] == "completed"
        for upload in uploads.all():
            lines = before[upload.id].splitlines(keepends=True)
            kept = [line for line in lines if not line.startswith(entity.encode())]
            assert bytes_of(upload) == b"".join(kept)
            [file] = [each for each in deletion["files"] if each["upload_id"] == upload.id]
            assert file["rows_removed"] == len(lines) - len(kept)
        assert files_holding(folder, entity) == []
        if not steps.dead:
            break
    assert number > 30
    assert api.evaluate(**body)["status"] == "succeeded"


def start_work(api, shop, label, body):
    """One job of each kind that publishes entity data."""
    data = csv(shop.scores(1))
    scores = {"name": "late", "upload_id": api.upload(data), "column_mapping": SCORE_MAPPING}
    source = api.get(f"labels/{label}")["source"]["source_id"]
    synced = api.upload(csv(shop.outcomes()), source_id=source)
    return [
        lambda: f"comparators/{api.create('comparators', scores)['comparator_id']}",
        lambda: f"uploads/{api.create(f'uploads/{synced}:complete')['upload_id']}",
        lambda: (
            "datasets/"
            + api.create(
                "datasets", {"entity_type": "customer", "labels": [label], "split": EVERYONE}
            )["dataset_id"]
        ),
        lambda: (
            (row := api.post("evaluations:baseline", body).json()).get("report_id")
            and f"evaluations/{row['report_id']}"
        ),
    ]


def first_comparator():
    return Comparator.objects.select_related("upload").earliest("id")


def check_work(api, paths, remaining, uncut):
    """`uncut` is the graded comparator as it was before the deletions."""
    comparator, upload, dataset, evaluation = (path and api.wait(path) for path in paths)
    assert (comparator["entity_count"], upload["row_count"]) == (remaining, remaining)
    assert stored_targets(dataset).height == remaining
    if evaluation and "reason" in evaluation:
        # One that is requested between the comparator's rewrite and the build's blames the build.
        pins = Evaluation.objects.get(id=evaluation["report_id"]).pins
        nouns = ["comparator"] + ["dataset"] * (pins[uncut.id] != uncut.upload.version)
        assert evaluation["reason"] in [f"{noun}_rewritten_by_erasure" for noun in nouns]


@pytest.mark.slow
def test_a_deletion_that_arrives_at_any_step_of_other_work_wins(api, folder, monkeypatch):
    shop = planted_shop()
    body = shop.prepare(api, shop.scores(1))
    [label] = api.get(f"protocols/{body['protocol_id']}")["labels"]
    baseline = len(connection.atomic_blocks)
    for number, entity in enumerate(shop.keys["customer_id"], start=1):
        uncut = first_comparator()
        paths = [start() for start in start_work(api, shop, label, body | {"seed": number})]
        deletions = []

        def arrive(steps, entity=entity, deletions=deletions):
            deletions.append(start_deleting(api, entity))
            if entity[-1] in "02468":  # Another worker takes it up at once.
                runner.run(Job.objects.latest("pk").pk)

        with monkeypatch.context() as patch:
            Steps(patch, number, arrive, outside_of=baseline)
            api.run_jobs()
        if not deletions:
            break
        assert settled(api, deletions[0])["status"] == "completed"
        check_work(api, paths, 300 - number, uncut)
        assert files_holding(folder, entity) == []
    assert number > 8


@pytest.mark.django_db(transaction=True)
@pytest.mark.slow
def test_deletions_race_each_other_and_other_work_on_real_connections(api, folder):
    shop = planted_shop()
    body = shop.prepare(api, shop.scores(1))
    [label] = api.get(f"protocols/{body['protocol_id']}")["labels"]
    entities, pause = iter(shop.keys["customer_id"]), random.Random(0)

    def later(action):
        seconds = pause.random() / 10

        def act():
            threading.Event().wait(seconds)
            result = action()
            api.run_jobs()
            return result

        return act

    for round_number in range(1, 5):
        gone, uncut = [next(entities), next(entities)], first_comparator()
        deleting = [lambda entity=entity: start_deleting(api, entity) for entity in gone]
        work = start_work(api, shop, label, body | {"seed": round_number})
        *paths, first, second = at_once(*map(later, [*work, *deleting]))
        assert [settled(api, each)["status"] for each in (first, second)] == ["completed"] * 2
        check_work(api, paths, 300 - 2 * round_number, uncut)
        assert [files_holding(folder, entity) for entity in gone] == [[], []]
        assert all(default_storage.exists(upload.storage_key) for upload in Upload.objects.all())
    assert not Job.objects.filter(attempts__gt=1).exists()
    assert PLANTED not in str(api.get("deletions"))
