"""A newer export of the same events corrects an older one."""

import random
from collections import defaultdict
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest

from tessera_core.datasets.events import archive, scanning
from tessera_core.datasets.models import Dataset, SourceFile
from tessera_core.uploads.models import Upload
from tests.client import invalid, refusal
from tests.command import tessera
from tests.erasure.world import PLANTED, delete, files_holding
from tests.orders import day
from tests.pages.member import Member, file, words
from tests.shop import csv
from tests.stored import stored_targets

COLUMNS = ["customer_id", "occurred_at", "order", "status", "amount"]
PAID = {"where": {"column": "status", "comparison": "=", "value": "paid"}}
ANCHORS = [day(n) for n in (15, 30, 41, 50)]
HORIZON = timedelta(days=9)


def table(rows):
    return csv(pl.DataFrame(rows, COLUMNS, orient="row"))


def source_of(api, *exports, dates=None, **mapping):
    source = api.events(options=PAID, event_id="order", values=["amount"], **mapping)
    for place, rows in enumerate(exports):
        dated = {"exported_at": dates[place].isoformat()} if dates else {}
        upload = api.add_file(source, table(rows), file_name=f"{place}.csv", **dated)
        assert upload["status"] == "synced", upload
    return source


def changing_shop(seed):
    """By date, overlapping exports of orders whose lines change between them."""
    dice, orders, exports = random.Random(seed), {}, {}
    for n in range(300):
        amounts = [dice.randint(1, 3) for _ in range(dice.randint(1, 3))]
        status = "paid" if dice.random() < 0.9 else "pending"
        orders[f"o{n}"] = [f"c{dice.randrange(40)}", dice.randrange(2, 120) / 2, status, amounts]
    for start, end in ((0, 28), (10, 41), (20, 61)):
        for order in orders.values():
            amounts = order[3]
            match dice.randrange(20):
                case 0:
                    order[3] = [amounts[0] + 10, *amounts[1:]]
                case 1:
                    order[3] = [*amounts, amounts[0]]
                case 2:
                    order[3] = amounts[1:] or amounts
                case 3:
                    order[2] = "refunded" if order[2] == "paid" else "paid"
        rows = [("z", day(n), f"z{n}", "paid", 1) for n in (start, end - 0.25)]
        rows += [
            (customer, day(time), name, status, amount)
            for name, (customer, time, status, amounts) in orders.items()
            if start < time < end
            for amount in amounts
        ]
        exports[day(end)] = dice.sample(rows, len(rows))
    return exports


def paid_as_known(exports, moment):
    """Each order as the last export by then has it, or else as the first to have it does."""
    orders = {}
    for date, rows in sorted(exports.items()):
        for name in {row[2] for row in rows}:
            if name not in orders or date <= moment:
                orders[name] = [row for row in rows if row[2] == name]
    return [row for rows in orders.values() for row in rows if row[3] == "paid"]


def by_hand(exports):
    """Each target's orders and spend: before it, as then known, and in its horizon."""
    final, targets = paid_as_known(exports, day(999)), {}
    for anchor in ANCHORS:
        before = defaultdict(list)
        for row in paid_as_known(exports, anchor):
            if row[1] < anchor:
                before[row[0]].append(row)
        for customer, past in before.items():
            next_ = [r for r in final if r[0] == customer and anchor <= r[1] < anchor + HORIZON]
            targets[customer, anchor] = [
                number
                for rows in (past, next_)
                for number in (len({row[2] for row in rows}), sum(row[4] for row in rows))
            ]
    return targets


def built(api, source, **fields):
    window = {"horizon_days": HORIZON.days, "anchors": {"at": [t.isoformat() for t in ANCHORS]}}
    labels = [
        api.derived_label(source, "count", **window),
        api.derived_label(source, "sum", value_column="amount", **window),
    ]
    dataset = api.build(labels, event_source_ids=[source], **fields)
    counts, sums = (stored_targets(dataset, label=label)["value"] for label in labels)
    features = api.download(f"datasets/{dataset['dataset_id']}/targets", split="test")
    rows = features.select(
        "entity_id", "target_time", "event_count_all", "sum_all_amount", a=counts, b=sums
    )
    return dataset, {(entity, time): rest for entity, time, *rest in rows.rows()}


@pytest.mark.parametrize("seed", range(4))
def test_outcomes_take_corrections_and_features_what_was_known(api, monkeypatch, seed):
    monkeypatch.setattr(scanning, "ROWS_PER_PARTITION", 400)
    exports = changing_shop(seed)
    dates = random.Random(seed).sample(list(exports), 3)
    # Undated, an export is taken to be from just after its last row.
    source = source_of(api, *map(exports.get, dates), dates=dates if seed % 2 else None)
    dataset, targets = built(api, source)
    assert targets == by_hand(exports)
    assert dataset["manifest"]["labels"][0]["n_rows_corrected_since"] > 10


