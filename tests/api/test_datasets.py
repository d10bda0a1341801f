import hashlib
import struct
from datetime import UTC, datetime
from io import BytesIO

import polars as pl
import pytest

from tessera_core.datasets.entity_hash import unit_hash
from tessera_core.datasets.target_sets import fingerprint_columns
from tests.client import EVERYONE, invalid, label_body, precondition, refusal
from tests.shop import FEBRUARY, JANUARY, MARCH, Shop, csv
from tests.stored import stored_targets

HEADER = "customer_id,observed_at,outcome\n"


def label_of(api, rows, **fields):
    return api.label_of((HEADER + rows).encode(), **fields)


def counts(dataset):
    assert dataset["status"] == "ready", dataset
    return dataset["manifest"]["labels"][0]


def held_out(dataset):
    return stored_targets(dataset, "test")


def test_masked_targets_are_counted_by_reason(api, time_machine):
    time_machine.move_to(datetime(2026, 3, 10, tzinfo=UTC))
    rows = f"a,{JANUARY},1\nb,{FEBRUARY},0\nc,{FEBRUARY},\nd,2025-12-31T23:59:59Z,1\ne,{MARCH},1\n"
    label = label_of(api, rows, maturation_days=30)
    dataset = api.build([label], window={"time_range": {"start": JANUARY, "end": MARCH}})
    assert counts(dataset)["n_masked"] == {
        "empty_value": 1,
        "not_matured": 1,
        "outside_time_range": 1,
    }
    assert held_out(dataset)["entity"].to_list() == ["a", "b"]


def test_a_target_matures_at_the_very_instant(api, time_machine):
    time_machine.move_to(datetime(2026, 3, 31, tzinfo=UTC), tick=False)
    label = label_of(api, f"a,{MARCH},1\nb,2026-03-01T00:00:00.000001Z,1\n", maturation_days=30)
    assert held_out(api.build([label]))["entity"].to_list() == ["a"]


def test_a_build_with_no_test_target_fails_with_the_masked_counts(api):
    failed = api.build([label_of(api, f"a,{MARCH},\nb,2999-01-01T00:00:00Z,1\n")])
    assert (failed["status"], failed["reason"]) == ("failed", "no_test_targets")
    assert failed["details"]["n_masked"] == {"empty_value": 1, "not_matured": 1}


def test_two_values_for_one_target_fail_the_build_without_naming_the_entity(api):
    source = api.source()
    api.add_file(source, f"{HEADER}secret,{MARCH},1\n".encode())
    api.add_file(source, f"{HEADER}b,{MARCH},1\nsecret,{MARCH},\nsecret,{MARCH},0\n".encode())
    failed = api.build([api.label(source)])
    assert (failed["reason"], failed["violation_count"]) == ("conflicting_labels", 1)
    assert failed["violations"][0]["row"] == 3
    assert "secret" not in str(failed)


def test_a_repeated_file_adds_nothing_and_a_later_one_fills_an_empty_value(api):
    source = api.source()
    for rows in (f"a,{MARCH},1\nb,{MARCH},\n",) * 2 + (f"b,{MARCH},no\n",):
        api.add_file(source, (HEADER + rows).encode())
    dataset = api.build([api.label(source)])
    assert held_out(dataset)["value"].to_list() == [1, 0]
    assert counts(dataset)["n_masked"] == {}


def test_a_bad_outcome_fails_the_build_and_says_where(api):
    failed = api.build([label_of(api, f"a,{MARCH},1\nb,{MARCH},2\n")])
    assert [(each["row"], each["column"]) for each in failed["violations"]] == [(2, "outcome")]
    assert failed["details"]["upload_id"] == api.get("uploads")["items"][0]["upload_id"]


@pytest.mark.parametrize(
    ("fields", "cells", "values"),
    [
        ({"positive_value": "churned"}, ["churned", "stayed"], [1, 0]),
        ({"positive_value": 0}, ["0", "1"], [1, 0]),
        ({"positive_value": False}, ["true", "false"], [0, 1]),
        ({"task": "regression"}, ["-1.5", "20"], [-1.5, 20]),
        ({"task": "multiclass"}, ["none", "many"], ["none", "many"]),
    ],
)
def test_values_are_read_by_the_task(api, fields, cells, values):
    label = label_of(api, f"a,{MARCH},{cells[0]}\nb,{MARCH},{cells[1]}\n", **fields)
    assert held_out(api.build([label]))["value"].to_list() == values


