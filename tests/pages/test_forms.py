"""A form makes the record that the API would, and shows a refusal at the field it is about."""

import polars as pl
import pytest

from tessera_core.pages.forms import flattened, nested
from tests.orders import orders
from tests.pages.member import file, words
from tests.shop import MARCH, csv


def test_paths_nest_and_a_users_own_keys_do_not():
    values = {"a.0.b": 0, "a.1.b": False, "a.2.b": "", "c.words": {"1": 0.5, "x.y": 1}, "d": []}
    body = {"a": [{"b": 0}, {"b": False}], "c": {"words": {"1": 0.5, "x.y": 1}}}
    assert nested(values) == body
    assert flattened(body)["a.1.b"] is False


def test_a_comparator_in_words_is_read_again_with_options(ana, api, shop):
    graded = shop.scored(["High", "Low"] * 200)
    ana.send("comparators/new", file=file(graded, "vendor.csv"))
    refused = ana.send(options__timezone="Mars/Olympus")
    assert "IANA" in refused.context["form"].errors["options.timezone"][0]
    ana.send()
    assert "1–100 score This is not a number" in ana.wait()
    upload_id = api.get(f"comparators/{ana.record_id}")["upload_id"]
    ana.send(
        f"/uploads/{upload_id}/comparator?like={ana.record_id}",
        options__score_map="High = 0.9\nLow=0.1",
    )
    ana.wait()
    made = api.get(f"comparators/{ana.record_id}")
    assert (made["name"], made["status"]) == ("vendor", "ready")
    assert made["options"] == {"score_map": {"High": 0.9, "Low": 0.1}}


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b"", "empty"),
        (b"\x1f\x8b\x08 packed", "damaged"),
        (b"a,b\n" + b"1,2\n" * 300, "over the limit"),
    ],
    ids=["empty", "gzip", "large"],
)
def test_a_file_that_cannot_serve_is_refused_where_it_was_dropped(ana, settings, data, complaint):
    settings.TESSERA_MAX_SCORE_FILE_BYTES = 1000
    assert complaint in ana.send("models/new", file=file(data)).context["form"].errors["file"][0]


def test_a_table_becomes_a_label_a_protocol_and_a_listed_dataset(ana, api, shop):
    table = shop.outcomes(hint=shop.hint, region=["north", "south"] * 200)
    ana.send("sources/new", file=file(table))
    ana.send(kind="table", entity_type="customer", column_mapping__entity_id="customer_id")
    assert "Synced 400" in ana.wait()
    ana.send("labels/new")
    ana.send(
        name="bought",
        source__value_column="outcome",
        source__observed_at_column="observed_at",
        source__feature_columns=["hint"],
        source__slice_columns=["region"],
    )
    label_id = ana.record_id
    narrower = {"metric": "auc", "kind": "non_inferiority", "margin": "0.1", "arm": "linear"}
    ana.send(
        f"protocols/new?label={label_id}",
        name="p",
        reference_checks=["linear"],
        slices=["region"],
        margin_auc="0.01",
        value_model__value_per_positive="20",
        value_model__cost_per_contact="0",
        rules__1__slice__column="region",
        rules__1__slice__value="north",
        **{f"rules__1__{name}": value for name, value in narrower.items()},
    )
    assert "auc against the linear check where region is north: no worse" in words(ana.open())
    protocol = api.get(f"protocols/{ana.record_id}")
    assert protocol["margins"] == {"auc": 0.01}
    assert protocol["value_model"] == {"value_per_positive": 20, "cost_per_contact": 0}

    assert "exactly one" in words(ana.send(f"datasets/new?label={label_id}"))
    ana.send(listed=file(table.select("customer_id").head(150)))
    assert "bought 250 0 150" in ana.wait()
    ana.send(f"datasets/new?label={label_id}", share="30")
    assert api.get(f"datasets/{ana.record_id}")["split"]["train"] == 0.7


def test_a_condition_is_text_unless_it_orders_and_a_source_can_be_made_again(ana, api):
    events = orders(0).with_columns(version=pl.Series(["1.1", "1.10"] * 200))
    ana.send("sources/new", file=file(events))
    form, where = ana.address, {"0": ("version", "=", "1.10"), "1": ("amount", ">", "-999.5")}
    ana.send(
        entity_type="customer",
        **{
            f"options__where__{row}__{name}": value
            for row, values in where.items()
            for name, value in zip(("column", "comparison", "value"), values, strict=True)
        },
    )
    assert "Synced 400 200" in ana.wait()
    first = api.get(f"sources/{ana.record_id}")
    assert ana.client.get(form).url == ana.address
    ana.send(f"sources/new?like={ana.record_id}", file=file(events))
    ana.send()
    assert api.get(f"sources/{ana.record_id}")["options"] == first["options"]


def test_a_label_of_classes_and_a_model_with_a_score_for_each(ana, api):
    source_id = api.events(csv(orders(0)))
    ana.send(
        f"/sources/{source_id}/label",
        name="tier",
        source__aggregate="count",
        source__horizon_days="10",
        source__classes="few = 0\nmany = 2",
        source__anchors__every_days="20",
        source__anchors__from="2026-01-20T00:00",
    )
    label = api.get(f"labels/{ana.record_id}")
    assert label["task"] == "multiclass"
    assert label["source"]["anchors"] == {"every_days": 20, "from": "2026-01-20T00:00:00.000000Z"}
    scores = pl.DataFrame({"customer_id": ["c-1"], "scored_at": [MARCH], "a": [0.2], "b": [0.8]})
    ana.send("models/new", file=file(scores))
    per_class = {f"column_mapping__scores__{label['label_id']}": "few = a\nmany = b"}
    ana.send(**per_class)
    assert "Ready" in ana.wait()


def test_a_deletion_is_not_offered_the_type_that_cuts_all_untyped_data(ana, api, shop):
    api.comparator(csv(shop.scores(1)), entity_type="entity")
    assert not ana.form("deletions/new").get("entity_type")


def test_a_deletion_lists_the_file_that_needs_review_and_keeps_no_id(ana, api, shop):
    referred = shop.scores(1).with_columns(referrer=pl.lit("c-1001"))
    api.comparator(csv(referred), entity_type="customer")
    assert ana.form("deletions/new")["entity_type"] == "customer"
    ana.send(entity_ids="c-1001\r\n\r\n nobody\r\n c-1002 ")
    page, confirm = ana.wait(), f"{ana.address}/confirm"
    assert "What would be cut" in page
    assert "Matched nothing: number 2" in page
    assert "Tick the box" in words(ana.post(confirm))
    assert api.get("comparators")["items"][0]["row_count"] == referred.height
    ana.post(confirm, {"understood": "on"})
    page = ana.wait()
    assert api.get("comparators")["items"][0]["row_count"] == referred.height - 2
    assert "Deletion of 3 entities" in page
    assert "Enter them again" in words(ana.post(confirm, {"understood": "on"}))
    assert "Another entity's row names it" in page
    assert "c-1001" not in page + ana.address + str(dict(ana.client.session))
    assert "Needs review" in words(ana.open("deletions?result=needs_review"))
