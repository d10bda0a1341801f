"""What the guided pages fill in."""

import polars as pl
import pytest

from tessera_core.datasets.models import Source
from tessera_flows.bakeoffs.models import Bakeoff
from tests.orders import orders
from tests.pages.member import Member, file
from tests.roles.support import People

ORDERS = (
    orders(0, customers=300, rows=1500)
    .select("customer_id", "occurred_at", pl.col("amount").abs())
    .with_row_index("order_id", offset=5000)
)
EVENT_ID = "events.column_mapping.event_id"


@pytest.fixture
def ana(db):
    return Member("ana")


def test_a_plain_key_is_filled_in(ana):
    people = People()
    labels, old = people.labels("donor"), people.table("donor", score=people.weak)
    ana.send("bakeoffs/new", labels=file(labels, "labels.csv"), comparator=file(old, "old.csv"))
    form = ana.form()
    assert form["labels.column_mapping.entity_id"] == "donor"
    assert form["comparators.0.column_mapping.entity_id"] == "donor"


def test_an_orders_number_is_proposed_for_exports_that_may_overlap(ana):
    ana.send("bakeoffs/new", events=file(ORDERS, "orders.csv"))
    assert ana.form()[EVENT_ID] == ""
    ana.send("bakeoffs/new", events=[file(ORDERS.head(900), "a.csv"), file(ORDERS, "b.csv")])
    assert ana.form()[EVENT_ID] == "order_id"


def test_a_proposed_event_id_that_is_cleared_stays_so(ana):
    ana.send("bakeoffs/new", events=file(pl.concat([ORDERS] * 2), "lines.csv"))
    assert ana.form()[EVENT_ID] == "order_id"
    ana.send(
        window__horizon_days="10",
        window__anchors__at="2026-02-10",
        events__column_mapping__event_id="",
    )
    ana.wait()
    assert "event_id" not in Source.objects.get().column_mapping
    assert ana.form(f"bakeoffs/columns?like={Bakeoff.objects.get().id}")[EVENT_ID] == ""