def test_the_fingerprint_covers_content_and_not_order_format_or_time(api, shop):
    outcomes = shop.outcomes()
    parquet = BytesIO()
    typed = outcomes.with_columns(pl.col("observed_at").str.to_datetime(time_zone="UTC"))
    typed.reverse().write_parquet(parquet)
    source = api.source()
    api.add_file(source, parquet.getvalue(), format="parquet")
    flipped = shop.outcomes(outcome=[1 - shop.outcome[0], *shop.outcome[1:]])

    def fingerprint(label, test=0.5):
        split = {"method": "entity_hash", "train": 1 - test, "test": test}
        return api.build([label], split=split)["fingerprint"]

    original = fingerprint(api.label_of(csv(outcomes)))
    assert fingerprint(api.label(source)) == original
    assert fingerprint(api.label(source), test=0.25) != original
    assert fingerprint(api.label_of(csv(flipped))) != original


def test_a_target_set_fingerprint_follows_its_documented_bytes():
    targets = pl.DataFrame(
        {"entity": ["a", "é7"], "time": [datetime(1970, 1, 2, tzinfo=UTC)] * 2, "value": [-0.0, 1]}
    )
    day = 86_400_000_000
    spelled = struct.pack("<qqq4sqqdd", 2, 1, 3, "aé7".encode(), day, day, 0.0, 1.0)
    assert fingerprint_columns(targets) == hashlib.sha256(spelled).hexdigest()


def test_the_entity_hash_equals_a_plain_version_of_it():
    def mix(state):
        state = (state + 0x9E3779B97F4A7C15) % 2**64
        state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
        return state ^ state >> 31

    def position(entity, seed):
        state = mix(seed)
        for byte in entity.encode():
            state = mix(state ^ byte)
        return (state >> 11) / 2**53

    assert mix(0) == 0xE220A8397B1DCDAF  # SplitMix64's first output from the seed 0.
    entities = ["7", "007", "é", "c-1001", "x" * 300]
    for seed in (0, 7, 2**53 - 1):
        expected = [position(entity, seed) for entity in entities]
        assert unit_hash(pl.Series(entities), seed).to_list() == expected


def test_a_hash_split_keeps_an_entity_whole_and_in_place_as_the_data_grows(api):
    def build(customers, seed=7):
        label = api.label_of(csv(Shop(customers, (JANUARY, MARCH)).outcomes()))
        split = {"method": "entity_hash", "train": 0.7, "val": 0.1, "test": 0.2, "seed": seed}
        return api.build([label], split=split)

    small, large = build(500), build(5000)
    assert set(held_out(large)["entity"].value_counts()["count"]) == {2}
    assert set(held_out(small)["entity"]) == {
        entity for entity in held_out(large)["entity"] if entity <= "c-1500"
    }
    shares = {split: n / 10_000 for split, n in counts(large)["n_targets"].items()}
    assert shares == pytest.approx({"train": 0.7, "val": 0.1, "test": 0.2}, abs=0.02)
    assert set(held_out(build(500, seed=8))["entity"]) != set(held_out(small)["entity"])


def test_a_temporal_split_trains_only_on_outcomes_known_by_then(api):
    rows = f"a,{JANUARY},1\na,{FEBRUARY},0\na,{MARCH},1\n"
    split = {"method": "temporal", "test_from": MARCH}
    known_in_time = counts(api.build([label_of(api, rows, maturation_days=28)], split=split))
    assert known_in_time["n_targets"] == {"train": 2, "val": 0, "test": 1}
    a_day_late = counts(api.build([label_of(api, rows, maturation_days=29)], split=split))
    assert a_day_late["n_targets"] == {"train": 1, "val": 0, "test": 1}
    assert a_day_late["n_masked"] == {"not_known_at_test_from": 1}


def test_a_listed_split_tests_the_listed_ids_and_counts_those_it_lacks(api):
    label = label_of(api, f"007,{MARCH},1\n7,{MARCH},0\n8,{MARCH},0\n")
    upload_id = api.upload(b"id\n007\n8\n8\nunknown\n")
    split = {"method": "listed", "upload_id": upload_id, "entity_id_column": "id"}
    dataset = api.build([label], split=split)
    assert held_out(dataset)["entity"].to_list() == ["007", "8"]
    assert counts(dataset)["n_listed_without_target"] == 1
    response = api.post(f"uploads/{upload_id}:complete")
    assert refusal(response) == precondition("upload_claimed_by_dataset")


