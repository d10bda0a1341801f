"""The columns of events: who, when, which order and how much."""

import polars as pl
import pytest

from tessera_core.roles.proposals import propose
from tessera_core.tables.layout import Limits
from tessera_core.tables.preview import preview, profile_columns
from tessera_core.tables.reader import DataFile
from tests.orders import day, orders
from tests.roles.support import Bakeoff, offered

WINDOW = {"horizon_days": 10, "anchors": {"at": [day(40).isoformat()]}}
ROW = pl.int_range(pl.len())
ORDERS = orders(0).select("customer_id", "occurred_at", pl.col("amount").abs())


def of(api, events):
    return Bakeoff(api, window=WINDOW, events=events)


def chosen(api, events):
    return of(api, events).chosen()["events"]


@pytest.fixture
def short_look(monkeypatch):
    monkeypatch.setattr("tessera_core.tables.preview.FIRST_ROWS", 100)


def test_codes_phone_numbers_and_postcodes_are_no_amounts(api):
    events = ORDERS.with_columns(
        StockCode=20_000 + ROW % 90,
        Postcode=1000 + ROW,
        Phone=5_550_000 + ROW,
        PLZ=10_115 + ROW % 50,
        Vorwahl="0" + (30 + ROW % 9).cast(pl.String),
        line=ROW,
        cp=1067 + 401 * pl.col("customer_id").rank("dense"),
        **{"Postcode (Billing)": 1000 + ROW, "zip_code_prefix": 1000 + ROW, "Item #": ROW % 4},
        items=1 + ROW % 5,
    )
    assert chosen(api, events)["values"] == ["amount", "items"]


def test_amounts_keep_the_files_order_and_may_be_named_for_a_code(api):
    events = ORDERS.select(cds=1 + ROW % 5, phone_spend=ROW % 70, fee=-1.5 - ROW % 3).hstack(ORDERS)
    assert chosen(api, events)["values"] == ["cds", "phone_spend", "amount"]


@pytest.mark.parametrize("cell", ["XL", "1e20"])
def test_a_column_that_a_late_row_would_refuse_is_not_chosen(api, short_look, cell):
    sizes = [*(str(36 + n % 9) for n in range(399)), cell]
    assert chosen(api, ORDERS.with_columns(size=pl.Series(sizes)))["values"] == ["amount"]


def test_a_column_that_one_file_lacks_is_not_chosen(api):
    files = [ORDERS.head(200).with_columns(tip=ROW % 3), ORDERS.tail(200)]
    assert chosen(api, files)["values"] == ["amount"]


def test_amounts_with_a_bad_cell_are_not_dropped_in_silence(api, short_look):
    amounts = ORDERS["amount"].cast(pl.String).scatter(399, "see note")
    bakeoff = of(api, ORDERS.with_columns(amounts, items=1 + ROW % 5))
    failure = bakeoff.failure()
    assert failure["violations"][0]["row"] == 400
    assert offered(failure) == [("events", {"values": ["items"]})]
    assert bakeoff.apply(failure).run()["status"] == "succeeded"


def test_a_guests_row_may_hold_anything(api):
    guest = pl.DataFrame({"customer_id": [None], "occurred_at": [day(1)], "amount": ["void"]})
    events = pl.concat([ORDERS, guest], how="vertical_relaxed")
    assert chosen(api, events)["values"] == ["amount"]


@pytest.mark.parametrize("name", ["Created date (UTC)", "Created (UTC)", "Datum", "created_at"])
def test_the_one_column_of_times_is_the_time(api, name):
    events = ORDERS.rename({"occurred_at": name}).with_columns(
        time=pl.lit("13:10:22"), month=3, signup_date=pl.lit("2020-01-01")
    )
    assert chosen(api, events)["occurred_at"] == name


def test_an_amount_is_never_offered_as_the_time(api):
    doubt = of(api, ORDERS.drop("occurred_at")).doubt()
    assert (doubt["details"]["role"], doubt["remedies"]) == ("occurred_at", [])


def test_an_orders_number_is_not_its_customer(api):
    events = ORDERS.rename({"customer_id": "email"}).with_columns(id=ROW + 7, product_id=ROW % 30)
    assert chosen(api, events)["entity_id"] == "email"
    unnamed = of(api, events.rename({"email": "donor"}).drop("product_id"))
    assert offered(unnamed.doubt()) == [("events", {"entity_id": "donor"})]


def test_neither_an_order_nor_a_place_is_offered_as_the_customer(api):
    events = ORDERS.rename({"customer_id": "donor"}).with_columns(bill=ROW + 7, ZIP=1000 + ROW % 50)
    assert offered(of(api, pl.concat([events] * 2)).doubt()) == [("events", {"entity_id": "donor"})]


def test_an_orders_lines_are_one_event_however_the_file_is_sorted(api, short_look):
    numbered = ORDERS.with_columns(order_id=ROW + 5000)
    assert "event_id" not in chosen(api, numbered)
    assert chosen(api, pl.concat([numbered, numbered]))["event_id"] == "order_id"


def test_a_blank_event_id_keeps_each_line_an_event(api):
    lines = pl.concat([ORDERS.with_columns(order_id=ROW + 5000)] * 2)
    assert "event_id" not in of(api, lines).set("events", event_id="").chosen()["events"]


def test_exports_that_share_orders_get_their_id(api):
    numbered = ORDERS.with_columns(order_id=ROW + 5000)
    assert "event_id" not in chosen(api, [numbered.head(200), numbered.tail(200)])
    assert chosen(api, [numbered.head(300), numbered])["event_id"] == "order_id"


@pytest.mark.parametrize("name", ["id", "txn_id", "Booking Ref"])
def test_so_does_an_export_that_a_spreadsheet_has_saved(api, name):
    numbered = ORDERS.with_columns((ROW + 5000).alias(name))
    saved = numbered.with_columns(pl.col("occurred_at").dt.strftime("%Y-%m-%d %H:%M+00:00"))
    assert chosen(api, [numbered.head(300), saved])["event_id"] == name


def test_renewals_under_one_number_stay_separate_events(api):
    renewals = ORDERS.with_columns(order_id="S" + pl.col("customer_id"))
    assert "event_id" not in chosen(api, pl.concat([renewals, renewals]))
    first = renewals.unique("customer_id")
    later = first.with_columns(pl.col("occurred_at").dt.offset_by("1mo"))
    assert "event_id" not in chosen(api, [first, later])


def test_a_form_proposes_what_a_bakeoff_would_choose():
    def proposed(table, *roles):
        file = DataFile(table.write_csv().encode(), "csv", Limits(10**6, 100, 10**8))
        return propose(profile_columns(file, preview(file)), roles)

    charges = ORDERS.rename({"occurred_at": "Created date (UTC)"}).with_columns(id=ROW + 7)
    assert proposed(charges, "entity_id", "occurred_at", "event_id") == {
        "entity_id": "customer_id",
        "occurred_at": "Created date (UTC)",
        "event_id": "id",
    }
    chances = ORDERS.select(donor="d" + ROW.cast(pl.String), p0=ROW / 400)
    assert proposed(chances, "entity_id", "as_of", "score") == {"entity_id": "donor"}
    both = chances.with_columns(p1=1 - pl.col("p0"))
    assert proposed(both, "entity_id", "score")["score"] == "p1"
