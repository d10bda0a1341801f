"""Requests at the same moment, each on its own database connection."""

import pytest

from evaluations.models import Evaluation
from tessera_core.jobs import queue
from tessera_core.jobs.failures import JobFailure
from tessera_core.jobs.models import Job
from tests.api.support import at_once
from tests.client import SCORE_MAPPING

pytestmark = pytest.mark.django_db(transaction=True)


def test_identical_requests_make_one_evaluation_and_one_relaunch(api, shop):
    body = shop.prepare(api, shop.scores(1), model=shop.scores(2))
    for launches in (1, 2):
        rows = at_once(*[lambda: api.create("evaluations", body)] * 8)
        assert {(row["report_id"], row["status"]) for row in rows} == {
            (Evaluation.objects.get().id, "running")
        }
        assert Job.objects.filter(subject_id=rows[0]["report_id"]).count() == launches
        queue.fail(Evaluation.objects.get().job, JobFailure("stopped", "Stopped."))


def test_requests_with_one_idempotency_key_make_one_record(api):
    def post():
        body = {"file_name": "a", "format": "csv"}
        return api.post("uploads", body, headers={"Idempotency-Key": "k"}).json()["upload_id"]

    assert set(at_once(*[post] * 8)) == {api.get("uploads")["items"][0]["upload_id"]}
    assert len(api.get("uploads")["items"]) == 1


def test_an_upload_is_either_claimed_or_completed(api):
    source = {"source_id": api.source()}

    def race(upload_id):
        scores = {"name": "old", "upload_id": upload_id, "column_mapping": SCORE_MAPPING}
        return at_once(
            lambda: api.post("comparators", scores).status_code,
            lambda: api.post(f"uploads/{upload_id}:complete", source).status_code,
        )

    assert [sorted(race(api.upload(b"bytes"))) for _ in range(8)] == [[202, 400]] * 8


def test_one_worker_claims_a_job(api):
    api.create(f"uploads/{api.upload(b'bytes', source_id=api.source())}:complete")
    job_id = Job.objects.get().pk
    assert len(list(filter(None, at_once(*[lambda: queue.claim(job_id)] * 8)))) == 1