def test_a_build_has_the_files_completed_before_it_and_no_later_one(api):
    source = api.source()
    label = api.label(source)

    def complete(entity):
        upload_id = api.upload(f"{HEADER}{entity},{MARCH},1\n".encode(), source_id=source)
        return api.create(f"uploads/{upload_id}:complete")["upload_id"]

    still_syncing = complete("before")
    body = {"entity_type": "customer", "labels": [label], "split": EVERYONE}
    dataset_id = api.create("datasets", body)["dataset_id"]
    complete("after")
    dataset = api.wait(f"datasets/{dataset_id}")
    assert held_out(dataset)["entity"].to_list() == ["before"]
    assert [each["upload_id"] for each in dataset["manifest"]["uploads"]] == [still_syncing]


def test_a_build_fails_rather_than_lose_a_file_that_it_was_waiting_for(api):
    source = api.source()
    api.add_file(source, f"{HEADER}a,{MARCH},1\n".encode())
    api.create(f"uploads/{api.upload(b'not,the,header', source_id=source)}:complete")
    label = api.label(source)
    assert api.build([label])["reason"] == "source_upload_failed"
    assert api.build([label])["status"] == "ready"


def test_a_withdrawn_file_leaves_later_builds_only(api):
    source = api.source()
    api.add_file(source, f"{HEADER}a,{MARCH},1\n".encode())
    renamed = api.add_file(source, f"customer_id,when,outcome\nb,{MARCH},1\n".encode())["upload_id"]
    label = api.label(source)
    assert "withdraw its upload" in api.build([label])["message"]
    for _ in range(2):
        assert api.post(f"uploads/{renamed}:withdraw").json()["status"] == "withdrawn"
    assert held_out(api.build([label]))["entity"].to_list() == ["a"]
    response = api.post(f"uploads/{api.upload(b'bytes')}:withdraw")
    assert refusal(response) == precondition("upload_not_synced")


def test_a_positive_value_must_be_in_some_file_but_need_not_be_in_each(api):
    source = api.source()
    api.add_file(source, f"{HEADER}a,{MARCH},active\nb,{MARCH},paused\n".encode())
    label = api.label(source, positive_value="churned")
    assert api.build([label])["reason"] == "positive_value_not_found"
    api.add_file(source, f"{HEADER}c,{MARCH},churned\n".encode())
    assert held_out(api.build([label]))["value"].to_list() == [0, 0, 1]


def test_a_source_with_no_file_is_refused(api):
    body = {"entity_type": "customer", "labels": [api.label(api.source())], "split": EVERYONE}
    assert refusal(api.post("datasets", body)) == precondition("source_has_no_data")


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"split": {"method": "random"}}, "invalid_value"),
        ({"split": {"method": "entity_hash", "train": 0.8, "test": 0.1}}, "invalid_value"),
        ({"split": {"method": "entity_hash", "train": 1, "test": 0}}, "invalid_value"),
        ({"split": EVERYONE | {"test_from": MARCH}}, "unknown_field"),
        ({"split": {"method": "temporal"}}, "missing_field"),
        ({"window": {"time_range": {"start": MARCH, "end": JANUARY}}}, "invalid_value"),
        ({"entity_type": "device"}, "entity_type_mismatch"),
        ({"repeated_events": "never"}, "invalid_value"),
    ],
)
def test_a_bad_request_for_a_build_is_refused(api, fields, reason):
    labels = [label_of(api, f"a,{MARCH},1\n")]
    body = {"entity_type": "customer", "labels": labels, "split": EVERYONE} | fields
    assert refusal(api.post("datasets", body)) == invalid(reason)
    assert api.get("datasets")["items"] == []


@pytest.mark.parametrize(
    ("fields", "source_fields", "reason"),
    [
        ({"entity_type": "device"}, {}, "entity_type_mismatch"),
        ({"task": "regression", "positive_value": 1}, {}, "invalid_value"),
        ({"maturation_days": -1}, {}, "invalid_value"),
        ({}, {"entity_id_column": "referrer"}, "entity_id_column_mismatch"),
        ({}, {"kind": "survey"}, "invalid_value"),
        ({}, {"value_column": "Observed_At"}, "column_mapped_twice"),
        ({}, {"feature_columns": ["outcome"]}, "column_mapped_twice"),
        ({}, {"slice_columns": ["Outcome"]}, "column_mapped_twice"),
    ],
)
def test_a_bad_label_is_refused(api, fields, source_fields, reason):
    body = label_body(api.source()) | fields
    body["source"] |= source_fields
    assert refusal(api.post("labels", body)) == invalid(reason)