def test_corrections_survive_a_deletion(api, settings):
    exports = {
        date: [(PLANTED if row[0] == "c7" else row[0], *row[1:]) for row in rows]
        + [(PLANTED, day(21), "never", "failed", 1)]
        for date, rows in changing_shop(0).items()
    }
    source = source_of(api, *exports.values(), dates=list(exports))
    built(api, source)
    assert delete(api, PLANTED)["status"] == "completed"
    expected = {key: row for key, row in by_hand(exports).items() if key[0] != PLANTED}
    assert built(api, source)[1] == expected
    environment = Upload.objects.earliest("id").environment_id
    assert not files_holding(settings.TESSERA_DATA_DIR / "files" / environment, PLANTED)


def test_files_that_the_first_release_synced_are_corrected_and_surveyed(api, monkeypatch):
    exports = changing_shop(1)
    exports[day(61)].append(("c1", day(55), "minus", "paid", -1))
    with monkeypatch.context() as released:
        for name in ("add_left_out", "add_tally"):
            released.setattr(archive.ArchiveWriter, name, lambda *_: None)
        source = source_of(api, *exports.values())
    SourceFile.objects.update(survey=None)
    dataset, targets = built(api, source)
    assert targets == by_hand(exports)
    [doubt] = dataset["manifest"]["event_sources"][0]["rows_in_doubt"]
    assert (doubt["column"], doubt["n_rows"]) == ("amount", 1)


def others(start, end):
    """Orders that never change, one a day."""
    return [("z", day(n), f"z{n}", "paid", 1) for n in range(start, end + 1)]


def lines(*amounts, at=20, status="paid"):
    return [("a", day(at), "o", status, amount) for amount in amounts]


def total_of(api, source, **fields):
    """The orders and the spend of `a` from day 15 to day 25, and the build."""
    window = {"horizon_days": 10, "anchors": {"at": [day(15).isoformat()]}}
    labels = [
        api.derived_label(source, "count", **window),
        api.derived_label(source, "sum", value_column="amount", **window),
    ]
    dataset = api.build(labels, **fields)
    if dataset["status"] == "failed":
        return None, dataset
    found = (stored_targets(dataset, label=label).filter(entity="a") for label in labels)
    return tuple(each["value"].item() for each in found), dataset


FIRST = [("a", day(1), "first", "paid", 7)]


@pytest.mark.parametrize(
    ("older", "newer", "expected"),
    [
        (lines(5, 5) + others(0, 30), lines(5, 5) + others(10, 40), (1, 10)),
        (lines(5, 5) + others(0, 30), lines(5) + others(10, 40), (1, 5)),
        (lines(5) + others(0, 30), lines(5, at=22) + others(10, 40), (1, 5)),
        (lines(5) + others(0, 30), lines(5, status="refunded") + others(10, 40), (0, 0)),
        (lines(5) + others(0, 30), [("a", None, "o", "void", 5), *others(10, 40)], (0, 0)),
        # An export that lacks an order may have been filtered.
        (lines(5) + others(0, 30), others(10, 40), (1, 5)),
        # It begins between an order's lines, by time and then by its number of rows.
        (lines(5) + lines(2, at=22) + others(0, 30), lines(3, at=22) + others(21, 40), (1, 8)),
        (lines(5, 2) + others(0, 30), lines(2) + others(21, 40), (1, 7)),
        # One export, cut in two inside an order.
        (lines(5, 1) + others(0, 19), lines(2) + others(21, 40), (1, 8)),
    ],
)
def test_a_line_is_neither_lost_nor_counted_twice(api, older, newer, expected):
    assert total_of(api, source_of(api, newer, FIRST + older))[0] == expected


def test_a_file_of_refunds_does_not_replace_the_orders_that_it_names(api):
    source = api.events(event_type="status", event_id="order", values=["amount"])
    refunds = [("z", day(n), f"z{n}", "refund", -1) for n in (2, 40)]
    for rows in (FIRST + lines(5) + others(0, 30), lines(-2, at=21, status="refund") + refunds):
        api.add_file(source, table(rows))
    assert total_of(api, source)[0] == (2, 3)


TIED = [FIRST + lines(amount) + others(0, 40) for amount in (5, 3)]


