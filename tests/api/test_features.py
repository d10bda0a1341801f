"""The feature view, as the targets export shows it."""

import csv as plain_csv

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tessera_core.datasets.events import scanning
from tests.client import HALF, invalid, precondition, refusal
from tests.orders import day, orders
from tests.shop import MARCH, csv
from tests.stored import stored_targets


def export(api, dataset, split="test"):
    assert dataset["status"] == "ready", dataset
    return api.download(f"datasets/{dataset['dataset_id']}/targets", split=split)


def features_at(api, events, anchors):
    # Someone else's late event keeps every horizon complete.
    events = pl.concat(
        [events, events.head(1).with_columns(customer_id=pl.lit("z"), occurred_at=day(99))]
    )
    source = api.events(csv(events), event_type="kind", event_id="order", values=["amount"])
    label = api.derived_label(source, "any", horizon_days=5, anchors=anchors)
    window = {"max_events_per_entity": 6, "time_range": {"end": day(30).isoformat()}}
    return export(api, api.build([label], event_source_ids=[source], window=window))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("on_event", [False, True])
def test_no_event_from_a_targets_time_on_changes_its_features(api, monkeypatch, seed, on_event):
    monkeypatch.setattr(scanning, "MOST_FEATURED_TYPES", 3)
    anchors = {"on_event": True} if on_event else {"at": [day(30).isoformat()]}
    # A target that sits on events has those at its own time as history.
    is_past = pl.col("occurred_at") < day(30.1 if on_event else 30)
    # Order ids recur, so that many orders have lines on both sides of a target's time.
    order = (pl.int_range(pl.len()) % 7).alias("order")
    events = orders(seed).with_columns(order)
    other_future = orders(seed + 100, rows=3000).with_columns(order).filter(~is_past)
    other_future = other_future.with_columns(pl.col("kind").replace({"order": "a new type"}))
    before = features_at(api, events, anchors)
    assert before.height > 20
    assert_frame_equal(
        features_at(api, pl.concat([events.filter(is_past), other_future]), anchors),
        before,
        check_exact=True,
    )
    earlier_changed = events.with_columns(pl.col("amount") + is_past.cast(pl.Float64))
    assert not features_at(api, earlier_changed, anchors).equals(before)


def test_an_export_has_outcomes_except_in_the_test_split(api):
    source = api.events(csv(orders(0)), values=["amount"])
    window = {"horizon_days": 10, "anchors": {"at": [day(20).isoformat(), day(40).isoformat()]}}
    labels = [api.derived_label(source, name, **window) for name in ("any", "count")]
    dataset = api.build(labels, split=HALF)
    train, test = export(api, dataset, "train"), export(api, dataset, "test")
    assert test.columns[:2] == ["entity_id", "target_time"]
    assert train.columns == [*test.columns, "any", "count"]
    stored = stored_targets(dataset, "train", labels[1])
    assert train.select("entity_id", "target_time", "count").rows() == stored.rows()
    assert not set(train["entity_id"]) & set(test["entity_id"])
    assert export(api, dataset, "val").columns == train.columns

    response = api.request(
        "GET", f"datasets/{dataset['dataset_id']}/targets", {"Accept": "text/csv"}
    )
    assert response.headers["Content-Disposition"].endswith(f'{dataset["dataset_id"]}.csv"')
    assert_frame_equal(pl.read_csv(response.content, schema=train.schema), train)


def test_a_label_table_gets_features_from_its_columns_and_every_event_source(api):
    table = f"customer_id,observed_at,outcome,Plan,seats\na,{MARCH},1,pro,3\nb,{MARCH},0,,\n"
    label = api.label_of(table.encode(), features=["seats", "Plan"])
    own = export(api, api.build([label]))
    assert own.select("column_plan", "column_seats").rows() == [("pro", 3), (None, None)]
    assert own.width == 4

    sources = [
        api.events(csv(pl.DataFrame({"customer_id": "a", "occurred_at": times})), name=name)
        for name, times in (("logins", [day(50), day(58), day(59)]), ("tickets", [day(1)]))
    ]
    both = api.build([label])
    assert sorted(both["event_source_ids"]) == sorted(sources)
    viewed = export(api, both)
    assert any("logins" in name for name in viewed.columns)
    assert any("tickets" in name for name in viewed.columns)
    assert export(api, api.build([label], event_source_ids=[])).equals(own)
    merged = pl.DataFrame({"customer_id": "a", "occurred_at": [day(1), day(50), day(58)]})
    alone = export(api, api.build([label], event_source_ids=[api.events(csv(merged))]))
    assert_frame_equal(viewed.select(alone.columns), alone)


