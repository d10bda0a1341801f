"""A deletion takes the right entity's rows and nobody else's, and says what it found."""

import polars as pl
import pytest

from tessera_core.entities import ledger
from tessera_core.entities.matching import Wanted
from tessera_core.entities.models import Tombstone
from tessera_core.entities.rewriting import upload_holders
from tessera_core.entities.scope import IdKind, Reach, Scope
from tessera_core.uploads.models import Upload
from tests.erasure.support import again, graded, numbered_shop, scores, stored
from tests.erasure.world import bakeoff, bakeoff_body, delete_many, files_holding, parquet, settled
from tests.shop import MARCH, csv
from tests.suites.support import register, suite

UUID = "3f2b8c1e-9d4a-4b7e-8a6f-0c5d2e1b7a94"


@pytest.mark.parametrize(
    ("entity_type", "column", "is_named"),
    [
        *(("customer", each, True) for each in ("customer_id", "CustomerNo", "id_customer")),
        *(("customer", each, False) for each in ("id", "user_id", "customer_order_id")),
        ("customers", "Customer ID", True),
        ("order", "customer_id", False),
        ("case", "case_id", True),
    ],
)
def test_a_column_is_named_for_a_type(entity_type, column, is_named):
    reach = Scope(entity_type, include_untyped=False).reach(IdKind("entity", (column,)))
    assert reach == (Reach.ALL if is_named else Reach.GLOBAL_IDS)


def test_deleting_orders_cuts_no_customer_until_it_is_told_to(api):
    shop, orders = numbered_shop(), [f"{number:05}" for number in range(1, 101)]
    before = bakeoff(api, shop)
    kept = delete_many(api, orders, "order")
    assert (kept["status"], kept["needs_review"], kept["ids_found"]) == ("completed", True, 100)
    assert kept["untyped_positions"] == list(range(1, 101))
    assert {
        (each["outcome"], each["reason"], each["rows_removed"], each["untyped_rows"])
        for each in kept["files"] + kept["records"]
    } == {("kept", "untyped_match", 0, 100)}
    assert bakeoff(api, shop)["report_id"] == before["report_id"]
    assert graded(api, bakeoff(api, shop, strength=2)) == 300

    cut = delete_many(api, orders, "order", include_untyped=True)
    assert {each["rows_removed"] for each in cut["files"]} == {100}
    assert not any(each["needs_review"] for each in settled(api, kept)["files"])
    assert graded(api, bakeoff(api, shop, strength=3)) == 200


def test_a_gap_that_a_deletion_left_in_the_models_file_alone_is_explained(api):
    shop = numbered_shop()
    outcomes = api.upload(csv(shop.outcomes().rename({"customer_id": "id"})))
    body = bakeoff_body(api, shop)
    body["labels"] = {"upload_id": outcomes}
    for file in (body["model"], *body["comparators"]):
        file["column_mapping"] = {"entity_id": "customer_id"}

    def run():
        return api.wait(f"bakeoffs/{api.create('bakeoffs', body)['bakeoff_id']}")

    delete_many(api, ["00007"])
    assert "deletions cut 1 of those entities" in run()["message"]
    delete_many(api, ["00007"], include_untyped=True)
    assert graded(api, run()) == 299


def test_the_score_files_of_a_preflight_have_no_type_either(api):
    bakeoff(api, numbered_shop(), path="bakeoffs:check")
    assert {each["rows_removed"] for each in delete_many(api, ["00007"], "order")["files"]} == {0}


@pytest.mark.parametrize("is_deleted_first", [True, False])
def test_an_email_address_or_a_uuid_is_cut_from_any_column(api, is_deleted_first):
    ids = ["ann@example.org", UUID, "00007"]
    deletion = is_deleted_first and delete_many(api, ids, "user")
    bakeoff(api, shop := numbered_shop(*ids[:2]))
    deletion = settled(api, deletion or delete_many(api, ids, "user"))
    assert graded(api, bakeoff(api, shop)) == 298
    assert {(each["reason"], each["untyped_rows"]) for each in deletion["files"]} == {
        ("untyped_match", 1)
    }