def test_exports_of_one_period_need_their_dates(api):
    source = source_of(api, *TIED)
    _, failed = total_of(api, source)
    assert failed["reason"] == "export_order_unknown"
    totals = {
        each["words"]: total_of(api, source, **each["settings"])[0] for each in failed["remedies"]
    }
    assert totals == {
        "Take 0.csv as the newest export": (1, 5),
        "Take 1.csv as the newest export": (1, 3),
    }
    for upload, number in zip(Upload.objects.order_by("file_name"), (50, 45), strict=True):
        api.create(f"uploads/{upload.id}:complete", {"exported_at": day(number).isoformat()})
    assert total_of(api, source)[0] == (1, 5)


def test_an_export_of_an_earlier_period_that_comes_later_is_asked_about(api):
    source = source_of(api, FIRST + lines(5) + others(0, 40), lines(3) + others(0, 30))
    first = Upload.objects.get(file_name="0.csv")
    Upload.objects.filter(id=first.id).update(created_at=first.created_at - timedelta(days=2))
    assert total_of(api, source)[1]["reason"] == "export_order_unknown"
    dates = {"0.csv": day(41).isoformat(), "1.csv": day(43).isoformat()}
    assert total_of(api, source, exported_at=dates)[0] == (1, 3)


def test_a_date_for_no_file_is_refused(api):
    label = api.derived_label(
        source_of(api, *TIED), "any", horizon_days=1, anchors={"on_event": True}
    )
    body = {
        "entity_type": "customer",
        "labels": [label],
        "exported_at": {"2.csv": "2026-03-01T00:00:00Z"},
    }
    body["split"] = {"method": "entity_hash", "test": 1.0}
    assert refusal(api.post("datasets", body)) == invalid("invalid_value")


def two_exports_of_one_period():
    dice = random.Random(0)
    older = [
        (f"c{dice.randrange(300)}", day(dice.randrange(60)), f"o{n}", "paid", 4)
        for n in range(1500)
    ]
    newer = [(*row[:4], 2 if n % 5 == 0 else 4) for n, row in enumerate(older)]
    return table(older), table(newer)


def corrected_count():
    dataset = Dataset.objects.filter(status="ready").latest("id")
    return dataset.manifest["event_sources"][0]["n_rows_corrected"]


def test_the_command_asks_which_export_is_newer():
    for name, content in zip(("a.csv", "b.csv"), two_exports_of_one_period(), strict=True):
        Path(name).write_bytes(content)
    line = (
        "bakeoff --events a.csv --events b.csv --set events.event_id=order --churn-days 10 "
        "--at 2026-02-01T00:00:00Z --check"
    )
    asked = tessera(line)
    assert asked.code == 2
    [choices] = asked.remedies
    assert len(choices) == 2
    for flags in choices:
        assert tessera(f"{line} {flags}").code == 0
        assert corrected_count() == 300


def test_a_bakeoff_takes_dates_by_the_ids_of_its_uploads(api):
    ids = [api.upload(content) for content in two_exports_of_one_period()]
    dates = {each: day(70 + place).isoformat() for place, each in enumerate(ids)}
    body = {
        "events": {"upload_ids": ids, "options": {"exported_at": dates}},
        "window": {"horizon_days": 10, "anchors": {"at": [day(30).isoformat()]}},
        "reference_checks": ["recency"],
    }
    api.wait(f"bakeoffs/{api.create('bakeoffs', body)['bakeoff_id']}")
    assert corrected_count() == 300


def test_the_guided_pages_ask_which_export_is_newer():
    ana, (older, newer) = Member("ana"), two_exports_of_one_period()
    ana.send("bakeoffs/new", events=[file(older, "a.csv"), file(newer, "b.csv")])
    ana.send(
        window__horizon_days="10",
        window__anchors__at="2026-02-01",
        events__column_mapping__event_id="order",
    )
    assert "Say when each was exported" in ana.wait()
    ana.send(f"bakeoffs/columns?like={ana.record_id}&remedy1=0")
    assert "a later export has corrected" in ana.wait().lower()
    assert (
        "b.csv = 2026"
        in ana.form(f"bakeoffs/columns?like={ana.record_id}")["events.options.exported_at"]
    )
    assert corrected_count() == 300


def test_a_sources_page_dates_the_files_that_it_adds(api):
    ana, source = Member("ana"), source_of(api, TIED[0], dates=[day(45)])
    page = ana.send(f"/sources/{source}/add", files=file(table(TIED[1])), exported_at="2026-03-01")
    ana.wait()
    assert "2026-03-01" in page.text
    total, dataset = total_of(api, source)
    assert total == (1, 3)
    assert "corrected 1 row" in words(ana.open(f"/datasets/{dataset['dataset_id']}"))
