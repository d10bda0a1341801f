from io import BytesIO

import polars as pl
import pytest

from tessera_core.datasets.events import scanning
from tests.client import HALF, invalid, refusal
from tests.orders import day, orders
from tests.shop import csv
from tests.stored import stored_targets

HEADER = "customer_id,occurred_at,order,status,amount\n"
FIRST, SECOND, LAST = (day(number).isoformat() for number in (0, 2, 30))
BOOKENDS = f"a,{FIRST},first,paid,1\na,{LAST},last,paid,1\n"
WINDOW = {"horizon_days": 10, "anchors": {"at": [day(1).isoformat()]}}


def source_of(api, *files, **fields):
    return api.events(*((HEADER + rows).encode() for rows in files), values=["amount"], **fields)


def count_and_sum(api, source, **fields):
    """Of what the customer `a` did on the second day."""
    labels = [
        api.derived_label(source, "count", **WINDOW),
        api.derived_label(source, "sum", value_column="amount", **WINDOW),
    ]
    dataset = api.build(labels, **fields)
    return tuple(stored_targets(dataset, label=label)["value"].item() for label in labels)


def test_guest_orders_are_skipped_and_counted_whatever_else_they_hold(api):
    source = source_of(api)
    rows = f"{BOOKENDS},{SECOND},g,paid,5\nNULL,{SECOND},g,paid,5\n ,never,g,paid,lots\n"
    upload = api.add_file(source, (HEADER + rows).encode())
    assert (upload["row_count"], upload["rows_without_entity"], upload["rows_left_out"]) == (
        5,
        3,
        0,
    )
    assert upload["last_event_at"] == "2026-01-31T00:00:00.000000Z"
    assert count_and_sum(api, source) == (0, 0)


def test_a_bad_row_fails_its_upload_and_leaves_the_source_as_it_was(api):
    source = source_of(api, f"{BOOKENDS}a,{SECOND},o,paid,5\n")
    rows = f"a,{SECOND},p,paid,7\na,secret,q,paid,7\na,{SECOND},r,paid,secret\n"
    rows += f"a,{SECOND},s,paid,2e15\n"
    failed = api.add_file(source, (HEADER + rows).encode())
    assert [(each["row"], each["column"]) for each in failed["violations"]] == [
        (2, "occurred_at"),
        (3, "amount"),
        (4, "amount"),
    ]
    assert "secret" not in str(failed)
    assert count_and_sum(api, source) == (1, 5)


def test_the_same_file_twice_is_one_file_and_twin_rows_within_it_are_two_events(api):
    rows = BOOKENDS + f"a,{SECOND},o,paid,5\n" * 2
    assert count_and_sum(api, source_of(api, rows, rows)) == (2, 10)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"column": "amount", "comparison": ">", "value": 0}, (3, 11)),
        ({"column": "amount", "comparison": "<=", "value": 1}, (2, -3)),
        ({"column": "amount", "comparison": "!=", "value": 2}, (4, 5)),
        ({"column": "status", "comparison": "not_empty"}, (4, -1)),
        ({"column": "Status", "comparison": "=", "value": "PAID"}, (3, 3)),
        ({"column": "status", "comparison": "!=", "value": "refunded"}, (4, 11)),
        ({"column": "status", "comparison": "in", "value": ["paid", "refunded"]}, (4, -1)),
        (
            [
                {"column": "status", "comparison": "not_in", "value": ["refunded"]},
                {"column": "amount", "comparison": "<", "value": 8},
            ],
            (2, 3),
        ),
    ],
)
def test_where_leaves_rows_out(api, where, expected):
    cells = [("paid", 1), ("Paid", 2), ("refunded", -4), ("", 8), ("paid", "")]
    rows = "".join(f"a,{SECOND},o,{status},{amount}\n" for status, amount in cells)
    assert count_and_sum(api, source_of(api, BOOKENDS + rows, options={"where": where})) == expected


def test_a_row_that_is_left_out_needs_no_time(api):
    where = {"column": "status", "comparison": "=", "value": "paid"}
    upload = api.add_file(
        source_of(api, options={"where": where}), f"{HEADER}a,,o,void,x\n".encode()
    )
    assert (upload["status"], upload["rows_left_out"]) == ("synced", 1)