@pytest.mark.parametrize("is_deleted_first", [True, False])
def test_customer_21_is_not_test_case_21(api, is_deleted_first):
    cases = suite(30).with_columns(case_id=pl.int_range(30), group_id=pl.int_range(30) % 25)
    deletion = is_deleted_first and delete_many(api, ["21"])
    run, of_people = register(api, cases), register(api, cases, entity_type="customer")
    deletion = settled(api, deletion or delete_many(api, ["21"]))

    def counts():
        return [api.get(f"case-runs/{each['run_id']}")["case_count"] for each in (run, of_people)]

    assert counts() == [30, 29]
    assert [each["id"] for each in deletion["records"] if each["needs_review"]] == [run["run_id"]]
    delete_many(api, ["2"], "case")  # Not group 2, which also has case 27.
    assert counts() == [29, 29]


@pytest.mark.parametrize("file_format", ["csv", "parquet"])
def test_an_email_address_goes_in_any_case_now_and_later(api, folder, file_format):
    spellings = ["user1100@Example.org", "USER1100@EXAMPLE.ORG", "user1100@example.org"]
    data = scores(*spellings, "user11000@example.org")
    data = data if file_format == "csv" else parquet(pl.read_csv(data))
    before = api.register("comparator", data, format=file_format)
    deletion = delete_many(api, ["User1100@example.org"])
    after = api.register("comparator", data, format=file_format)
    assert (deletion["files"][0]["rows_removed"], deletion["ids_found"]) == (3, 1)
    assert [again(api, each)["row_count"] for each in (before, after)] == [1, 1]
    assert [files_holding(folder, each) for each in spellings] == [[]] * 3


def test_a_row_that_names_an_email_address_in_another_case_is_reported(api):
    api.comparator(scores("b", referrer="Ann@Example.org"))
    [file] = delete_many(api, ["ann@example.org"])["files"]
    assert (file["reason"], file["other_rows_naming_entity"]) == ("named_by_other_rows", 1)


def test_it_says_which_ids_matched_nothing_and_which_nearly_did(api):
    comparator = api.register("comparator", scores("00041", "c-00042", "00043", "00043x"))
    deletion = delete_many(api, ["00041", "C-00042", "0043", "nobody", "00041"])
    assert (deletion["entity_count"], deletion["ids_found"]) == (4, 1)
    assert (deletion["unmatched_positions"], deletion["similar_positions"]) == ([2, 3, 4], [2, 3])
    [file] = deletion["files"]
    assert (file["reason"], file["similar_rows"], file["rows_removed"]) == ("similar_id", 2, 1)
    assert stored(comparator) == scores("c-00042", "00043", "00043x")

    later = api.register("comparator", scores("43", "b"))
    assert (later["row_count"], settled(api, deletion)["files"][1]["reason"]) == (2, "similar_id")
    delete_many(api, ["c-00042", "00043", "43"])
    assert settled(api, deletion)["needs_review"] is False


