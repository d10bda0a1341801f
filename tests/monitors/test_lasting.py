"""Batches, control groups and suppression lists, through deletions, backups and kills."""

import itertools
from contextlib import suppress

import polars as pl
import pytest

from tessera import Client
from tessera_core.jobs import relay
from tessera_core.notifications.models import Notification
from tessera_flows.monitors.models import Period
from tests.erasure.support import Killed, Steps
from tests.erasure.world import files_holding
from tests.installation import Installation
from tests.monitors.support import Business, column, delivered, month
from tests.shop import csv

EXCLUDED = "c-1002"


def act(client, business):
    """Gives the ids of a monitor and a delivery, and of one who was held back."""
    report_id = business.verdict(client)
    client.promote(report_id)
    monitor_id = client.create_monitor(report_id)["monitor_id"]
    terms = {"control": 0.3, "exclude": pl.DataFrame({"customer_id": [EXCLUDED, "c-1003"]})}
    delivery = client.deliver(report_id, as_of=month(1), scores=business.scores(1), **terms)
    client.add_to_monitor(monitor_id, against=business.rules(1), challenger=business.scores(1, 1))
    client.add_to_monitor(monitor_id, labels=business.outcomes(1))
    return monitor_id, delivery, delivered(client, delivery).filter("control")["entity_id"][0]


def test_a_deletion_reaches_them_all_and_unseals_nothing(python, business, clock, folder):
    monitor_id, delivery, held = act(python, business)
    before = python.monitor(monitor_id)
    assert (column(before, "sealed"), len(files_holding(folder, held)) > 8) == ([True], True)
    for each in (held, EXCLUDED):
        deletion = python.delete("customer", each)
        assert (deletion["needs_review"], files_holding(folder, each)) == (False, [])
    assert python.monitor(monitor_id)["periods"] == before["periods"]

    corrected = business.outcomes(1).with_columns(
        pl.col("churned") | (pl.col("customer_id") < "c-101")
    )
    [period] = python.add_to_monitor(monitor_id, labels=corrected)["periods"]
    assert (period["sealed"], period["result"]["n_targets"]) == (True, 1998)
    assert period["result"]["effects"][0]["n_control"] == delivery["control_size"] - 1
    assert files_holding(folder, held) == []


@pytest.mark.slow
def test_a_restore_brings_them_back_without_those_deleted_since(tmp_path, business):
    first, second = (Installation(tmp_path / name) for name in ("first", "second"))
    with first.api() as (_, api):
        client = Client(str(api.http.base_url), api.key)
        monitor_id, delivery, held = act(client, business)
        before, rows = client.monitor(monitor_id), delivered(client, delivery)
        assert first.run("backup", tmp_path / "backup").returncode == 0
        client.delete("customer", [held, EXCLUDED])
    assert second.run("restore", tmp_path / "backup", "--deletions", first.folder).returncode == 0
    assert files_holding(second.folder, held) == files_holding(second.folder, EXCLUDED) == []
    with second.api() as (_, restored):
        client = Client(str(restored.http.base_url), api.key)
        assert client.monitor(monitor_id)["periods"] == before["periods"]
        assert delivered(client, delivery).equals(rows.filter(pl.col("entity_id") != held))
        monitor = client.add_to_monitor(monitor_id, **business.month(2))
        assert column(monitor, "status") == ["graded"] * 2


@pytest.mark.slow
def test_a_kill_at_any_step_gives_one_period_and_one_notification(python, api, monkeypatch, clock):
    business = Business(600)
    report_id = business.verdict(python)
    python.add_webhook("team@example.com")
    files = {name: csv(rows) for name, rows in business.month(1).items()}
    for number in itertools.count(1):
        monitor_id = python.create_monitor(report_id)["monitor_id"]
        model, against, labels = ({"upload_id": api.upload(each)} for each in files.values())
        body = {"model": model, "comparators": [against], "labels": labels}
        api.create(f"monitors/{monitor_id}:add", body)
        with monkeypatch.context() as patch, suppress(Killed):
            steps = Steps(patch, number, Steps.kill)
            api.run_jobs()
        relay.start_afresh()
        assert python.monitor(monitor_id)["state"] == "holding"
        graded = Period.objects.filter(monitor=monitor_id).values_list("times_graded", flat=True)
        assert list(graded) == [1]
        assert Notification.objects.filter(event="monitor").count() == number
        if not steps.dead:
            break
    assert number > 10
