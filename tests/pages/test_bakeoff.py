import re

import polars as pl
import pytest

from protocols.models import Protocol
from tessera_core.tables import heads
from tessera_flows.bakeoffs.models import Bakeoff
from tests.orders import orders
from tests.pages.member import file, words
from tests.shop import MARCH, csv


def drop(ana, **frames):
    return ana.send("bakeoffs/new", **{part: file(f, f"{part}.csv") for part, f in frames.items()})


def test_a_doubt_about_one_column_leaves_the_others_proposed(ana, shop):
    two = shop.scores(2).with_columns(other_score=0.5)
    page = drop(ana, labels=shop.outcomes(), model=two, comparator=shop.scores(1))
    assert "c-1001" in words(page)
    form = ana.form()
    assert form["model.column_mapping.score"] == ""
    assert form["comparators.0.column_mapping.score"] == "score"
    assert form["labels.column_mapping.labels"] == ["outcome"]
    ana.send()
    assert "Say which column is its score" in ana.wait()


@pytest.mark.parametrize(("shift", "proposed"), [(0, ".row"), (1, "")])
def test_row_numbers_are_proposed_only_if_the_outcomes_agree_by_them(ana, shop, shift, proposed):
    rows = range(1, len(shop.outcome) + 1)
    folds = [f"Fold{row % 10}" for row in rows]
    ours = pl.DataFrame({"id": folds, ".row": rows, "churned": shop.outcome})
    scored = ours.with_columns(shop.scores(1)["score"])
    theirs = scored.with_columns(pl.col("churned").shift(shift, fill_value=0))
    drop(ana, labels=scored, model=scored, comparator=theirs)
    assert {v for name, v in ana.form().items() if name.endswith("entity_id")} == {proposed}


def test_an_option_mends_a_file_and_the_terms_survive_it(ana, shop):
    zoneless = shop.scores(1).with_columns(scored_at=pl.lit("2026-03-01"))
    drop(ana, labels=shop.outcomes(), model=shop.scores(3), comparator=zoneless)
    ana.send()
    assert "timezone" in ana.wait()
    terms = {"kind_auc": "non_inferiority", "margin_auc": "0.02", "kind_lift@10pct": "superiority"}
    ana.send(
        f"{ana.address}/terms",
        check="",
        banding_policy__list_size="50",
        bands="top = 0.2\nrest = 1",
        more_metrics="lift@2.5pct = 0.1",
        **terms,
    )
    ana.wait()
    ana.send(f"bakeoffs/columns?like={ana.record_id}", comparators__0__options__timezone="UTC")
    assert "The files are ready" in ana.wait()
    assert not Protocol.objects.exists()
    ana.send(f"{ana.address}/terms")
    ana.wait()
    assert ana.address.startswith("/reports/")
    protocol = Protocol.objects.get()
    assert set(protocol.terms["metrics"]) == {"auc", "lift@10pct", "lift@2.5pct"}
    assert protocol.terms["margins"] == {"lift@2.5pct": 0.1}
    assert [(rule["kind"], rule["margin"]) for rule in protocol.terms["rules"]] == [
        ("non_inferiority", 0.02)
    ]
    assert protocol.terms["banding_policy"]["list_size"] == 50
    assert [band["top_fraction"] for band in protocol.terms["banding_policy"]["bands"]] == [0.2, 1]


def test_a_margin_is_never_dropped_in_silence(ana, shop):
    drop(ana, labels=shop.outcomes(), model=shop.scores(3), comparator=shop.scores(1))
    ana.send()
    ana.wait()
    page = ana.send(f"{ana.address}/terms", kind_auc="superiority", margin_brier="0.1")
    assert "A margin counts only with a rule" in words(page)
    assert not Bakeoff.objects.filter(is_check=False).exists()


def test_an_unreadable_file_is_named_and_can_be_replaced(ana, shop):
    page = drop(ana, labels=shop.outcomes(), model=b"id\0\1\2", comparator=shop.scores(1))
    assert "CSV" in words(page).partition("model.csv")[2]
    ana.send(ana.address.replace("columns", "new"), model=file(shop.scores(2)))
    ana.send()
    assert "The files are ready" in ana.wait()


