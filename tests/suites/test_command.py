"""`tessera compare` and `tessera plan`, line for line."""

# ruff: noqa: E501

import html
import json
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from markdown_it import MarkdownIt

from metrics_core.paired import CONDITIONAL_EXACT
from tests.manual import example
from tests.suites.support import BETTER, NOT_WORSE, policy, suite

FOUR_RULES = """
version: 1
rules:
  - id: not-worse
    kind: non_inferiority
    metric: exact_label
    margin: 0.05
  - id: same-quality
    kind: equivalence
    metric: exact_label
    margin: 0.05
  - id: better
    kind: superiority
    metric: exact_label
  - id: not-slower
    kind: non_inferiority
    metric: latency_p50
    direction: max
    margin: 5
"""


@pytest.fixture
def compare(tessera, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")

    def compare(candidate, baseline, rules, flags=""):
        candidate.write_ndjson("new.jsonl")
        baseline.write_csv("old.csv")
        Path("p.yaml").write_text(rules if isinstance(rules, str) else yaml.safe_dump(rules))
        return tessera(f"compare new.jsonl old.csv --policy p.yaml {flags}")

    return compare


def questions(wrong, latency):
    return suite(200, wrong, latency_ms=latency).rename({"ok": "exact_label"})


def test_a_candidate_that_behaves_as_the_baseline_does(compare):
    latency = [0.5] * 85 + [1.8875] + [1.933] * 28 + [1.9985] + [3.0] * 85
    result = compare(questions(20, latency), questions(20, [2.0] * 200), FOUR_RULES)
    heading, *lines = result.stdout.splitlines()
    assert re.fullmatch(
        r"Comparison sha256:\w{64} of run_\w{26} against run_\w{26} · 200 paired cases", heading
    )
    assert lines == [
        "exact_label: +0.0 points [-2.7, +2.7] · 200 paired · 0 missing · 0 excluded",
        "latency_p50: -0.067 ms [-0.113, -0.001] ms · p50 of per-case differences · 200 paired · 0 missing",
        "Decisions",
        "  not-worse  exact_label  non-inferiority, margin 5.0 points  PASS  lower_bound_above_margin",
        "  same-quality  exact_label  equivalence, margin ±5.0 points  PASS  interval_within_margins",
        "  better  exact_label  superiority  INSUFFICIENT_EVIDENCE  interval_overlaps_zero",
        "  not-slower  latency_p50  maximum increase 5 ms  PASS  lower_bound_above_margin",
        "Gate: BLOCK (exit 3)",
    ]
    assert result.exit_code == 3
    assert "`better` asks that exact_label be better, and `same-quality`" in result.stderr


def test_a_candidate_that_mends_the_twenty_errors(compare, tessera):
    latency = [0.5] * 85 + [1.9115] + [1.962] * 28 + [2.0085] + [3.0] * 85
    runs = questions(0, latency), questions(20, [2.0] * 200)
    result = compare(*runs, FOUR_RULES)
    assert result.stdout.splitlines()[1:] == [
        "exact_label: +10.0 points [+4.6, +17.9] · 200 paired · 0 missing · 0 excluded",
        "latency_p50: -0.038 ms [-0.089, +0.009] ms · p50 of per-case differences · 200 paired · 0 missing",
        "Decisions",
        "  not-worse  exact_label  non-inferiority, margin 5.0 points  PASS  lower_bound_above_margin",
        "  same-quality  exact_label  equivalence, margin ±5.0 points  INSUFFICIENT_EVIDENCE  interval_overlaps_margins",
        "  better  exact_label  superiority  PASS  difference_above_zero",
        "  not-slower  latency_p50  maximum increase 5 ms  PASS  lower_bound_above_margin",
        "Gate: BLOCK (exit 3)",
    ]
    planned = tessera(f"plan {result.stdout.split()[1]}").stdout
    assert "same-quality: no sample size would make this PASS" in planned
    exact = compare(
        *runs, policy(NOT_WORSE | {"metric": "exact_label"}, difference_method=CONDITIONAL_EXACT)
    )
    assert "exact_label: +10.0 points [+3.5, +15.8] · 200 paired · 0 missing" in exact.stdout
    assert (exact.exit_code, exact.stdout.splitlines()[-1]) == (0, "Gate: ALLOW (exit 0)")
    assert compare(*runs[::-1], FOUR_RULES).exit_code == 1


def test_advice_and_the_time_that_it_takes(compare, tessera):
    result = compare(
        suite(34, latency_ms=[900] * 34), suite(34, 4, latency_ms=[1100] * 34), policy(NOT_WORSE)
    )
    advice = "about 5 more paired cases would decide it, if the difference holds (39 in total at 12% discordance)"
    assert "ok: +11.8 points [-7.2, +34.3] · 34 paired · 0 missing · 0 excluded" in result.stdout
    assert result.stdout.splitlines()[-3:] == [
        "  not-worse  ok  non-inferiority, margin 5.0 points  INSUFFICIENT_EVIDENCE  interval_overlaps_margin",
        f"    {advice}",
        "Gate: BLOCK (exit 3)",
    ]
    planned = tessera(f"plan {result.stdout.split()[1]}")
    assert (planned.exit_code, planned.stdout.splitlines()[1]) == (
        0,
        f"  not-worse: {advice}; about 10 s to run them on both sides, one at a time",
    )


def test_no_size_is_given_with_missing_pairs(compare, tessera):
    error = [None] * 34 + ["timeout"] * 4
    result = compare(suite(38, error=error), suite(38, 4, error=error), policy(NOT_WORSE))
    assert "ok: +11.8 points [-24.8, +44.7] · 34 paired · 4 missing · 0 excluded" in result.stdout
    assert result.stdout.splitlines()[-2].endswith("interval_overlaps_margin")
    printed = result.stdout.split()[1]
    assert tessera(f"plan {printed}").stdout.splitlines() == [
        f"Comparison {printed}: no sample size can be computed for a rule that did not decide.",
        "  not-worse: 4 missing pairs are bounded at their worst, and the advice does not size "
        "under missingness; resolve them and compare again",
    ]


def test_no_size_passes_a_difference_outside_the_margin(compare):
    result = compare(suite(100, 5), suite(100), policy(NOT_WORSE | {"id": "overall"}))
    assert result.stdout.splitlines()[-3:-1] == [
        "  overall  ok  non-inferiority, margin 5.0 points  INSUFFICIENT_EVIDENCE  interval_overlaps_margin",
        "    no sample size would make this PASS: the difference itself (-5.0 points) is outside "
        "the margin, so more cases would move it toward FAIL",
    ]


def test_a_worse_candidate_is_told_that_no_size_makes_it_better(compare):
    result = compare(suite(100, 2), suite(100), policy(BETTER))
    assert result.stdout.splitlines()[-2].endswith("itself (-2.0 points) is not above zero")


def test_json_markdown_and_junit_keep_a_rules_id_as_text(compare, tessera):
    odd = '<b>|"a" & *b* @team www.example.com `'
    rules = policy(BETTER | {"id": odd}, NOT_WORSE | {"margin": 0.2})
    result = compare(suite(34), suite(34, 4), rules, "--json --junit out/j.xml --markdown s.md")
    found = json.loads(result.stdout)
    assert found["exit_code"] == result.exit_code == 3
    assert found["metrics"]["ok"]["lower"] == pytest.approx(-0.071207, abs=1e-6)
    assert "64 in total" in found["decisions"][0]["advice"]
    tests = ElementTree.parse("out/j.xml").findall(".//testcase")
    assert [(each.get("name"), len(each.findall("failure"))) for each in tests] == [
        (odd, 1),
        ("not-worse", 0),
    ]
    page = MarkdownIt("gfm-like", {"linkify": False}).render(Path("s.md").read_text())
    shown = f"<code>{html.escape(odd)}</code>"
    assert f"<td>{shown}</td>\n<td><code>ok</code></td>" in page
    assert f"<li>{shown}: about 30 more" in page

    by_id = tessera(
        f"compare {found['candidate_run_id']} {found['baseline_run_id']} --policy p.yaml --json"
    )
    assert by_id.stdout == tessera(f"plan {found['comparison_id']} --json").stdout == result.stdout


def test_bad_input_exits_with_2_and_says_where(compare, tessera):
    def error(result):
        assert (result.exit_code, result.stdout) == (2, "")
        return result.stderr

    assert "Rule `better`" in error(compare(suite(3), suite(3), policy(BETTER | {"margin": 1})))
    repeated = error(compare(suite(3), suite(3)[[0, 1, 0, 1]], policy(BETTER)))
    assert "old.csv: The file has 2 faults, the first in row 3" in repeated
    assert "row 4: case_id, duplicate_case_id. Row 2 has this case id too" in repeated
    assert "Cannot read absent.csv" in error(tessera("compare absent.csv old.csv --policy p.yaml"))
    assert "no run" in error(tessera(f"compare run_{'0' * 26} new.jsonl --policy p.yaml"))
    assert "no comparison" in error(tessera(f"plan sha256:{'0' * 64}"))
    assert "JSON Lines is read only" in error(
        tessera("bakeoff --labels old.csv --label ok --against new.jsonl")
    )


def test_the_guide_prints_what_it_says_locally_and_on_a_server(installation, tmp_path):
    script, output = example("comparisons.md")

    def run(**variables):
        command = ["sh", "-c", f"PATH={Path(sys.executable).parent}:$PATH\n{script}"]
        environment = installation.environment | variables
        result = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        return re.sub(r"run_\w+", "run_…", result.stdout + result.stderr)

    with installation.api() as (_, api):
        assert run(TESSERA_URL=str(api.http.base_url), TESSERA_API_KEY=api.key) == output
        assert len(api.get("comparisons")["items"]) == 1
    assert run() == output
