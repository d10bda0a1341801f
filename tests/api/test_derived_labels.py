from datetime import timedelta
from decimal import Decimal

import polars as pl
import pytest

from tests.client import derived_body, invalid, refusal
from tests.orders import day, orders
from tests.reference_data import reference_file
from tests.shop import csv
from tests.stored import stored_targets

TIERS = [{"class": "many", "min": 2}, {"class": "one", "min": 1}, {"class": "none", "min": 0}]
ANCHORS = {
    "at": {"at": [day(number).isoformat() for number in (40, 3, 20.5, 55)]},
    "every_days": {"every_days": 10, "from": day(-10).isoformat()},
    "on_event": {"on_event": True},
}


def test_cdnow_labels_follow_exactly_from_its_events(api):
    expected = pl.read_csv(
        reference_file("cdnow/labels.csv"),
        schema_overrides={"customer_id": pl.String},
        try_parse_dates=True,
    )
    source = api.events(reference_file("cdnow/events.csv").read_bytes(), values=["amount"])
    times = [time.isoformat() for time in expected["observed_at"].unique()]
    window = {"horizon_days": 90, "anchors": {"at": times}}
    labels = {
        "repurchased_90d": api.derived_label(source, "any", **window),
        "spend_90d": api.derived_label(source, "sum", value_column="amount", **window),
        "tier_90d": api.derived_label(source, "count", classes=TIERS, **window),
    }
    dataset = api.build(list(labels.values()))
    for column, label in labels.items():
        wanted = expected.select("customer_id", "observed_at", column).rows()
        assert stored_targets(dataset, label=label).rows() == wanted


def by_hand(events, anchors):
    """Each mature target's orders, and the number of immature targets."""
    horizon, end = timedelta(days=10), events["occurred_at"].max()
    targets, immature = {}, 0
    for (customer,), own in events.group_by("customer_id"):
        times = sorted(set(own["occurred_at"]))
        candidates = {
            "at": [day(number) for number in (3, 20.5, 40, 55)],
            "every_days": [day(number) for number in range(-10, 100, 10) if day(number) <= end],
        }
        for t in (
            times if anchors == "on_event" else [t for t in candidates[anchors] if t > times[0]]
        ):
            if t + horizon > end:
                immature += 1
                continue
            targets[customer, t] = [
                Decimal(str(amount))
                for _, at, kind, amount in own.rows()
                if kind == "order"
                and (t < at <= t + horizon if anchors == "on_event" else t <= at < t + horizon)
            ]
    return sorted(targets.items()), immature


@pytest.mark.parametrize("anchors", ANCHORS)
@pytest.mark.parametrize("seed", range(2))
def test_every_aggregate_and_anchor_equals_a_plain_loop(api, anchors, seed):
    events = orders(seed)
    source = api.events(csv(events), event_type="kind", values=["amount"])
    window = {"horizon_days": 10, "anchors": ANCHORS[anchors], "event_types": ["Order"]}
    spenders = [{"class": "low"}, {"class": "high", "min": 50}]
    rules = [
        ("any", {}, lambda amounts: bool(amounts)),
        ("none", {}, lambda amounts: not amounts),
        ("count", {}, len),
        (
            "count",
            {"classes": TIERS},
            lambda amounts: ["none", "one", "many"][min(len(amounts), 2)],
        ),
        ("sum", {"value_column": "amount"}, lambda amounts: float(sum(amounts))),
        (
            "sum",
            {"value_column": "amount", "classes": spenders},
            lambda amounts: "high" if sum(amounts) >= 50 else "low",
        ),
    ]
    labels = [api.derived_label(source, name, **window, **extra) for name, extra, _ in rules]
    dataset = api.build(labels)
    targets, immature = by_hand(events, anchors)
    for label, (_, _, rule), counts in zip(
        labels, rules, dataset["manifest"]["labels"], strict=True
    ):
        assert stored_targets(dataset, label=label).rows() == [
            (*key, rule(amounts)) for key, amounts in targets
        ]
        assert counts["n_masked"] == {"not_matured": immature}


@pytest.mark.parametrize("stray", [150, 13_000])
def test_a_row_with_a_wrong_date_does_not_make_horizons_complete(api, stray):
    events = orders(0, rows=2000)
    events = pl.concat([events, events.head(1).with_columns(occurred_at=day(stray))])
    anchors = {"every_days": 10, "from": day(10).isoformat()}
    label = api.derived_label(api.events(csv(events)), "none", horizon_days=10, anchors=anchors)
    assert stored_targets(api.build([label]))["time"].max() == day(50)


def test_training_has_only_the_horizons_that_closed_before_the_test(api):
    anchors = {"every_days": 5, "from": day(10).isoformat()}
    label = api.derived_label(api.events(csv(orders(0))), "any", horizon_days=10, anchors=anchors)
    dataset = api.build([label], split={"method": "temporal", "test_from": day(30).isoformat()})
    assert stored_targets(dataset, "train")["time"].max() == day(20)
    assert stored_targets(dataset, "test")["time"].min() == day(30)


def test_a_misspelled_event_type_fails_the_build(api):
    source = api.events(csv(orders(0)), event_type="kind")
    window = {"horizon_days": 10, "anchors": ANCHORS["at"], "event_types": ["order", "veiw"]}
    assert (
        api.build([api.derived_label(source, "any", **window)])["reason"] == "event_type_not_found"
    )


@pytest.mark.parametrize("anchors", ANCHORS)
def test_too_many_targets_fail_the_build(api, settings, anchors):
    settings.TESSERA_MAX_DERIVED_TARGETS = 50
    label = api.derived_label(
        api.events(csv(orders(0))), "any", horizon_days=1, anchors=ANCHORS[anchors]
    )
    assert api.build([label])["reason"] == "too_many_targets"


@pytest.mark.parametrize(
    ("window", "task", "reason"),
    [
        ({}, "regression", "aggregate_task_mismatch"),
        ({"aggregate": "count"}, "multiclass", "aggregate_task_mismatch"),
        ({"classes": TIERS}, "binary", "aggregate_task_mismatch"),
        ({"aggregate": "sum"}, "regression", "invalid_value"),
        ({"aggregate": "sum", "value_column": "tip"}, "regression", "value_column_not_mapped"),
        ({"aggregate": "count", "classes": TIERS[:2]}, "multiclass", "invalid_value"),
        ({"aggregate": "count", "classes": [TIERS[2]] * 2}, "multiclass", "invalid_value"),
        ({"event_types": ["order"]}, "binary", "event_type_not_mapped"),
        ({"anchors": {"every_days": 7}}, "binary", "invalid_value"),
        ({"anchors": ANCHORS["at"] | ANCHORS["on_event"]}, "binary", "invalid_value"),
        ({"anchors": {"on_event": False}}, "binary", "invalid_value"),
        ({"horizon_days": 0}, "binary", "invalid_value"),
    ],
)
def test_a_bad_definition_is_refused(api, window, task, reason):
    body = derived_body(api.events(values=["amount"]), "any", horizon_days=1, anchors=ANCHORS["at"])
    body["source"] |= window
    assert refusal(api.post("labels", body | {"task": task})) == invalid(reason)


def test_a_table_cannot_serve_as_events(api):
    body = derived_body(api.source(), "any", horizon_days=1, anchors=ANCHORS["at"])
    assert refusal(api.post("labels", body)) == invalid("source_kind_mismatch")