def test_an_event_id_makes_lines_one_event_across_parts_and_overlapping_exports(api):
    lines = f"a,{SECOND},o1,paid,0.1\na,{SECOND},o1,paid,0.1\na,{SECOND},,paid,10\n"
    rest = f"a,{day(2.5).isoformat()},o1,paid,0.1\na,{SECOND},o2,paid,20\n"
    source = source_of(api, BOOKENDS + lines, lines + rest, event_id="order")
    assert count_and_sum(api, source) == (3, 30.3)


def test_a_later_line_of_an_order_adds_its_value_then_and_is_no_event(api):
    source = source_of(api, f"{BOOKENDS}a,{SECOND},first,paid,10\n", event_id="order")
    assert count_and_sum(api, source) == (0, 10)


def test_exports_that_overlap_for_part_of_a_day_are_noticed(api):
    rows = [f"a,{day(2 + n / 100).isoformat()},o,paid,1\n" for n in range(100)]
    source = source_of(api, BOOKENDS + "".join(rows[:60]), "".join(rows[45:]))
    assert (
        api.build([api.derived_label(source, "any", **WINDOW)])["reason"] == "overlapping_uploads"
    )


def test_exports_that_overlap_are_not_doubled_in_silence(api):
    shared = "".join(f"a,{SECOND},o,paid,{n}\n" for n in (1, 1, 2, 3, 4))
    source = source_of(api, BOOKENDS + shared, shared + f"a,{day(3).isoformat()},o,paid,100\n")
    failed = api.build([api.derived_label(source, "count", **WINDOW)])
    assert (failed["reason"], failed["details"]["n_repeated_rows"]) == ("overlapping_uploads", 5)
    assert count_and_sum(api, source, repeated_events="once") == (6, 111)
    assert count_and_sum(api, source, repeated_events="each") == (11, 122)


def test_files_formats_order_and_partitions_change_no_fingerprint(api, monkeypatch):
    rows = orders(1, rows=2000)
    rows = pl.concat([rows, rows.head(10)])

    def build(*frames, format="csv"):
        source = api.events(event_type="kind", values=["amount"])
        for frame in frames:
            parquet = BytesIO()
            frame.write_parquet(parquet)
            api.add_file(
                source, csv(frame) if format == "csv" else parquet.getvalue(), format=format
            )
        anchors = {"every_days": 7, "from": day(0).isoformat()}
        label = api.derived_label(
            source, "sum", value_column="amount", horizon_days=7, anchors=anchors
        )
        dataset = api.build(
            [label], split=HALF, event_source_ids=[source], window={"max_events_per_entity": 5}
        )
        assert dataset["manifest"]["event_count"] == rows.height
        return dataset["fingerprint"]

    whole = build(rows)
    monkeypatch.setattr(scanning, "ROWS_PER_PARTITION", 300)
    shuffled = rows.sample(fraction=1, shuffle=True, seed=0)
    assert build(*shuffled.iter_slices(700), format="parquet") == whole
    assert build(rows.with_columns(pl.col("amount") + 1)) != whole


def test_a_source_of_guests_alone_gives_no_targets(api):
    label = api.derived_label(source_of(api, f",{FIRST},o,paid,1\n"), "any", **WINDOW)
    assert api.build([label])["reason"] == "no_test_targets"


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"column_mapping": {"entity_id": "a"}}, "invalid_value"),
        ({"kind": "table"}, "invalid_value"),
        (
            {"options": {"where": {"column": "c", "comparison": "!=", "value": "NULL"}}},
            "invalid_value",
        ),
        ({"options": {"where": {"column": "c", "comparison": "="}}}, "invalid_value"),
        (
            {"column_mapping": {"entity_id": "a", "occurred_at": "b", "values": ["A"]}},
            "column_mapped_twice",
        ),
        ({"options": {"where": {"column": "c", "comparison": "<", "value": "x"}}}, "invalid_value"),
        (
            {"options": {"where": {"column": "c", "comparison": "in", "value": "x"}}},
            "invalid_value",
        ),
        ({"options": {"where": {"column": "c", "comparison": "=", "value": [1]}}}, "invalid_value"),
    ],
)
def test_a_bad_source_is_refused(api, fields, reason):
    mapping = {"entity_id": "a", "occurred_at": "b"}
    body = {"name": "s", "entity_type": "customer", "kind": "events", "column_mapping": mapping}
    assert refusal(api.post("sources", body | fields)) == invalid(reason)
