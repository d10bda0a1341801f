from pathlib import Path

import pytest
from django.core.files.storage import default_storage

from evaluations import verifying
from evaluations.models import Evaluation, Model
from protocols.models import Protocol
from tests.client import precondition, refusal


@pytest.fixture
def report_id(api, shop):
    body = shop.prepare(
        api, shop.scores(1), model=shop.scores(2), trainable=True, reference_checks=["linear"]
    )
    running = api.create("evaluations", body)["report_id"]
    assert refusal(api.post(f"evaluations/{running}:verify")) == precondition("no_report")
    return api.wait(f"evaluations/{running}")["report_id"]


def verify(api, report_id):
    return api.wait(
        f"verifications/{api.create(f'evaluations/{report_id}:verify')['verification_id']}"
    )


def test_a_report_is_computed_again_to_the_same_fingerprint_and_not_metered(api, report_id):
    result = verify(api, report_id)
    assert (result["outcome"], result["recomputed_fingerprint"]) == (
        "verified",
        result["fingerprint"],
    )
    assert len(api.get("usage")["items"]) == 1


def edit_report():
    stored = Evaluation.objects.get().report_json
    Evaluation.objects.update(report_json=stored.replace('"margin":0.0', '"margin":0.5'))


def edit_file():
    Path(default_storage.path(Model.objects.get().upload.storage_key)).write_bytes(b"other")


@pytest.mark.parametrize(
    ("tamper", "words"),
    [
        (edit_report, "The stored report is not"),
        (edit_file, "no longer has its recorded fingerprint"),
        (lambda: Protocol.objects.update(min_coverage=0), "an input has changed"),
        (lambda: Model.objects.update(options={"score_transform": "negate"}), "differs at report."),
    ],
)
def test_any_change_is_a_mismatch_that_says_where(api, report_id, tamper, words):
    tamper()
    result = verify(api, report_id)
    assert result["outcome"] == "mismatch"
    assert words in result["explanation"]


def test_another_engine_is_not_called_a_mismatch(api, report_id, monkeypatch):
    monkeypatch.setattr(verifying, "ENGINE_VERSION", "next")
    assert verify(api, report_id)["outcome"] == "engine_changed"
