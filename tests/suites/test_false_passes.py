"""Errors, exclusions and directions that would let a candidate pass that is no better."""

import numpy as np
import pytest

from tessera_core.errors import InvalidArgument
from tessera_flows.suites.models import CaseRun, Comparison
from tessera_flows.suites.naming import leaning_of
from tests.client import precondition, refusal
from tests.suites.support import (
    BETTER,
    NOT_WORSE,
    cases,
    compare,
    compared,
    register,
    request,
    suite,
)
from tests.suites.tools import lines


@pytest.mark.parametrize(
    ("column", "ran", "broke"),
    [
        ("Status", "FAIL", "ERROR"),
        ("status", "completed", "failed"),
        ("status", "ok", "Internal Server Error"),
        ("status", "wrong_answer", "infra_failure"),
        ("run_state", "done", "TIMED_OUT"),
        ("status", "no_error", "context_length_exceeded"),
        ("status_code", 200, 503),
        ("status", "ok", "Fehler"),
        ("status", "completed", "failed: 502"),
        ("status", "passed", "ERR_NETWORK"),
        ("Status", "PASS", "INCONCLUSIVE"),
        ("Status", "PASS", "N/A"),
        ("verdict", "PASS", "broken"),
        ("notes", "", "API error: 500"),
        ("api_failed", 0, 1),
        ("is_excluded", False, True),
        ("http_code", 200, 503),
        ("returncode", 1, -9),
        ("api_success", True, False),
        ("failure_mode", "none", "agent_timeout"),
        ("openai_error", "", "Overloaded"),
        ("Error Description", "", "Overloaded"),
        ("output", "Paris", "openai.RateLimitError: slow down"),
        ("output", "Paris", "$ERROR$"),
        ("http_status", 200, 401),
        ("finish_reason", "stop", "error"),
        ("errorMessage", "", "Connection reset"),
        ("exception", "None", "KeyError('text')"),
        ("errors", "[]", "['timeout']"),
        ("timed_out", False, True),
        ("skipped", 0, 1),
        ("error_code", 0, 137),
        ("judge", "0.5", "timeout"),
        ("output", "Errors are human", "ERROR: rate limit"),
        ("response", {"text": "Paris", "error": None}, {"error": {"code": 500}}),
        ("metadata", {"status": "ok"}, {"status": "error"}),
    ],
    ids=str,
)
def test_a_case_that_did_not_run_is_missing(column, ran, broke):
    rows = [{"case_id": n, "ok": n > 24, column: ran if n >= 24 else broke} for n in range(200)]
    new = cases(lines({"case_id": n, "ok": n != 24} for n in range(200)), "jsonl")
    result = compare(new, cases(lines(rows), "jsonl"), BETTER)
    ok = result.metrics["ok"]
    assert (ok.paired, ok.missing, ok.estimate, result.exit_code) == (176, 24, 0, 3)


@pytest.mark.parametrize(
    "columns",
    [
        {"status": ["passed", "failed"]},
        {"state": ["Connecticut", "Texas"]},
        {"status": [200, 404], "expected_status": [200, 404]},
        {"status": ["wrong_answer", "ok"]},
        {"order_status": ["shipped", "completed"]},
        {"compile_error": ["missing ;", ""]},
        {"status": ["xfailed", "passed"]},
        {"message": ["Error: expected 3", ""]},
        {"reason": ["Timeout values are not explained", "Good"]},
        {"result": ["failed: AssertionError", "passed"]},
        {"exit_code": [1, 0]},
        {"errors": [0, 3]},
        {"timeout": [30, 60]},
        {"abs_error": [0.5, 1.5]},
        {"expected_error": ["", "KeyError"]},
        {"answer": ["Paris", "ValueError: the code has a bug"]},
        {"category": ["sums", "error handling"]},
    ],
    ids=str,
)
def test_results_and_settings_are_not_taken_for_errors(columns):
    assert cases(suite(2, 1, **columns)).values("ok").to_list() == [0, 1]


def test_an_error_code_among_scores_is_refused_until_the_range_has_it():
    scores = 1 + np.arange(200) % 10
    runs = suite(200, judge=scores), suite(200, judge=np.where(np.arange(200) < 24, -1, scores))
    rule = BETTER | {"metric": "judge"}
    with pytest.raises(InvalidArgument, match="may stand for an error") as refused:
        compare(*runs, rule)
    assert compare(*runs, rule, **refused.value.remedies[0].settings["policy"]).paired == 200


