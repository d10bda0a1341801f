"""What evaluation tools write is compared as it is."""

import json

import pytest

from tessera_core.errors import InvalidArgument
from tessera_core.tables.violations import UnusableFile
from tessera_flows.suites.models import CaseRun
from tessera_flows.suites.storing import load_cases
from tests.erasure.world import delete
from tests.suites import tools
from tests.suites.support import BETTER, cases, compare, register
from tests.suites.tools import TOOLS


def condition(column, value):
    return [{"column": column, "comparison": "=", "value": value}]


@pytest.mark.parametrize("tool", TOOLS)
def test_failures_are_results_and_errors_are_missing(tool):
    file_format, metric = TOOLS[tool]
    new, old = (
        cases(tool(40, 2, ()), file_format),
        cases(tool(40, 11, (1, 30, 31, 32)), file_format),
    )
    found = compare(new, old, BETTER | {"metric": metric}).metrics[metric]
    assert (found.kind, found.paired, found.missing, found.estimate) == ("rate", 36, 4, 9 / 36)
    assert "doubled" not in f"{old.frame.rows()}{old.columns}"


@pytest.mark.parametrize("tool", TOOLS)
def test_a_deleted_id_leaves_a_stored_run_and_a_later_one(api, tool):
    def ids(run):
        return set(load_cases(CaseRun.objects.get(id=run["run_id"])).frame["case_id"])

    options = {"format": TOOLS[tool][0], "entity_type": "question"}
    stored = register(api, tool(5, 2, ()), **options)
    gone, *rest = sorted(ids(stored))
    assert delete(api, gone, "question")["status"] == "completed"
    assert ids(stored) == ids(register(api, tool(5, 3, ()), **options)) == set(rest)
    assert len(rest) == 4


def test_another_columns_ids_are_not_kept_as_results():
    run = cases(b"question,customer_id,valid_id,ok\na,7731,1,1\nb,7732,0,1\n")
    assert [each["name"] for each in run.columns if each["kind"] != "other"] == ["valid_id", "ok"]


def test_promptfoos_tests_pair_by_their_inputs_in_any_order_and_format():
    results = list(tools.promptfoo_results(20, 5))
    moved = [row | {"testIdx": place} for place, row in enumerate(reversed(results))]
    runs = cases(tools.lines(moved), "jsonl"), cases(tools.promptfoo_csv(20, 5))
    found = compare(*runs, BETTER | {"metric": "score"}).metrics["score"]
    assert (found.paired, found.increased, found.decreased) == (20, 0, 0)


def test_promptfoos_named_scores_and_latency_are_metrics():
    run = cases(tools.promptfoo_json(3, 0), "jsonl")
    assert run.values("namedscores.tone").to_list() == [0.5] * 3
    assert sorted(run.values("latency_ms")) == [101, 102, 103]


def test_a_grader_that_broke_is_no_failed_assertion():
    [row] = tools.promptfoo_results(1, 1)
    row["gradingResult"]["componentResults"][0]["metadata"] = {"graderError": True}
    assert cases(tools.lines([row]), "jsonl").values("success") is None


def test_attempts_at_a_case_count_once_with_their_mean():
    log = json.loads(tools.inspect_log(2, 0))
    log["samples"][0]["scores"]["match"]["value"] = "P"
    run = cases(json.dumps(log).encode(), "jsonl")
    assert (run.values("score_match").to_list(), run.row_count) == ([0.75, 1], 4)


def test_checkpoints_are_not_averaged_as_attempts():
    with pytest.raises(UnusableFile, match='for every "epoch"'):
        cases(b"id,epoch,ok\n1,1,0\n2,1,0\n1,2,1\n2,2,1\n")


@pytest.mark.parametrize(
    ("tool", "column"), [(tools.harness, "doc.subject"), (tools.inspect_log, "metadata_subject")]
)
def test_a_condition_reaches_into_an_object(tool, column):
    run = cases(tool(6, 0), "jsonl", where=condition(column, "odd"))
    assert run.frame["case_id"].to_list() == ["1", "3", "5"]


def test_logs_of_two_tasks_are_not_paired_by_their_numbers():
    log = tools.harness(5, 0)
    runs = cases(log, "jsonl"), cases(log.replace(b'"d000', b'"a000'), "jsonl")
    with pytest.raises(InvalidArgument, match="5 of the cases a different `doc_hash`"):
        compare(*runs, BETTER | {"metric": "exact_match"})


def test_the_harnesss_perplexity_is_a_log_likelihood():
    run = cases(tools.lines([{"doc_id": 0, "doc_hash": "a", "perplexity": -2.5}]), "jsonl")
    assert (run.values("perplexity"), run.values("log_likelihood").to_list()) == (None, [-2.5])


@pytest.mark.parametrize(
    ("data", "file_format", "way"),
    [
        (b'{"results": {"sums": {"acc,none": 0.4}}, "configs": {}}', "jsonl", "--log_samples"),
        (b'{"version": 2, "eval": {}}', "jsonl", "with them logged"),
    ],
)
def test_a_tools_file_without_readable_cases_says_how_to_get_them(data, file_format, way):
    with pytest.raises(UnusableFile, match=way):
        cases(data, file_format)


def test_cases_may_be_listed_inside_a_document():
    document = {"model": "small", "samples": [{"id": 1, "ok": True}, {"id": 2, "ok": False}]}
    assert cases(json.dumps(document, indent=2).encode(), "jsonl").values("ok").to_list() == [1, 0]
