import json
import logging
import re
from io import StringIO
from pathlib import Path

import pytest
from django.test import Client

from tessera_core.web.logs import JsonLines, TextLines
from tests.client import SCORE_MAPPING
from tests.conftest import run_jobs
from tests.shop import csv

ENTITY = "zq-Kestrel"


@pytest.fixture
def log_as(caplog):
    handler = logging.StreamHandler(StringIO())
    for name in ("tessera_core", "tessera_site"):
        caplog.set_level(logging.INFO, name)

    def log_as(formatter):
        handler.setFormatter(formatter())
        logging.root.addHandler(handler)
        return handler.stream

    yield log_as
    logging.root.removeHandler(handler)


def lines(log):
    return [json.loads(line) for line in log.getvalue().splitlines()]


def test_a_job_is_logged_under_its_request_as_the_manual_shows(api, shop, log_as):
    upload_id = api.upload(csv(shop.scores(1)))
    log = log_as(JsonLines)
    answer = api.post(
        "comparators", {"name": "a", "upload_id": upload_id, "column_mapping": SCORE_MAPPING}
    )
    run_jobs()
    request, job = lines(log)
    assert request["request_id"] == job["request_id"] == answer.headers["X-Request-ID"]
    assert job["subject_id"] == answer.json()["comparator_id"]

    manual = (Path(__file__).parents[2] / "docs/operations.md").read_text()
    shown = re.search(r"```json\n(.*?)```", manual, re.DOTALL)[1].splitlines()
    for line, example in zip((request, job), map(json.loads, shown), strict=True):
        assert list(line) == list(example)
        for field in ("logger", "route", "status", "handler", "outcome"):
            assert line.get(field) == example.get(field)


@pytest.mark.parametrize(
    ("given", "is_kept"),
    [
        ("0" * 32, True),
        ("123e4567-e89b-12d3-a456-426614174000", True),
        (ENTITY, False),
        ("", False),
    ],
)
def test_only_a_uuid_is_taken_as_a_request_id(api, given, is_kept):
    used = api.request("GET", "usage", headers={"X-Request-ID": given}).headers["X-Request-ID"]
    assert (used == given) == is_kept
    assert len(used) >= 32


@pytest.mark.parametrize("formatter", [JsonLines, TextLines])
def test_no_line_holds_a_path_or_an_errors_text(api, log_as, monkeypatch, formatter):
    log = log_as(formatter)
    browser = Client(enforce_csrf_checks=True, raise_request_exception=False)
    api.post(f"entities/customer/{ENTITY}:delete")
    api.post(f"entity/{ENTITY}?id={ENTITY}")
    api.request(ENTITY, "usage")
    assert browser.post(f"/sign-in/1/{ENTITY}").status_code == 403

    def fail(*_, **__):
        try:
            raise OSError(ENTITY)
        except OSError as error:
            raise ValueError(ENTITY) from error

    monkeypatch.setattr("tessera_core.web.sign_in.SignInTokens.check_token", fail)
    assert browser.get(f"/sign-in/1/{ENTITY}").status_code == 500
    text = log.getvalue()
    assert ENTITY.lower() not in text.lower()
    assert all(word in text for word in ("ValueError", "OSError", "sign-in-link", "request_id"))
