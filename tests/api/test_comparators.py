import hashlib
from io import BytesIO

import polars as pl
import pytest

from tests.client import SCORE_MAPPING, invalid, refusal
from tests.shop import MARCH

HEADER = "customer_id,scored_at,score\n"


def register(api, rows, **fields):
    return api.register("comparator", (HEADER + rows).encode(), **fields)


def test_validation_happens_after_the_answer_and_settles_the_counts(api):
    data = f"{HEADER}a,2026-02-01T01:00:00+01:00,0.1\na,{MARCH},0.2\nb,{MARCH},3\n".encode()
    body = {"name": "old", "upload_id": api.upload(data), "column_mapping": SCORE_MAPPING}
    response = api.post("comparators", body)
    assert (response.status_code, response.json()["status"]) == (202, "pending")
    assert response.json()["progress"] == 0

    ready = api.wait(f"comparators/{response.json()['comparator_id']}")
    assert (ready["status"], ready["row_count"], ready["entity_count"]) == ("ready", 3, 2)
    assert ready["as_of_min"] == "2026-02-01T00:00:00.000000Z"
    assert ready["as_of_max"] == "2026-03-01T00:00:00.000000Z"
    assert ready["fingerprint"] == hashlib.sha256(data).hexdigest()
    assert "progress" not in ready


def test_ids_never_pass_through_a_number(api):
    ids = ["007", "07", "7", "1234567890.1700000001", "1234567890.1700000002"]
    assert register(api, "".join(f"{each},{MARCH},1\n" for each in ids))["entity_count"] == 5


def test_a_whole_number_in_a_numeric_column_is_an_id_and_a_fraction_is_not(api):
    def register_ids(*ids):
        parquet = BytesIO()
        pl.DataFrame({"customer_id": ids, "scored_at": MARCH, "score": 1.0}).write_parquet(parquet)
        return api.register("comparator", parquet.getvalue(), format="parquet")

    assert register_ids(12.0, 13.0)["entity_count"] == 2
    assert [each["row"] for each in register_ids(12.0, 12.5, float("inf"))["violations"]] == [2, 3]


def test_violations_name_the_row_and_column_and_never_the_value(api):
    failed = register(api, f"secret-1,{MARCH},secret-2\nsecret-3,secret-4,0.5\nc,{MARCH},inf\n")
    assert (failed["status"], failed["reason"]) == ("failed", "invalid_rows")
    places = [(each["row"], each["column"]) for each in failed["violations"]]
    assert places == [(1, "score"), (2, "scored_at"), (3, "score")]
    assert "secret" not in str(failed)


def test_a_hundred_violations_are_listed_and_all_are_counted(api):
    failed = register(api, "".join(f"c{n},{MARCH},x\n" for n in range(150)))
    assert (len(failed["violations"]), failed["violation_count"]) == (100, 150)


def test_two_scores_for_one_instant_name_both_rows(api):
    failed = register(api, "a,2026-02-01T00:00:00Z,.2\na,2026-02-01T01:00:00+01:00,.9\n")
    [violation] = failed["violations"]
    assert violation["reason"] == "conflicting_scores"
    assert "Rows 1 and 2" in violation["message"]


def test_a_missing_score_conflicts_with_a_present_one(api):
    rows = f"a,{MARCH},\na,{MARCH},.9\n"
    failed = register(api, rows, options={"missing_scores": "uncovered"})
    assert [each["reason"] for each in failed["violations"]] == ["conflicting_scores"]
    assert [each["row"] for each in register(api, rows)["violations"]] == [1]


def test_a_column_name_is_never_a_pattern(api):
    data = f"^c.*$,*,^s.*$\na,{MARCH},1\na,{MARCH},1\n".encode()
    mapping = {"entity_id": "^c.*$", "as_of": "*", "score": "^s.*$"}
    assert api.register("comparator", data, column_mapping=mapping)["row_count"] == 1


