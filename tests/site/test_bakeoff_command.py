import json
import os
import pty
import shlex
import socket

import polars as pl
import pytest

from protocols.models import Protocol
from tests.reference_data import reference_file
from tests.shop import MARCH

FILES = "bakeoff --labels labels.csv --model new.csv --against old.csv"
UNCHANGED = "bakeoff --labels labels.csv --model same=old.csv --against old.csv"
WORSE = "bakeoff --labels labels.csv --model old.csv --against new.csv"


@pytest.fixture
def folder(tmp_path, monkeypatch, shop):
    monkeypatch.chdir(tmp_path)
    shop.outcomes().write_csv("labels.csv")
    shop.scores(3).write_csv("new.csv")
    shop.scores(0.5).write_csv("old.csv")
    return tmp_path


@pytest.mark.slow
def test_cdnow_gives_the_same_numbers_locally_and_on_a_server(installation, served):
    def command(*against):
        path = {
            name: str(reference_file(f"cdnow/{name}.csv")) for name in ("labels", "gbdt", *against)
        }
        flags = ["--labels", path["labels"], "--label", "repurchased_90d", "--model", path["gbdt"]]
        return [
            "bakeoff",
            *flags,
            *(word for name in against for word in ("--against", path[name])),
        ]

    server = {"TESSERA_URL": str(served.http.base_url), "TESSERA_API_KEY": served.key}
    runs = [
        installation.run(*command("bgnbd", "recency"), "--json", **where) for where in ({}, server)
    ]
    assert [run.returncode for run in runs] == [3, 3]
    local, remote = (json.loads(run.stdout) for run in runs)
    assert remote == served.get(f"evaluations/{remote['report_id']}")
    assert set(local) == set(remote)

    def numbers(evaluation):
        compared = evaluation["report"]["beats_baseline_at_margin"]
        return [(each["metric"], each["delta"], each["delta_ci95"]) for each in compared]

    assert numbers(local) == numbers(remote)
    paired = json.loads(reference_file("cdnow/expected.json").read_text())["paired"]
    assert [each["delta"] for each in local["report"]["verdict"]["criteria"]] == pytest.approx(
        [paired[f"gbdt-{name}"]["auc"]["delta"] for name in ("bgnbd", "recency")], abs=1e-9
    )
    alone = installation.run(*command("recency"))
    assert (alone.returncode, "Proven better. gbdt beats recency on auc." in alone.stdout) == (
        0,
        True,
    )
    for evaluation, where in ((local, {}), (remote, server)):
        verified = installation.run("verify", evaluation["report_id"], **where)
        assert (verified.returncode, verified.stdout.count(evaluation["fingerprint"])) == (0, 2)


def test_progress_shows_on_a_terminal_only(installation, folder):
    screen, terminal = pty.openpty()
    with installation.start(*shlex.split(FILES), stderr=terminal, TERM="xterm") as process:
        os.close(terminal)
        shown = b""
        while b"Chose" not in shown:
            shown += os.read(screen, 65_536)
        assert "Grading" not in process.stdout.read()
    os.close(screen)
    assert (process.returncode, b"Grading" in shown) == (0, True)
    assert "Grading" not in installation.run(*shlex.split(FILES)).stderr
    assert len(list(installation.folder.glob("files/*/upload/*/*"))) == 3


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        (FILES, 0, "new beats old on auc"),
        (f"{FILES} --metric auc --margin auc=0.9", 1, "does not beat old on auc by 0.9"),
        (f"{FILES} --metric precision@list --list-size 400", 3, "The list holds every entity"),
        ("bakeoff --labels labels.csv --against today=old.csv", 0, "A model must beat today"),
        (f"{UNCHANGED} --no-worse-than auc=0.01", 0, "is no worse than old on auc within 0.01"),
        (f"{UNCHANGED} --no-worse-than brier=0.01", 0, "same is no worse than old on brier within"),
        (f"{UNCHANGED} --no-worse-than brier=0.01 --metric auc", 1, "does not beat it on auc"),
        (f"{WORSE} --no-worse-than auc=0.01", 1, "is worse than new on auc by more than 0.01"),
        (f"{FILES} --check", 0, "Nothing stands in the way"),
        (f"{FILES} --check --json --test-from 2030-01-01", 2, '"no_test_targets"'),
    ],
)
def test_the_exit_code_is_the_verdict(tessera, folder, line, code, words):
    result = tessera(line)
    assert (result.exit_code, words in result.stdout) == (code, True), result.output


def test_a_comparator_that_leaks_is_bad_input_and_its_remedy_works(tessera, folder):
    old = pl.read_csv("old.csv")
    pl.concat([old, old.head(2).with_columns(scored_at=pl.lit("2026-04-01T00:00:00Z"))]).write_csv(
        "old.csv"
    )
    result = tessera(FILES)
    assert result.exit_code == 2
    assert "row 401: hash:" in result.stderr
    assert "--set old.as_of_until=" in result.stderr
    assert tessera(f"{FILES} --set old.as_of_until=last_target").exit_code == 0


