"""Not every row of an export is a purchase."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tessera_core.datasets.events import archive
from tessera_core.datasets.models import Dataset, SourceFile
from tests.client import HALF
from tests.command import tessera
from tests.orders import day, orders
from tests.pages.member import Member, file, words
from tests.shop import csv
from tests.stored import stored_targets

ROWS = 2000
EVENTS = orders(0, customers=400, rows=ROWS).drop("kind", "amount")
CHECK = "bakeoff --events events.csv --churn-days 10 --at 2026-02-01T00:00:00Z --check"
WINDOW = {"horizon_days": 10, "anchors": {"at": [day(30).isoformat()]}}


def with_cells(**columns):
    """Each column's cells come round in turn."""
    return EVENTS.with_columns(
        pl.Series(name, np.resize(cells, ROWS)) for name, cells in columns.items()
    )


def write(**columns):
    Path("events.csv").write_bytes(csv(with_cells(**columns)))


def counted():
    return Dataset.objects.latest("id").manifest["event_count"]


@pytest.mark.parametrize(
    ("columns", "shares"),
    [
        ({"Status": ["Paid", "Failed", "Paid", "pending"]}, [3, 2]),
        (
            {"order_status": ["wc-completed", "wc-refunded", "wc-cancelled", "wc-processing"]},
            [2, 2],
        ),
        ({"result": ["succeeded", "Declined: Ann Lee's card", "succeeded", "succeeded"]}, [3]),
        ({"stage": ["paid", "VOID", "paid", "paid"]}, [3, 3]),
        ({"payment": ["OK", "REFUSED", "OK", "OK"]}, [3, 3]),
        ({"Subscription Payment Status": ["paid", "PaymentFailed", "unpaid", "paid"]}, [2, 2]),
        ({"billing": ["fine", "Declined", "fine", "fine"]}, [3]),
        ({"member_txn_result": ["Cleared", "Insufficient funds", "Cleared", "NSF"]}, [2, 2]),
        ({"Refund Status": ["", "Refunded", "rejected", ""]}, [3]),
        ({"failure_code": ["", "card_declined", "", ""]}, [3]),
        ({"payment_ok": [True, False, True, True]}, [3]),
        ({"is_refunded": ["FALSE", "TRUE", "", "FALSE"]}, [3]),
        ({"Cancelled at": ["", "", "2026-03-01", ""]}, [3]),
        ({"Quantity": ["1", "-2", "", "3"]}, [3]),
        ({"amount": ["$1.50", "($2.00)", "$0.00", "$3.00"]}, [3]),
        ({"total": ["$1.50 each", "-2", "free", "gift"]}, []),
        ({"Status": ["paid", "void", "paid", "paid"], "amount": [1, 1, -1, 1]}, [2, 2]),
    ],
)
@pytest.mark.slow
def test_a_bakeoff_asks_which_rows_count_and_each_answer_works(columns, shares):
    write(**columns)
    asked = tessera(CHECK)
    assert (asked.code, "Not every row may be a purchase" in asked.out) == (2, True)
    assert "ann lee" not in f"{asked.out}{asked.err}{SourceFile.objects.get().survey}".lower()
    [choices] = asked.remedies
    for flags, quarters in zip(choices, [*shares, 4], strict=True):
        assert (tessera(f"{CHECK} {flags}").code, counted()) == (0, ROWS * quarters / 4), flags


def test_columns_that_say_nothing_of_payment_raise_no_question():
    write(
        status=["paid", "partially_refunded"],
        fulfillment_status=["shipped", "cancelled"],
        state=["CA", "NY"],
        variant=["test", "test", "control"],
        coupon_status=["used", "expired"],
        discount_amount=[0, -5],
        longitude=[-70.1, 2.5],
        note=["the first try failed", "", ""],
    )
    assert (tessera(CHECK).code, counted()) == (0, ROWS)


def test_one_late_row_is_asked_about_and_an_unrelated_condition_is_no_answer():
    write(amount=[1] * (ROWS - 1) + [-1], country=["fr", "de"])
    line = f"{CHECK} --where country=de --where 'amount<100'"
    [[leave_out, _]] = tessera(line).remedies
    assert (tessera(f"{line} {leave_out}").code, counted()) == (0, ROWS / 2 - 1)


@pytest.mark.parametrize("rule", ["Faild", "Failed,Void", "Void --where Status!=Faild"])
def test_ruling_out_a_status_that_no_row_has_is_no_answer(rule):
    write(Status=["Paid", "Failed", "Void", "Paid"])
    line = f"{CHECK} --where Status!={rule}"
    [[*choices, _]] = tessera(line).remedies
    for flags in choices:
        assert (tessera(f"{line} {flags}").code, counted()) == (0, ROWS / 2)


def test_the_guided_pages_ask_too():
    ana = Member("ana")
    events = with_cells(Status=["Paid", "Failed", "Void", "pending"], amount=["1", "1", "", "-1"])
    events = pl.concat([events, events.with_columns(Status=pl.lit("Paid"), amount=pl.lit("2"))])
    ana.send("bakeoffs/new", events=file(events))
    ana.send(window__horizon_days="10", window__anchors__at="2026-02-01")
    assert '1,000 rows whose "Status" is failed or void' in ana.wait()
    asked = ana.record_id
    for place, quarters in enumerate([5, 5, 8]):
        ana.send(f"bakeoffs/columns?like={asked}&remedy1={place}")
        assert "The files are ready" in ana.wait()
        assert counted() == ROWS * quarters / 4


