"""The entity id is the column by which the files can be joined."""

import polars as pl
import pytest

from tests.roles.support import Bakeoff, People, offered, shuffled
from tests.shop import JANUARY, MARCH

people = People()
NUMBERS = list(range(1, people.count + 1))


def ids(bakeoff):
    return [mapping["entity_id"] for mapping in bakeoff.chosen().values()]


def test_a_plain_key_needs_no_telling_name(api):
    scores = people.table("donor", score=people.good)
    indexed = scores.with_row_index("")
    bakeoff = Bakeoff(api, labels=people.labels("donor"), model=indexed, old=scores)
    assert ids(bakeoff) == ["donor"] * 3


def test_shared_values_find_the_id_under_other_names(api):
    labels = people.labels("Kundennummer").with_columns(region=pl.lit("north"))
    model = people.table("who", email=[f"{n}@example.com" for n in NUMBERS], score=people.good)
    old = shuffled(people.table("ref", score=people.weak)).with_columns(id=pl.Series(NUMBERS))
    bakeoff = Bakeoff(api, labels=labels, model=model, old=old)
    assert ids(bakeoff) == ["Kundennummer", "who", "ref"]


def test_a_fold_is_no_id_and_the_outcome_vouches_for_a_row_number(api):
    def file(scores):
        folds = [f"Fold{n % 10:02}" for n in NUMBERS]
        return pl.DataFrame({".pred_1": scores, "id": folds, ".row": NUMBERS, "churned": people.y})

    bakeoff = Bakeoff(api, labels=file(people.good), model=file(people.good), old=file(people.weak))
    assert ids(bakeoff.set("labels", labels=["churned"])) == [".row"] * 3


@pytest.mark.parametrize("name", ["id", "row_id", "index", "Unnamed: 0", "X", "n"])
def test_a_row_number_yields_to_a_real_key(api, name):
    def numbered(table):
        return table.with_columns(pl.Series(name, NUMBERS))

    old = shuffled(people.table("who", score=people.weak))
    bakeoff = Bakeoff(api, labels=numbered(people.labels("donor")), old=numbered(old))
    assert ids(bakeoff) == ["donor", "who"]


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("index", lambda table: table),
        ("X", lambda table: table),
        ("id", lambda table: table.head(100)),  # a hold-out, numbered afresh
        ("id", lambda table: table.with_columns(churned=pl.Series(people.y[::-1]))),
    ],
)
def test_files_are_not_joined_by_position_unless_the_user_says_so(api, name, change):
    labels = pl.DataFrame({name: NUMBERS, "churned": people.y})
    old = change(pl.DataFrame({name: NUMBERS, "score": people.weak}))
    bakeoff = Bakeoff(api, labels=labels, old=old).set("labels", labels=["churned"])
    doubt = bakeoff.doubt()
    assert "may only number the rows" in doubt["message"]
    assert offered(doubt) == [("old", {"entity_id": name})]
    assert ids(bakeoff.apply(doubt)) == [name, name]


@pytest.mark.parametrize(
    "names",
    [
        ("id", "id"),
        ("donor", "donor"),
        ("customer_id", "customer_id"),
        ("customer_id", "CustomerID"),
    ],
)
def test_ids_may_run_from_one(api, names):
    labels = pl.DataFrame({names[0]: NUMBERS, "churned": people.y})
    old = pl.DataFrame({names[1]: NUMBERS, "score": people.weak})
    assert ids(Bakeoff(api, labels=labels, old=old)) == list(names)


@pytest.mark.parametrize("name", ["id", "order_id", "position"])
def test_small_numbers_that_happen_to_overlap_are_not_taken_for_ids(api, name):
    labels = shuffled(pl.DataFrame({"customer_id": NUMBERS, "churned": people.y}))
    old = pl.DataFrame({name: NUMBERS, "score": people.weak})
    assert Bakeoff(api, labels=labels, old=old).doubt()["details"]["role"] == "entity_id"


def test_a_files_only_column_is_not_its_id(api):
    labels, old = people.table(None, churned=people.y), people.table(None, score=people.weak)
    doubt = Bakeoff(api, labels=labels, old=old).doubt()
    assert ("never by the order" in doubt["message"], doubt["remedies"]) == (True, [])


def test_an_id_is_unique_with_the_time(api):
    def monthly(table, name):
        return table.join(pl.DataFrame({name: [JANUARY, MARCH]}), how="cross")

    cities = [f"city {n % 40}" for n in NUMBERS]
    labels = monthly(people.table("donor", city=cities, churned=people.y), "observed_at")
    old = monthly(people.table("donor", city=cities, score=people.weak), "scored_at")
    assert ids(Bakeoff(api, labels=labels, old=old).set("labels", labels=["churned"])) == [
        "donor",
        "donor",
    ]


def test_a_customers_rows_are_not_made_entities_in_silence(api):
    customers = [f"u{n // 3}" for n in NUMBERS]
    labels = people.table("order_id", customer_id=customers, churned=people.y)
    old = people.table("order_id", customer_id=customers, score=people.weak)
    doubt = Bakeoff(api, labels=labels, old=old).set("labels", labels=["churned"]).doubt()
    assert offered(doubt) == [("labels", {"entity_id": "order_id"})]


def test_a_column_that_shares_no_id_is_not_offered(api):
    old = pl.DataFrame({"name": [f"n{n}" for n in NUMBERS], "score": people.weak})
    doubt = Bakeoff(api, labels=people.labels(), old=old).doubt()
    assert (doubt["details"]["file"], doubt["remedies"]) == ("old", [])
    assert "None of its columns holds the ids" in doubt["message"]


def test_files_whose_first_rows_share_nothing_are_read_further(api, monkeypatch):
    monkeypatch.setattr("tessera_core.tables.preview.FIRST_ROWS", 100)
    labels = people.labels("donor").sort("donor").with_columns(id=pl.Series(NUMBERS))
    old = people.table("who", score=people.weak).sort("who", descending=True)
    bakeoff = Bakeoff(api, labels=labels, old=old.with_columns(id=pl.Series(NUMBERS)))
    assert ids(bakeoff) == ["donor", "who"]


def test_two_ids_are_asked_about_once_and_either_will_do(api):
    def twice(table):
        return table.with_columns(user_id="u" + pl.col("customer_id"))

    for place, name in enumerate(["customer_id", "user_id"]):
        old = twice(people.table(score=people.weak))
        bakeoff = Bakeoff(api, labels=twice(people.labels()), old=old)
        doubt = bakeoff.doubt()
        assert [file for file, _ in offered(doubt)] == ["labels", "labels"]
        assert ids(bakeoff.apply(doubt, place)) == [name, name]