def test_events_alone_give_the_bar(ana):
    drop(ana, events=orders(0, customers=600, rows=3000))
    ana.send(
        window__horizon_days="10",
        window__anchors__at="2026-02-01\n2026-02-15",
        events__options__where__0__column="kind",
        events__options__where__0__comparison="in",
        events__options__where__0__value="order, view",
        events__options__all_events="on",
    )
    assert "The files are ready" in ana.wait()
    check = Bakeoff.objects.get()
    assert check.request["events"]["options"]["where"][0]["value"] == ["order", "view"]
    ana.send(f"bakeoffs/columns?like={check.id}")
    ana.wait()
    assert Bakeoff.objects.get(id=ana.record_id).request == check.request
    ana.send(f"{ana.address}/terms", kind_auc="superiority", reference_checks=["recency"])
    assert "the recency check finds" in ana.wait()


@pytest.mark.parametrize("small_bytes", [heads.STEP_BYTES, 100])
def test_a_preview_never_shows_a_deleted_entity(ana, shop, api, monkeypatch, small_bytes):
    monkeypatch.setattr(heads, "STEP_BYTES", small_bytes)
    monkeypatch.setattr(heads, "FIRST_ROWS", 10)
    api.create("entities/customer/c-1001:delete")
    drop(ana, labels=shop.outcomes(), comparator=shop.scores(1))
    api.create("entities/customer/c-1003:delete")
    assert set(re.findall(r"c-\d+", ana.wait())) == {"c-1002", "c-1004", "c-1005"}


def test_replacing_one_file_keeps_the_others_and_its_own_options(ana, shop):
    events = orders(0, customers=600, rows=3000)
    spoilt = csv(events.tail(1000)) + b"c-1,never,order,1\n"
    ana.send("bakeoffs/new", events=[file(events.head(2000), "a.csv"), file(spoilt, "b.csv")])
    ana.send(
        window__horizon_days="10",
        window__anchors__at="2026-02-01",
        events__options__timezone="UTC",
        events__column_mapping__values=[],
    )
    assert "events: b.csv: The file has a fault" in ana.wait()
    scores = file(shop.scores(1), "vendor.csv")
    ana.send(
        f"bakeoffs/new?like={ana.record_id}",
        events=file(events.tail(1000), "b.csv"),
        comparator=scores,
    )
    ana.send()
    check = Bakeoff.objects.get(id=ana.record_id)
    assert sorted(check.uploads.values_list("file_name", flat=True)) == [
        "a.csv",
        "b.csv",
        "vendor.csv",
    ]
    assert check.request["events"]["options"] == {"timezone": "UTC"}
    assert check.request["events"]["column_mapping"]["values"] == []
    ana.send(f"bakeoffs/new?like={check.id}", kept_comparator=[])
    assert "vendor" not in words(ana.open())


def test_the_terms_suit_the_label_and_checks_go_with_the_features(ana, shop):
    drop(ana, labels=shop.outcomes(hint=shop.hint), model=shop.scores(4), comparator=shop.scores(1))
    ana.send(labels__column_mapping__labels=["outcome"], labels__column_mapping__features=["hint"])
    ana.wait()
    terms = ana.form(f"{ana.address}/terms")
    assert (terms["kind_auc"], "kind_rmse" in terms) == ("superiority", False)
    ana.send(check="")
    ana.send(f"bakeoffs/columns?like={ana.record_id}", labels__column_mapping__features=[])
    assert "The files are ready" in ana.wait()
    ana.send(f"{ana.address}/terms")
    assert "Proven better" in ana.wait()


def test_one_moment_overrides_the_proposed_times(ana, shop):
    drop(
        ana,
        labels=shop.outcomes(),
        model=shop.scores(3),
        comparator=shop.scores(1).drop("scored_at"),
    )
    ana.send(ignore_times="on")
    assert "The files are ready" in ana.wait()


def test_one_time_for_a_file_comes_back_as_it_was_given(ana, shop):
    drop(ana, labels=shop.outcomes(), comparator=shop.scores(1).drop("scored_at"))
    ana.send(comparators__0__options__as_of_value=MARCH[:-1])
    assert "The files are ready" in ana.wait()
    assert (
        ana.form(f"bakeoffs/columns?like={ana.record_id}")["comparators.0.options.as_of_value"]
        == MARCH[:-1]
    )