@pytest.mark.parametrize(("options", "is_told"), [({}, True), ({"all_events": True}, False)])
def test_a_label_from_the_api_is_judged_as_declared_with_a_finding(api, options, is_told):
    source = api.events(csv(with_cells(Status=["Paid", "Failed"])), options=options)
    label = api.derived_label(source, "none", **WINDOW)
    protocol = api.protocol([label], [], reference_checks=["recency"])
    dataset = api.build([label], split=HALF)
    assert dataset["manifest"]["event_count"] == ROWS
    report = api.evaluate(protocol_id=protocol, dataset_id=dataset["dataset_id"])["report"]
    page = words(Member("ana").open(f"/datasets/{dataset['dataset_id']}"))
    assert ("rows_in_doubt" in str(report)) == is_told
    assert '1,000 rows whose "Status" is failed' in page


def test_a_label_that_names_its_types_is_doubted_for_those_alone(api):
    events = with_cells(kind=["order", "refund"], amount=[5, -5])
    source = api.events(csv(events), event_type="kind", values=["amount"])
    named, unnamed = (
        api.build([api.derived_label(source, "any", **WINDOW, **types)])["manifest"]
        for types in ({"event_types": ["Order"]}, {})
    )
    assert "event_sources" not in named
    doubts = unnamed["event_sources"][0]["rows_in_doubt"]
    assert [(each["column"], each["n_rows"]) for each in doubts] == [
        ("kind", 1000),
        ("amount", 1000),
    ]


def spend(api, header, rows, value, **fields):
    """Of `a`, whose rows these are, or else the upload's failure."""
    blank = "," * header.count(",")
    lines = [f"{who},{day(n).isoformat()},{blank}" for who, n in (("a", 0), ("z", 50))]
    lines += [f"a,{day(31).isoformat()},{row}" for row in rows]
    source = api.events(values=[value], **fields)
    upload = api.add_file(source, "\n".join([f"customer_id,occurred_at,{header}", *lines]).encode())
    if upload["status"] == "failed":
        return upload
    label = api.derived_label(source, "sum", value_column=value, **WINDOW)
    return stored_targets(api.build([label]))["value"].item()


@pytest.mark.parametrize(
    ("header", "value", "expected"),
    [
        ("Quantity,Unit Price", "Quantity*Unit Price", 5.3),
        ("Quantity,Unit Price", "quantity * unit price", 5.3),
        ("*Quantity,*UnitAmount", "*Quantity**UnitAmount", 5.3),
        ("a*b,b", "a*b", 9),
    ],
)
def test_an_amount_can_be_one_column_times_another(api, header, value, expected):
    assert spend(api, header, ["3,0.1", "2,2.50", "4,"], value) == expected


def test_a_product_names_its_faulty_factor(api):
    assert '"cost"' in spend(api, "n,price", ["1,2"], "n*cost")["message"]
    [fault] = spend(api, "n,price", ["1,free"], "n*price")["violations"]
    assert fault["column"] == "price"
    [fault] = spend(api, "n,price", ["1e9,1e9"], "n*price")["violations"]
    assert fault["reason"] == "value_too_large"


def test_the_command_and_the_pages_multiply_too(api):
    write(n=[2], price=[1.5])
    assert tessera(f"{CHECK} --set 'events.values=n*price'").code == 0
    ana = Member("ana")
    ana.send("bakeoffs/new", events=file(Path("events.csv").read_bytes()))
    ana.send(
        window__horizon_days="10",
        window__anchors__at="2026-02-01",
        events__column_mapping__values=[],
        events__product__0="n",
        events__product__1="price",
    )
    assert "The files are ready" in ana.wait()
    assert ana.form(f"bakeoffs/columns?like={ana.record_id}")["events.column_mapping.values"] == [
        "n*price"
    ]
    features = api.download(f"datasets/{Dataset.objects.latest('id').id}/targets", split="test")
    assert set(features["mean_n_price"]) == {3}


@pytest.mark.parametrize(("comparison", "value"), [("=", "paid"), ("!=", "refunded")])
@pytest.mark.parametrize("mapping", [{"event_id": "Name"}, {}])
def test_a_status_on_an_orders_first_line_holds_for_all_its_lines(api, mapping, comparison, value):
    rows = [
        f"{who},{day(n).isoformat()},#{n},{status if line == 0 else ''},{10**line}"
        for who, n, status in [
            ("a", 0, "paid"),
            ("a", 31, "paid"),
            ("a", 32, "refunded"),
            ("z", 50, "paid"),
        ]
        for line in range(3)
    ]
    content = "\n".join(["customer_id,occurred_at,Name,Financial Status,price", *rows]).encode()
    where = {"column": "Financial Status", "comparison": comparison, "value": value}
    source = api.events(content, options={"where": where}, values=["price"], **mapping)
    label = api.derived_label(source, "sum", value_column="price", **WINDOW)
    assert stored_targets(api.build([label]))["value"].item() == 111


def test_the_other_remedies_for_events_work(monkeypatch):
    monkeypatch.setattr(archive, "MOST_TYPES", 2)
    write(kind=["a", "b", "c"])
    line = f"{CHECK} --set events.event_type=kind"
    [[as_one_type]] = tessera(line).remedies
    assert tessera(f"{line} {as_one_type}").code == 0

    Path("events.csv").write_bytes(csv(EVENTS))
    Path("again.csv").write_bytes(csv(EVENTS.head(1500)))
    line = f"{CHECK} --events again.csv"
    [choices] = tessera(line).remedies
    for flags, count in zip(choices, (ROWS, ROWS + 1500), strict=True):
        assert (tessera(f"{line} {flags}").code, counted()) == (0, count)