def test_a_vendor_export_is_told_all_its_needs_at_once(tessera, folder):
    pl.read_csv("old.csv").select(
        Email="customer_id",
        Risk=pl.when(pl.col("score") > 0.5).then(pl.lit("Low")).otherwise(pl.lit("High")),
        Country=pl.lit("NZ"),
        **{"Profile Created On": pl.lit("2019-01-01 10:00:00")},
    ).write_csv("old.csv")
    result = tessera(FILES)
    assert (result.exit_code, result.stdout) == (2, "")
    assert "old.as_of_value=" in result.stderr
    assert "old.score_map=" in result.stderr
    ranks = """'old.score_map={"High": 0, "Low": 1}'"""
    assert tessera(f"{FILES} --set old.as_of_value=2026-02-28 --set {ranks}").exit_code == 0


def test_a_protocol_file_names_labels_and_arms_by_name(tessera, folder):
    (folder / "test.yaml").write_text(
        "labels: [outcome]\ncomparators: [old]\nmetrics: [auc, brier]\nmargins: {auc: 0.01}\n"
    )
    assert "on auc by 0.01 and brier" in tessera(f"{FILES} --protocol test.yaml").stdout
    for extra, words in (
        ("--against more=new.csv", "declares the comparators old"),
        ("--metric auc", "restate"),
    ):
        result = tessera(f"{FILES} --protocol test.yaml {extra}")
        assert (result.exit_code, words in result.stderr) == (2, True)


def test_slices_and_a_value_model_reach_the_protocol(tessera, folder, shop):
    shop.outcomes(region=["EU", "US"] * 200).write_csv("labels.csv")
    result = tessera(f"{FILES} --slice region --value-per-positive 40 --cost-per-contact 0")
    assert result.exit_code == 0, result.output
    assert Protocol.objects.values_list(
        "declared_terms__slices", "declared_terms__value_model"
    ).get() == (
        ["region"],
        {"value_per_positive": 40, "cost_per_contact": 0},
    )


def test_a_protocol_file_has_rules_and_slots(tessera, folder):
    (folder / "test.yaml").write_text(
        "comparators: []\ncomparator_slots: [old]\n"
        "rules: [{id: same, kind: equivalence, metric: auc, margin: 0.02, arm: old}]\n"
    )
    result = tessera(f"{UNCHANGED} --protocol test.yaml")
    assert (result.exit_code, "same is equivalent to old" in result.stdout) == (0, True)


def test_an_orders_file_alone_gives_the_bar(tessera):
    events = reference_file("cdnow/events.csv")
    result = tessera(f"bakeoff --events {events} --churn-days 90 --at 1998-01-01")
    assert (result.exit_code, "The bar to clear" in result.stdout) == (0, True)
    assert 'values "cds", "amount"' in result.stderr


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("bakeoff --model new.csv", "Give the outcomes in one way"),
        (f"{FILES} --churn-days 30 --at {MARCH}", "Give the outcomes in one way"),
        (f"{FILES} --against old.csv", "Two files are called old"),
        (f"{FILES} --against absent.csv", "Cannot read absent.csv"),
        (f"{FILES} --label churn", 'no column "churn"'),
        (f"{FILES} --margin auc", "METRIC=NUMBER"),
        (f"{FILES} --margin auc=nan", "--margin takes METRIC=NUMBER"),
        (f"{FILES} --no-worse-than auc=nan", "--no-worse-than takes METRIC=NUMBER"),
        (f"{FILES} --no-worse-than auc=inf", "--no-worse-than takes METRIC=NUMBER"),
        (f"{FILES} --value-per-positive nan --cost-per-contact 1", "positive takes a finite"),
        (f"{FILES} --no-worse-than auc=1", "One point is 0.01"),
        (f"{FILES} --no-worse-than auc=0", "above 0"),
        (f"{FILES} --no-worse-than auc=0.5 --no-worse-than auc=0.01", "gives auc twice"),
        (f"{FILES} --no-worse-than auc=0.01 --margin auc=0.01", "a rule replaces it"),
        (f"{FILES} --slice region", 'no column "region"'),
        (f"{FILES} --cost-per-contact 0", "Give both"),
        (f"{FILES} --metric accuracy", "Unknown metric"),
        (f"{FILES} --set vendor.score=x", "FILE is one of: labels, model, new, old"),
        (f"{FILES} --set old.colour=red", "KEY is one of"),
        (
            "bakeoff --labels labels.csv --model '' --against old.csv",
            "--model was given an empty value",
        ),
        (f"{FILES} --margin brier=0.1", "not a criterion"),
        (f"{FILES} --label \udce9", "cannot be written as JSON"),
        (f"{FILES} --set old.score_map=high", "takes JSON"),
        (f"{FILES} --timezone Mars", "IANA"),
        (f"{FILES} --test-from soon", "Write it as a date"),
        (f"{FILES} --protocol labels.csv", "only these fields"),
        ("verify rpt_none", "no report"),
    ],
)
def test_bad_usage_exits_2_and_says_why(tessera, folder, line, words):
    result = tessera(line)
    assert (result.exit_code, result.stdout, words in result.stderr) == (2, "", True), result.stderr


def test_a_server_that_is_not_there_is_never_replaced_by_a_local_run(tessera, folder):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        for key, code, words in (("key", 6, "Cannot reach"), ("", 2, "TESSERA_API_KEY")):
            result = tessera(FILES, env={"TESSERA_URL": url, "TESSERA_API_KEY": key})
            assert (result.exit_code, words in result.stderr) == (code, True)