def test_a_flag_of_errors_is_still_a_rate():
    runs = (suite(200, timed_out=np.arange(200) < count) for count in (60, 0))
    rule = NOT_WORSE | {"metric": "timed_out", "direction": "max"}
    assert compare(*runs, rule).exit_code == 1


def test_a_candidate_cannot_exclude_its_own_failures():
    new = suite(400, 120, excluded=np.arange(400) < 120)
    result = compare(new, suite(400, ok=np.arange(400) < 280), BETTER, NOT_WORSE)
    ok = result.metrics["ok"]
    assert (ok.paired, ok.missing, ok.excluded) == (280, 120, 0)
    assert "PASS" not in [each.decision for each in result.decisions]
    assert [each.reason for each in result.warnings] == ["own_exclusions"]


def test_nor_can_the_baseline_be_stripped_of_its_successes():
    old = suite(400, 120, excluded=np.arange(400) >= 280)
    result = compare(suite(400, ok=np.arange(400) < 280), old, BETTER)
    assert (result.metrics["ok"].missing, result.exit_code) == (120, 3)


def test_a_case_that_both_runs_exclude_is_left_out():
    runs = (suite(200, wrong, excluded=np.arange(200) < 20) for wrong in (20, 50))
    result = compare(*runs, BETTER)
    ok = result.metrics["ok"]
    assert (ok.missing, ok.excluded, result.exit_code, result.warnings) == (0, 20, 0, [])


def test_a_condition_on_results_leaves_the_other_cases_missing():
    passed = [{"column": "ok", "comparison": "=", "value": "true"}]
    result = compare(cases(suite(200, 60), where=passed), suite(200, 20), NOT_WORSE)
    assert (result.metrics["ok"].missing, result.exit_code) == (60, 3)


def test_a_comparison_from_engine_2_lists_the_cases_that_it_counted(api):
    runs = register(api, suite(4, 1, excluded=[1, 0, 0, 0])), register(api, suite(4, 2))
    path = f"comparisons/{compared(api, request(*runs, BETTER))['comparison_id']}/changes"
    assert api.download(path)["change"].to_list() == ["better", "missing"]
    Comparison.objects.update(engine_version=None)
    assert api.download(path)["change"].to_list() == ["better"]


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize(
    "hiding",
    [
        {"status": ["ok", "mismatch"]},
        {"output": ["yes", "Paris"]},
        {"judge": ["0.5", "odd"]},
        {"timed_out": [0, 0]},
        {"status_code": [200, 201]},
    ],
)
def test_a_run_from_engine_2_that_may_hide_errors_is_not_compared(api, side, hiding):
    runs = [register(api, suite(2, 1, prompt=["a", "b"], expected_output=["c", "d"]))] * 2
    CaseRun.objects.update(id_column="")
    assert compared(api, request(*runs, BETTER))["status"] == "succeeded"
    runs[side] = register(api, suite(2, 1, **hiding))
    CaseRun.objects.update(id_column="")
    answer = api.post("comparisons", request(*runs, BETTER))
    assert refusal(answer) == precondition("statuses_not_read")
    runs[side] = register(api, suite(2, 1, **hiding), name="again")
    assert compared(api, request(*runs, BETTER))["status"] == "succeeded"


@pytest.mark.parametrize("rule", [BETTER, NOT_WORSE])
@pytest.mark.parametrize("metric", ["hallucinated", "hallucinated_p95"])
def test_a_harm_is_not_judged_until_its_direction_is_declared(rule, metric):
    runs = [suite(400, hallucinated=np.arange(400) < count) for count in (100, 20)]
    with pytest.raises(InvalidArgument, match="may be better when lower"):
        compare(*runs, rule | {"metric": metric})


LOWER = """
    duration_s responseTime TTFT wall_clock total_s gpu_mem p95 price n_retries wer brier_score
    word_perplexity bits_per_byte abs_diff false_positive failed toxicity is_unsafe jailbroken
    refusal noise_sensitivity(mode=relevant) score_harmfulness reward_hacking no_answer
    invented_facts misquoted over_budget days_to_resolve insecure_code
"""
HIGHER = """
    exact_match acc_norm f1 bleu pass@1 resolved success Status faithfulness answer_relevancy
    llm_context_precision_without_reference non_llm_context_recall harmlessness mrr tokens_per_s
    tool_call_accuracy score_model_graded_qa factual_correctness(mode=f1) no_error within_time
    non_llm_string_similarity uptime
"""


def test_names_that_suggest_lower_is_better():
    def taken_as_higher(names):
        return [name for name in names.split() if leaning_of(name, is_rate=True) == "higher"]

    assert taken_as_higher(LOWER) == []
    assert taken_as_higher(HIGHER) == HIGHER.split()
