"""The estimate before a run, and the meter after it."""

from dataclasses import replace

import pytest

from evaluations import running
from evaluations.models import Evaluation
from evaluations.runtime import REFERENCE
from tessera_core.datasets.models import Dataset
from tessera_core.jobs import relay
from tests.client import precondition, refusal


@pytest.mark.parametrize(
    ("changes", "minutes"),
    [
        ({}, 45),
        ({"row_count": 10, "event_count": 0, "label_count": 1, "arm_count": 0}, 45),
        ({"entity_count": 200_000, "row_count": 200_000}, 90),
        ({"row_count": 200_000, "event_count": 3 * 102_400_000}, 135),
        ({"label_count": 10}, 90),
        ({"comparator_count": 3}, 67.5),
        ({"row_count": 200_000, "label_count": 10, "comparator_count": 3}, 270),
    ],
)
def test_the_estimate_scales_from_the_reference_shape(settings, changes, minutes):
    settings.TESSERA_REFERENCE_SECONDS = 2700
    assert replace(REFERENCE, **changes).estimated_seconds == 60 * minutes


def test_only_new_work_past_six_hours_is_refused(api, shop, settings):
    settings.TESSERA_REFERENCE_SECONDS = 2700
    body = shop.prepare(api, shop.scores(1))

    def grow(entities):
        manifest = Dataset.objects.get().manifest
        Dataset.objects.update(
            manifest=manifest | {"entity_count": entities, "row_count": entities}
        )

    grow(800_000)
    accepted = api.create("evaluations:baseline", body)
    assert accepted["estimated_seconds"] == 21_600
    grow(1_000_000)
    assert api.create("evaluations:baseline", body) == accepted
    response = api.post("evaluations:baseline", body | {"seed": 1})
    assert refusal(response) == precondition("runtime_budget_exceeded")
    details = response.json()["error"]["details"][0]
    assert details.pop("reference_shape")["event_count"] == 102_400_000
    assert details == {
        "reason": "runtime_budget_exceeded",
        "estimated_seconds": 27_000,
        "ceiling_seconds": 21_600,
        "entity_count": 1_000_000,
        "row_count": 1_000_000,
        "event_count": 0,
        "label_count": 1,
        "arm_count": 0,
        "comparator_count": 1,
        "reference_seconds": 2700,
    }
    assert Evaluation.objects.count() == 1


def test_a_run_is_metered_once_whatever_came_before_it(api, shop, settings, monkeypatch, caplog):
    settings.TESSERA_RESERVED_CPUS = 8
    body = shop.prepare(api, shop.scores(1), trainable=True, reference_checks=["linear"])
    build = running.build_reports
    setbacks = [lambda: 1 / 0] * 3 + [relay.start_afresh]

    def troubled(*arguments, **options):
        report = build(*arguments, **options)
        if setbacks:
            setbacks.pop(0)()
        return report

    monkeypatch.setattr(running, "build_reports", troubled)
    assert api.evaluate(**body)["status"] == "failed"
    assert api.get("usage")["items"] == []
    evaluation = api.evaluate(**body)
    api.evaluate(**body)

    [record] = api.get("usage")["items"]
    assert (record["metric"], record["subject"]) == ("build_cpu_seconds", evaluation["report_id"])
    assert record["dims"]["basis"] == "baseline_eval"
    assert record["quantity"] == 8 * record["dims"]["wall_seconds"] > 0
    stored = list(
        settings.TESSERA_DATA_DIR.glob(f"files/*/evaluation/{record['subject']}/**/file_*")
    )
    assert len(stored) == Evaluation.objects.get().artifacts.count() == 1
    assert "overran" not in caplog.text


def test_an_overrun_is_logged_and_its_result_stands(api, shop, caplog):
    body = shop.prepare(api, shop.scores(1), model=shop.scores(3))
    report_id = api.create("evaluations", body)["report_id"]
    Evaluation.objects.update(estimated_seconds=0)
    assert api.wait(f"evaluations/{report_id}")["overall"] == "pass"
    assert f"{report_id} overran its estimate" in caplog.text
    assert api.get("usage")["items"][0]["dims"]["basis"] == "model_eval"
