"""A case may be a person, and so may a group of cases."""

import polars as pl
import pytest

from tessera_core.jobs import queue, runner
from tessera_core.jobs.failures import JobFailure
from tessera_core.jobs.models import Job
from tests.client import precondition, refusal
from tests.erasure.world import PLANTED, delete, files_holding
from tests.shop import csv
from tests.suites.support import BETTER, compared, register, request, suite


def planted(wrong=0, **columns):
    return suite(50, wrong, **columns).with_columns(pl.col("case_id").replace("c000", PLANTED))


def test_a_case_goes_from_every_run_and_a_comparison_keeps_its_result(api, folder):
    new = register(
        api, planted(prompt=[f"Ask {PLANTED}"] * 50).write_ndjson().encode(), format="jsonl"
    )
    old = register(api, planted(9), entity_type="customer")
    register(api, planted()[[0, 0]])
    before = compared(api, request(new, old, BETTER))
    path = f"comparisons/{before['comparison_id']}"
    assert PLANTED in api.download(f"{path}/changes")["case_id"]

    deletion = delete(api)
    assert [(each["outcome"], each["rows_removed"]) for each in deletion["records"]] == [
        ("rewritten", 1)
    ] * 2
    assert files_holding(folder, PLANTED) == []
    assert api.get(path) == before | {"changed_by_erasure": True}
    assert api.download(f"{path}/changes").height == 8
    after = compared(api, request(new, old, BETTER))
    assert (after["paired"], after["metrics"]["ok"]["missing"]) == (49, 0)
    assert after["comparison_id"] != before["comparison_id"]
    assert [each["reason"] for each in after["warnings"]] == ["cases_erased"] * 2


def test_a_group_goes_whole_and_another_entity_type_is_left_alone(api):
    groups = [PLANTED] * 3 + ["other"] * 47
    runs = [
        register(api, suite(50, group_id=groups), entity_type=kind) for kind in ("customer", "task")
    ]
    delete(api)
    assert [api.get(f"case-runs/{run['run_id']}")["case_count"] for run in runs] == [47, 50]


def test_a_later_run_does_not_bring_the_case_back(api):
    delete(api)
    runs = [register(api, planted()), register(api, planted(), entity_type="task")]
    assert [(run["case_count"], run["erased_count"]) for run in runs] == [(49, 1), (50, 0)]


@pytest.mark.parametrize(("rows", "status"), [([0, 1], "ready"), ([0, 0], "failed")])
def test_a_deletion_does_not_end_while_an_unread_upload_holds_the_id(api, folder, rows, status):
    run = api.create("case-runs", {"upload_id": api.upload(csv(planted()[rows]))})
    api.create("entities/customer:batchDelete", {"entity_ids": [PLANTED]})
    runner.run(Job.objects.latest("pk").pk)
    assert api.get("deletions")["items"][0]["status"] == "completed"
    assert files_holding(folder, PLANTED) == []
    api.run_jobs()
    assert api.get(f"case-runs/{run['run_id']}")["status"] == status


def test_a_comparison_never_reads_a_run_that_changes_under_it(api):
    body = request(register(api, planted()), register(api, planted(9)), BETTER)
    started = api.create("comparisons", body)
    api.create("entities/customer:batchDelete", {"entity_ids": [PLANTED]})
    assert refusal(api.post("comparisons", body)) == precondition("run_rewritten_by_erasure")
    ended = api.wait(f"comparisons/{started['comparison_id']}")
    assert (ended["status"], ended["reason"]) == ("failed", "run_rewritten_by_erasure")


def test_a_run_that_loses_every_case_decides_nothing(api):
    run = register(api, suite(3, group_id=[PLANTED] * 3, latency_ms=[1, 2, 3]))
    delete(api)
    [decision] = compared(api, request(run, run, BETTER))["decisions"]
    assert decision["reason"] == "no_observations"


def test_the_upload_of_a_run_whose_worker_died_is_purged(api, folder):
    api.create("case-runs", {"upload_id": api.upload(csv(planted()))})
    queue.fail(Job.objects.latest("pk"), JobFailure("worker_lost", "It died."))
    assert [each["outcome"] for each in delete(api)["records"]] == ["purged"]
    assert files_holding(folder, PLANTED) == []
