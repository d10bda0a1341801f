"""Churn is for those still here."""

from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest

from tessera_core.datasets.models import Dataset
from tests.client import HALF, derived_body, invalid, refusal
from tests.command import tessera
from tests.orders import day, orders
from tests.pages.member import Member, file
from tests.shop import csv
from tests.stored import stored_targets

ANCHORS = [day(20), day(40.5)]
AT = {"at": [each.isoformat() for each in ANCHORS]}


def active_by_hand(events, moment, days):
    start = moment - timedelta(days=days)
    return {who for who, time, *_ in events.rows() if start <= time < moment}


@pytest.mark.parametrize("aggregate", ["none", "any"])
def test_only_those_with_a_recent_event_are_targets(api, aggregate):
    events = orders(0, customers=120)
    source = api.events(csv(events), event_type="kind")
    window = {"horizon_days": 10, "anchors": AT, "event_types": ["order"]}
    plain, everyone, active = (
        api.build([api.derived_label(source, aggregate, **window, **rule)])
        for rule in ({}, {"active_days": "all"}, {"active_days": 7})
    )
    assert plain["fingerprint"] == everyone["fingerprint"]
    # Only someone who has lately ordered can stop, but any visitor can start.
    telling = events.filter(kind="order") if aggregate == "none" else events
    expected = [
        row
        for row in stored_targets(everyone).rows()
        if row[0] in active_by_hand(telling, row[1], 7)
    ]
    assert stored_targets(active).rows() == expected
    masked = {"not_active": stored_targets(everyone).height - len(expected)}
    assert active["manifest"]["labels"][0]["n_masked"] == masked


@pytest.mark.parametrize("days", [0, -1, 1.5, "some", True])
def test_active_days_are_whole_or_all(api, days):
    body = derived_body(api.events(), "none", horizon_days=1, anchors=AT, active_days=days)
    assert refusal(api.post("labels", body)) == invalid("invalid_value")


def target_count():
    return sum(Dataset.objects.latest("id").manifest["labels"][0]["n_targets"].values())


def test_a_bakeoff_of_churn_leaves_out_those_already_gone():
    events = orders(1, customers=900, rows=3000).drop("kind", "amount")
    Path("events.csv").write_bytes(csv(events))
    for flags, days in [
        ("--churn-days 10", 10),
        ("--churn-days 10 --active-days 20", 20),
        ("--churn-days 10 --active-days all", 99),
        ("--return-days 10", 99),
    ]:
        ran = tessera(f"bakeoff --events events.csv --at {day(40).isoformat()} --check {flags}")
        assert (ran.code, target_count()) == (0, len(active_by_hand(events, day(40), days)))

    ana = Member("ana")
    ana.send("bakeoffs/new", events=file(events))
    ana.send(window__horizon_days="12", window__anchors__at=day(40).isoformat())
    assert "with no recent event" in ana.wait()
    assert target_count() == len(active_by_hand(events, day(40), 12))
    ana.send(f"bakeoffs/columns?like={ana.record_id}", window__active_days="all")
    ana.wait()
    assert target_count() == len(active_by_hand(events, day(40), 99))


def test_a_delivery_lists_only_those_still_here(api):
    events = orders(2, customers=900, rows=4000).drop("kind", "amount")
    window = {"horizon_days": 10, "anchors": {"at": [day(40).isoformat()]}, "active_days": 15}
    label = api.derived_label(api.events(csv(events)), "none", **window)
    stayed = list(active_by_hand(events, day(50), 10))
    scores = events.select(pl.col("customer_id").unique(), scored_at=day(40)).with_columns(
        score=0.9 - 0.8 * pl.col("customer_id").is_in(stayed)
    )
    body = {
        "protocol_id": api.protocol([label], [], reference_checks=["recency"]),
        "model_id": api.model(csv(scores)),
    }
    api.evaluate(**body, dataset_id=api.build([label], split=HALF)["dataset_id"])
    assert api.post(f"models/{body['model_id']}:promote").status_code == 200

    def deliver(as_of):
        delivery = api.create("deliveries", body | {"as_of": as_of})
        return api.wait(f"deliveries/{delivery['delivery_id']}")

    stale = deliver(day(90).isoformat())
    assert stale["reason"] == "events_out_of_date"
    delivery = deliver(**stale["remedies"][0]["settings"])
    listed = api.download(f"deliveries/{delivery['delivery_id']}/file")["entity_id"]
    assert set(listed) == active_by_hand(events, day(60), 15)
    assert delivery["entities_not_active"] == scores.height - len(listed) > 0