def test_rows_that_agree_collapse(api):
    assert register(api, f"a,{MARCH},.2\na,{MARCH},0.20\nb,{MARCH},.2\n")["row_count"] == 2


def test_a_time_without_a_zone_needs_the_option(api):
    assert register(api, "a,2026-03-01 09:00:00,1\n")["status"] == "failed"
    ready = register(api, "a,2026-03-01 09:00:00,1\n", options={"timezone": "Asia/Tokyo"})
    assert ready["as_of_max"] == "2026-03-01T00:00:00.000000Z"


def test_a_file_without_times_takes_one_from_the_options(api):
    ready = api.register(
        "comparator",
        b"Email;Risk\na@example.com;High\nb@example.com;low\n",
        column_mapping={"entity_id": "email", "score": "risk"},
        options={"as_of_value": MARCH, "score_map": {"High": 0.9, "Low": 0.1}},
    )
    assert (ready["status"], ready["as_of_min"]) == ("ready", "2026-03-01T00:00:00.000000Z")


def test_a_file_past_the_row_limit_fails(api, settings):
    settings.TESSERA_MAX_SCORE_FILE_ROWS = 1
    assert register(api, f"a,{MARCH},1\nb,{MARCH},1\n")["reason"] == "too_many_rows"


def test_one_upload_can_serve_several_mappings(api):
    upload_id = api.upload(f"customer_id,scored_at,a,b\nc,{MARCH},1,x\n".encode())
    statuses = []
    for column in "ab":
        mapping = SCORE_MAPPING | {"score": column}
        body = {"name": column, "upload_id": upload_id, "column_mapping": mapping}
        comparator_id = api.create("comparators", body)["comparator_id"]
        statuses.append(api.wait(f"comparators/{comparator_id}")["status"])
    assert statuses == ["ready", "failed"]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"column_mapping": {"entity_id": "a", "score": "b"}}, "as_of_required"),
        ({"options": {"as_of_value": MARCH}}, "as_of_required"),
        ({"column_mapping": SCORE_MAPPING | {"score": "Customer_ID"}}, "column_mapped_twice"),
        ({"options": {"timezone": "Mars/Olympus"}}, "invalid_value"),
        ({"options": {"time_format": "%Q"}}, "invalid_value"),
        ({"options": {"as_of_until": "2026-03-01"}}, "invalid_value"),
        ({"options": {"score_map": {"high": 1, "HIGH": 0}}}, "invalid_value"),
        ({"options": {"invert": True}}, "unknown_field"),
    ],
)
def test_a_refused_registration_leaves_the_upload_unclaimed(api, fields, reason):
    upload_id = api.upload(b"bytes")
    body = {"name": "old", "upload_id": upload_id, "column_mapping": SCORE_MAPPING} | fields
    assert refusal(api.post("comparators", body)) == invalid(reason)
    assert api.get(f"uploads/{upload_id}")["status"] == "uploaded"
    assert api.get("comparators")["items"] == []


@pytest.mark.parametrize("ending", ["", "c-1,2026-03-01T00:00:00Z,0.5\n", "c-1,never,0,5\n"])
def test_a_file_that_is_read_in_parts_is_described_as_one_that_is_read_whole(
    api, monkeypatch, ending
):
    rows = (f"c-{n % 70},2026-03-0{1 + n // 70}T00:00:00Z,0.{n}\n" for n in range(200))
    data = f"customer_id,scored_at,score\n{''.join(rows)}{ending}".encode()
    whole = api.register("comparator", data)
    monkeypatch.setattr("comparators.scores._FEWEST_BYTES_IN_PARTS", 0)
    monkeypatch.setattr("comparators.scores._ROWS_PER_PART", 33)
    in_parts = api.register("comparator", data)
    same = ("status", "row_count", "entity_count", "as_of_min", "as_of_max", "violations")
    assert [in_parts.get(name) for name in same] == [whole.get(name) for name in same]
    assert (whole["status"] == "ready") == (not ending)