@pytest.mark.parametrize("is_deleted_first", [True, False])
@pytest.mark.parametrize(
    ("cell", "given", "read"),
    [("'+4915077", "+4915077", "'+4915077"), ("'6543", "6543", "'6543"), ("'-ab", "'-ab", "-ab")],
)
def test_an_id_that_differs_by_a_guard_is_listed(api, cell, given, read, is_deleted_first):
    deletion = is_deleted_first and delete_many(api, [given])
    comparator = api.register("comparator", scores(cell, "b"))
    deletion = settled(api, deletion or delete_many(api, [given]))
    assert [each["reason"] for each in deletion["files"]] == ["similar_id"]
    delete_many(api, [read])
    assert stored(comparator) == scores("b")
    assert not settled(api, deletion)["files"][0]["needs_review"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("given", ["C-42x", "c-0042X", "ab@example.org", "100000", "0", "é7", "zz"])
def test_a_byte_search_finds_what_reading_every_id_does(api, given, encoding):
    odd = ["c-42x", '"C-0042X"', '"c-4"2x', "AB@Example.org", "1e+05", "0100000", "00", "É07"]
    filler = ("".join("ghijklmnpq"[int(digit)] for digit in str(n)) for n in range(300))
    text = "".join(f"{each},1\n" for each in [*filler, *odd, "c-42x"])
    mapping = {"entity_id": "id", "score": "s"}
    data = f"id,s\n{text}".encode(encoding)
    api.comparator(data, column_mapping=mapping, options={"as_of_value": MARCH})
    [holder] = upload_holders(Upload.objects.get().environment_id)
    wanted = Wanted(Scope("customer", include_untyped=False), [given])
    quick = wanted.find(holder)
    holder.scan_near = lambda ids, *rest: holder.scan(*rest)
    slow = wanted.find(holder)
    assert (quick.to_cut, quick.similar) == (slow.to_cut, slow.similar)
    assert bool(slow.to_cut or slow.similar) == (given != "zz")


def test_an_id_that_a_validation_cut_first_counts_as_found(api):
    body = {"name": "n", "upload_id": api.upload(scores("a", "b"))}
    mapping = {"entity_id": "customer_id", "as_of": "scored_at", "score": "score"}
    api.create("comparators", body | {"column_mapping": mapping})
    assert delete_many(api, ["z", "a"])["unmatched_positions"] == [1]


def test_a_preview_says_what_the_deletion_then_does_and_changes_nothing(api, folder):
    def summary(deletion):
        names = ("outcome", "rows_removed", "untyped_rows", "needs_review")
        parts = [[each[name] for name in names] for each in deletion["files"] + deletion["records"]]
        return parts, deletion["ids_found"], deletion["unmatched_positions"]

    shop, ids = numbered_shop(), ["00007", "nobody", "00008"]
    bakeoff(api, shop)
    register(api, suite(3).with_columns(case_id=pl.Series(["00007", "a", "b"])))
    files = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    preview = delete_many(api, ids, validate_only=True)
    assert {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()} == files
    assert not Tombstone.objects.exists()
    assert preview["deletion_id"] not in dict(ledger.listed()).values()
    assert api.register("comparator", csv(shop.scores(1)), entity_type="device")["row_count"] == 300
    assert summary(preview) == summary(delete_many(api, ids))


def test_a_cut_for_one_type_does_not_reach_another_that_shares_the_upload(api):
    customers = api.register("comparator", scores("42", "43"), entity_type="customer")
    body = {name: customers[name] for name in ("name", "upload_id", "column_mapping")}
    orders = api.create("comparators", body | {"entity_type": "order"})
    api.run_jobs()
    deletion = delete_many(api, ["42"])
    assert [stored(again(api, each)) for each in (customers, orders)] == [
        scores("43"),
        scores("42", "43"),
    ]
    assert [each.get("reason") for each in deletion["files"]] == [None, "shared_with_other_type"]
    delete_many(api, ["43"], "order")
    assert [stored(again(api, each)) for each in (customers, orders)] == [
        scores("43"),
        scores("42"),
    ]


def test_bakeoffs_of_two_types_on_the_same_files_are_cut_apart(api):
    shop = numbered_shop()
    for entity_type in ("customer", "order"):
        bakeoff(api, shop, entity_type=entity_type)
    delete_many(api, ["00007", "00008"], "order")
    counts = [graded(api, bakeoff(api, shop, entity_type=each)) for each in ("customer", "order")]
    assert counts == [300, 298]


def test_a_source_whose_condition_names_the_id_is_listed(api):
    where = [{"column": "Customer_ID", "comparison": "!=", "value": "Ann@Example.org"}]
    source = api.create(
        "sources",
        {
            "name": "orders",
            "entity_type": "customer",
            "kind": "events",
            "column_mapping": {"entity_id": "customer_id", "occurred_at": "at"},
            "options": {"where": where},
        },
    )
    assert delete_many(api, ["bob@example.org"])["needs_review"] is False
    [record] = delete_many(api, ["ann@example.org"])["records"]
    assert (record["id"], record["reason"]) == (source["source_id"], "id_in_condition")
