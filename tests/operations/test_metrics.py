import re
from pathlib import Path

import pytest
from django.db import OperationalError
from prometheus_client.parser import text_string_to_metric_families

from tessera_core.jobs.models import Job
from tessera_site.operations import request_counts
from tests.client import SCORE_MAPPING, refusal
from tests.shop import csv


@pytest.fixture
def scrape(api, settings, monkeypatch):
    settings.TESSERA_METRICS_TOKEN = "sesame"
    monkeypatch.setattr(request_counts, "_unsaved", {})
    return lambda: api.http.get("/metrics", headers={"Authorization": "Bearer sesame"}).text


def values(text):
    return {
        (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


@pytest.mark.parametrize("token", ["", "sesame"])
def test_only_the_token_opens_the_metrics(api, admin_client, settings, token):
    settings.TESSERA_METRICS_TOKEN = token
    for header in ({}, {"Authorization": "Bearer "}, {"Authorization": f"Bearer {api.key}"}):
        answer = admin_client.get("/metrics", headers=header)
        assert refusal(answer) == (401, "unauthenticated", "metrics_token_required")


def test_requests_and_jobs_are_counted_and_no_project_is_named(api, shop, scrape, time_machine):
    comparator = api.comparator(csv(shop.scores(1)))
    api.register("comparator", b"not,scores\n1,2\n")
    upload_id = api.get(f"comparators/{comparator}")["upload_id"]
    api.create(
        "comparators", {"name": "n", "upload_id": upload_id, "column_mapping": SCORE_MAPPING}
    )
    time_machine.move_to(Job.objects.latest("pk").created_at, tick=False)
    time_machine.shift(90)

    text = scrape()
    found, handler = values(text), "comparators.scores.validate"
    assert found["tessera_http_requests_total", "POST", "comparators-list", "202"] == 3
    assert found["tessera_jobs_ended_total", handler, "succeeded"] == 1
    assert found["tessera_jobs_ended_total", handler, "failed"] == 1
    assert 0 < found["tessera_job_duration_seconds_sum", handler] < 90
    assert (found["tessera_jobs", "queued"], found["tessera_jobs", "running"]) == (1, 0)
    assert found["tessera_oldest_queued_job_seconds",] == pytest.approx(90)
    assert not re.search(r"shop|_[0-9a-z]{26}", text)

    manual = (Path(__file__).parents[2] / "docs/operations.md").read_text()
    assert set(re.findall(r"# TYPE (\w+)", text)) == set(re.findall(r"\| `(tessera_\w+)`", manual))


def test_saved_counts_add_up_and_outlast_an_outage(scrape, monkeypatch):
    for seconds in (0.005, 0.0051, 1e9):
        request_counts.count("page", "GET", 200, seconds)
    request_counts.save()
    request_counts.count("page", "GET", 404, 0.001)

    def fail():
        raise OperationalError

    with monkeypatch.context() as outage:
        outage.setattr("django.db.transaction.atomic", fail)
        request_counts.save()
    found, name = values(scrape()), "tessera_http_request_duration_seconds"
    bounds = ("0.005", "0.01", "10.0", "+Inf")
    assert [found[f"{name}_bucket", bound, "page"] for bound in bounds] == [2, 3, 3, 4]
    assert found[f"{name}_count", "page"] == 4