def test_another_environments_events_are_never_features(api, connect, shop):
    theirs = connect(environment="test").events(csv(orders(0)))
    label = api.label_of(csv(shop.outcomes()))
    assert api.build([label])["event_source_ids"] == []
    body = {
        "entity_type": "customer",
        "labels": [label],
        "split": HALF,
        "event_source_ids": [theirs],
    }
    assert refusal(api.post("datasets", body))[:2] == (404, "not_found")


def test_a_file_in_two_sources_is_not_counted_twice_by_default(api, shop):
    sources = [api.events(csv(orders(0))) for _ in range(2)]
    body = {
        "entity_type": "customer",
        "labels": [api.label_of(csv(shop.outcomes()))],
        "split": HALF,
    }
    assert refusal(api.post("datasets", body)) == precondition("file_in_two_sources")
    assert api.build(body["labels"], event_source_ids=sources[1:])["manifest"]["event_count"] == 400


def test_a_feature_view_past_the_limit_fails_the_build(api, shop, settings):
    settings.TESSERA_MAX_FEATURE_VALUES = 400
    api.events(csv(orders(0)))
    assert api.build([api.label_of(csv(shop.outcomes()))])["reason"] == "too_many_features"


def test_two_tables_features_of_one_name_are_both_exported(api, shop):
    labels = [api.label_of(csv(shop.outcomes(x=np.full(400, n))), features=["x"]) for n in (1, 2)]
    assert export(api, api.build(labels)).row(0)[2:] == (1, 2)


def test_one_labels_outcome_cannot_be_anothers_feature(api, shop):
    source = api.source()
    api.add_file(source, csv(shop.outcomes(spend=np.ones(400))))
    labels = [api.label(source, features=["spend"]), api.label(source, "spend", task="regression")]
    body = {"entity_type": "customer", "labels": labels, "split": HALF}
    assert refusal(api.post("datasets", body)) == invalid("feature_is_an_outcome")


def test_files_that_disagree_about_a_feature_fail_the_build(api):
    def build(*rows):
        source = api.source()
        for entity, plan in rows:
            api.add_file(
                source,
                f"customer_id,observed_at,outcome,plan\n{entity},{MARCH},1,{plan}\n".encode(),
            )
        return api.build([api.label(source, features=["plan"])])

    assert build(("a", "pro"), ("a", "free"))["reason"] == "conflicting_labels"
    assert build(("a", "pro"), ("b", "2"))["reason"] == "mixed_feature_column"
    assert export(api, build(("a", "pro"), ("b", "")))["column_plan"].to_list() == ["pro", None]


def test_text_stays_text_in_a_spreadsheet_and_exact_in_parquet(api):
    ids = ["+15550100", "-5", "=1+1", "@home", "a=b"]
    table = pl.DataFrame({"customer_id": ids, "observed_at": MARCH, "outcome": 1, "note": "-2+3"})
    tested = pl.DataFrame(
        {"customer_id": "z", "observed_at": "2026-04-01T00:00:00Z", "outcome": 1, "note": "x"}
    )
    label = api.label_of(
        csv(pl.concat([table, tested], how="vertical_relaxed")),
        name="=HYPERLINK(1)",
        features=["note"],
    )
    dataset = api.build([label], split={"method": "temporal", "test_from": "2026-04-01T00:00:00Z"})
    text = api.request("GET", f"datasets/{dataset['dataset_id']}/targets").text
    header, *rows = plain_csv.reader(text.splitlines())
    assert header == ["entity_id", "target_time", "column_note", "'=HYPERLINK(1)"]
    assert [row[0] for row in rows] == ["+15550100", "-5", "'=1+1", "'@home", "a=b"]
    assert rows[0][1:] == [MARCH, "'-2+3", "1"]
    assert export(api, dataset, "train")["entity_id"].to_list() == ids


def test_only_a_ready_build_is_exported(api):
    failed = api.build([api.label_of(f"customer_id,observed_at,outcome\na,{MARCH},\n".encode())])
    response = api.request("GET", f"datasets/{failed['dataset_id']}/targets")
    assert refusal(response) == precondition("dataset_not_ready")
