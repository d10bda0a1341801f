"""Each refusal's remedies, applied as they are given, in each interface."""

import html
import re
from pathlib import Path

import numpy as np
import pytest
import yaml
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

from tessera.local_suites import LocalSuites
from tessera_site.client.failures import JobFailed
from tests.command import tessera
from tests.shop import csv
from tests.suites import tools
from tests.suites.support import (
    BETTER,
    NOT_WORSE,
    compared,
    policy,
    register,
    request,
    suite,
    words,
)

FILTERS = ("strict", "flexible")
TWO_FILTERS = [tools.harness(40, wrong, (), FILTERS) for wrong in (2, 12)]
UNNAMED = [csv(suite(40, wrong).rename({"case_id": "name"})) for wrong in (2, 12)]
# By what the file needs: its two runs, their metric, and the flags that were given.
FILES = {
    "filter": (TWO_FILTERS, "exact_match", ""),
    "filter in one": ([TWO_FILTERS[0], tools.harness(40, 12)], "exact_match", ""),
    "provider": ([tools.promptfoo_csv(40, wrong, (), 0) for wrong in (2, 12)], "Score", ""),
    "id": (UNNAMED, "ok", ""),
    "mistyped id": (UNNAMED, "ok", "--id nmae"),
    "repeating id": (
        [csv(suite(40, n, case_id=np.arange(40) // 4, turn_id=np.arange(40))) for n in (2, 12)],
        "ok",
        "",
    ),
}
HARMS = [suite(400, hallucinated=np.arange(400) < count) for count in (100, 20)]
HARM = {"metric": "hallucinated"}
STARS = [suite(40, stars=np.arange(40) % top) for top in (8, 5)]
# The runs, the policy, and the exit code under each remedy.
POLICIES = {
    "direction": (HARMS, policy(BETTER | HARM), [1, 0]),
    "direction of a limit": (HARMS, policy(NOT_WORSE | HARM), [1, 0]),
    "direction of both": (HARMS, policy(NOT_WORSE | HARM, BETTER | HARM), [1, 0]),
    "limit on a cost": (
        [suite(40, latency_ms=[ms] * 40) for ms in (9, 5)],
        policy(NOT_WORSE | {"metric": "latency_p50"}),
        [1],
    ),
    "metric": (HARMS, policy(NOT_WORSE | {"metric": "okk"}), [0]),
    "margin": (HARMS, policy(NOT_WORSE | {"margin": 5}), [0]),
    "scale": ([suite(40, ok=[100] * 40), suite(40, 4)], policy(BETTER), [0]),
    "percentages": (
        [suite(40, f1=[80] * 40), suite(40, f1=["85%"] * 40)],
        policy(BETTER | {"metric": "f1"}),
        [0],
    ),
    "range": (
        STARS,
        policy(NOT_WORSE | {"margin": 0.2}, metrics={"stars": {"range": [1, 5]}}),
        [0],
    ),
}


@pytest.fixture
def compare(db, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    monkeypatch.setattr("tessera_site.startup.set_up_django", lambda: None)

    def compare(runs, rules, flags=""):
        for name, run in zip(("new", "old"), runs, strict=True):
            Path(name).write_bytes(run if isinstance(run, bytes) else csv(run))
        Path("p.yaml").write_text(rules if isinstance(rules, str) else yaml.safe_dump(rules))
        return tessera(f"compare new old --policy p.yaml --json {flags}")

    return compare


def changed(rules, change):
    edits = {each["id"]: each for each in change.get("rules", ())}
    return rules | {
        "metrics": rules.get("metrics", {}) | change.get("metrics", {}),
        "rules": [rule | edits.get(rule["id"], {}) for rule in rules["rules"]],
    }


def as_printed(lines):
    places = re.findall(r"put `(.*?)` (?:under `metrics:`|in the rule `(.*?)`)", lines)
    entries = {rule: yaml.safe_load(f"{{{entry}}}") for entry, rule in places}
    return {"metrics": entries.pop("", {}), "rules": [{"id": n, **e} for n, e in entries.items()]}


@pytest.mark.parametrize("need", FILES)
def test_the_flags_get_past_a_files_refusal(compare, need):
    runs, metric, flags = FILES[need]
    rules = policy(BETTER | {"metric": metric})
    refused = compare(runs, rules, flags)
    [choices] = refused.remedies
    found = [compare(runs, rules, each).json["metrics"][metric] for each in choices]
    assert (refused.code, found[0]["estimate"]) == (2, 0.25)
    assert {each["paired"] for each in found} == {40}


def test_two_providers_in_one_file_are_compared_with_each_other(compare):
    results = (tools.promptfoo_results(40, *run) for run in ((12, (), "a", 0), (2, (), "b", 1)))
    rules = policy(BETTER | {"metric": "success"})
    compare([tools.promptfoo_document(*results)] * 2, rules)
    line = "compare new new --policy p.yaml --json"
    [[flags]] = tessera(line).remedies
    assert flags == "--candidate-where provider=b --baseline-where provider=a"
    assert tessera(f"{line} {flags}").json["metrics"]["success"]["estimate"] == 0.25


def test_a_stored_remedy_holds_no_value_that_may_be_an_id(api, compare):
    run = b"case_id,rater,ok\n1,ana,1\n2,ana,1\n1,bo,0\n2,bo,1\n"
    [remedy] = register(api, run)["remedies"]
    assert (remedy["is_example"], remedy["settings"]["where"][0]["value"]) == (True, "VALUE")
    assert compare([run, run], policy(BETTER)).remedies == [
        ["--where rater=ana", "--where rater=bo"]
    ]


@pytest.mark.parametrize("need", POLICIES)
def test_the_printed_lines_get_past_a_policys_refusal(compare, need):
    runs, rules, codes = POLICIES[need]
    refused = compare(runs, rules)
    [choices] = refused.remedies
    assert refused.code == 2
    assert [compare(runs, changed(rules, as_printed(each))).code for each in choices] == codes


def test_every_direction_is_asked_for_at_once(compare):
    run = suite(5, toxic=[0] * 5, duration=[2] * 5)
    rules = policy(*(BETTER | {"id": name, "metric": name} for name in ("toxic", "duration")))
    assert len(compare([run, run], rules).remedies) == 2


def test_nothing_typed_is_dropped(compare):
    rules = policy(BETTER | {"metric": "exact_match"})
    both = compare(TWO_FILTERS, rules, "--where filter=strict --where doc.subject=odd")
    assert both.json["paired"] == 20
    for flag in ("--policy p.yaml", "--id doc_id --id doc_hash", "--junit a --junit b"):
        refused = compare(TWO_FILTERS, rules, f"--where filter=strict {flag}")
        assert (refused.code, flag.split()[0] in refused.err) == (2, True)
    twice = compare(TWO_FILTERS, yaml.safe_dump(rules) + "rules: []\n")
    assert (twice.code, "rules" in twice.err) == (2, True)
    stored = f"{both.json['candidate_run_id']} {both.json['baseline_run_id']}"
    compare(TWO_FILTERS, rules)
    assert "Give its file" in tessera(f"compare {stored} --policy p.yaml --where a=b").err


@pytest.mark.parametrize("need", ["filter", "provider", "id", "repeating id"])
def test_the_settings_are_fields_of_the_api_and_arguments_in_python(api, compare, need):
    runs, metric, _ = FILES[need]
    rules, file_format = policy(BETTER | {"metric": metric}), "jsonl" if need == "filter" else "csv"
    for remedy in register(api, runs[0], format=file_format)["remedies"]:
        assert register(api, runs[0], format=file_format, **remedy["settings"])["case_count"] == 40

    compare(runs, rules)
    with LocalSuites() as client:
        with pytest.raises(JobFailed) as caught:
            client.compare("new", "old", policy=rules)
        [(name, value)] = caught.value.record["remedies"][0]["settings"].items()
        result = client.compare("new", "old", policy=rules, **{name.removesuffix("_column"): value})
    assert result.metrics[metric].estimate == 0.25


@pytest.mark.parametrize("need", ["direction of both", "scale"])
def test_the_api_gives_the_change_to_a_policy(api, need):
    runs, rules, codes = POLICIES[need]
    body = request(*(register(api, run) for run in runs)) | {"policy": rules}
    error = api.post("comparisons", body).json().get("error")
    remedies = (error["details"][0] if error else compared(api, body))["remedies"]
    policies = [changed(rules, each["settings"]["policy"]) for each in remedies]
    assert [compared(api, body | {"policy": each})["exit_code"] for each in policies] == codes


@pytest.fixture
def add(api, client, member, scope):
    def add(data, name="run.csv", form=None):
        form = form or reverse("case-runs-new", args=[scope])
        given = {each.name: each.value() or "" for each in client.get(form).context["form"]}
        page = client.post(form, given | {"file": SimpleUploadedFile(name, data)}).url
        api.run_jobs()
        return page

    return add


@pytest.fixture
def ask(api, client, scope):
    def ask(pages, **fields):
        new, old = (page.rpartition("/")[2] for page in pages)
        runs = {"candidate_run_id": new, "baseline_run_id": old}
        answer = client.post(reverse("comparisons-new", args=[scope]), runs | fields)
        api.run_jobs()
        return words(client.get(answer.url) if answer.status_code == 302 else answer)

    return ask


def row(number, **cells):
    return {f"rules.{number}.{name}": value for name, value in cells.items()}


@pytest.mark.parametrize(
    ("need", "name", "way"),
    [
        ("filter", "run.jsonl", 'Keep the rows where "filter" is "strict"'),
        ("id", "run.csv", 'Pair the cases by "name"'),
    ],
)
def test_a_link_on_a_refused_runs_page_gets_past(client, add, ask, need, name, way):
    runs, metric, _ = FILES[need]
    page = html.unescape(client.get(add(runs[0], name)).text)
    form = re.search(f'href="([^"]+)">{way}', page)[1]
    pages = [add(run, name, form) for run in runs]
    assert "+25.0 points" in ask(
        pages, **row(0, metric=metric, better="higher", kind="superiority")
    )


def test_the_form_asks_which_way_is_better_for_every_rule(add, ask):
    pages = [add(csv(run)) for run in HARMS]
    first = row(0, metric="ok", better="higher", kind="non_inferiority", margin="0.05")
    for claim in ({"kind": "superiority"}, {"kind": "non_inferiority", "margin": "0.05"}):
        second = first | row(1, **HARM, **claim)
        assert "Say which way is better" in ask(pages, **second)
        assert "Failed: rule-2" in ask(pages, **second, **row(1, better="lower"))
    assert "Use the metric ok" in ask(pages, **first | row(0, metric="okk")).replace("`", "")
    pasted = ask(pages, policy=yaml.safe_dump(policy(BETTER | HARM))).replace("`", "")
    assert "put hallucinated: {better: lower} under metrics:" in pasted


def test_a_failed_comparisons_page_says_what_to_put_in_the_policy(add, ask):
    pages = [add(csv(run)) for run in POLICIES["scale"][0]]
    refused = ask(pages, **row(0, metric="ok", better="higher", kind="superiority"))
    assert "put ok: {range: [0, 100]} under metrics:" in refused
    declared = policy(BETTER, metrics={"ok": {"range": [0, 100]}})
    assert "paired cases" in ask(pages, policy=yaml.safe_dump(declared))
