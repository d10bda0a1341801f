import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tessera_core.uploads.models import Upload
from tests.manual import example, unpack_demo_files
from tests.shop import FEBRUARY, JANUARY, MARCH, Shop

FILES = "--labels labels.csv --model new.csv --against old.csv"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shop = Shop(times=(JANUARY, FEBRUARY, MARCH))
    shop.outcomes().write_csv("labels.csv")
    shop.scores(3).write_csv("new.csv")
    shop.scores(0.5).write_csv("old.csv")
    shop.outcomes().filter(observed_at=MARCH).drop("observed_at").write_csv("timeless.csv")
    shop.scores(1).filter(scored_at=MARCH).drop("scored_at").write_csv("once.csv")
    return tmp_path


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        (FILES, 0, "new beats old on auc. The verdict is on the mean of 3 periods."),
        (f"{FILES} --margin auc=0.9 --origin 2026-02-01", 1, "There is only one period."),
        ("--labels labels.csv --against old.csv", 0, "A model must beat old"),
        (f"{FILES} --metric precision@list --list-size 400", 3, "The list holds every entity"),
        (f"{FILES} --origin 2030-01-01", 2, "The test split runs from 2026-01-01"),
        (f"{FILES} --origin soon", 2, "Write it as a date"),
        ("--labels timeless.csv --against once.csv", 2, "have no times"),
        ("rpt_none", 2, "no report rpt_none"),
        ("rpt_none --seed 0", 2, "--seed would do nothing"),
    ],
)
def test_the_exit_code_is_the_pooled_verdict(tessera, folder, flags, code, words):
    result = tessera(f"backtest {flags}")
    assert (result.exit_code, words in result.output) == (code, True), result.output


def test_a_reports_id_stands_for_its_files(tessera, folder):
    report_id = re.search(r"rpt_\w+", tessera(f"bakeoff {FILES} --seed 7").stdout)[0]
    by_id, by_files = (
        json.loads(tessera(f"backtest {given} --json").stdout)
        for given in (report_id, f"{FILES} --seed 7")
    )
    assert by_id == by_files
    assert (by_id["seed"], len(by_id["periods"])) == (7, 3)


def test_the_guide_prints_what_it_says_on_a_server(served, tmp_path):
    unpack_demo_files(tmp_path)
    script, output = example("backtests.md")
    variables = f"export PATH={Path(sys.executable).parent}:$PATH"
    variables += f" TESSERA_URL={served.http.base_url} TESSERA_API_KEY={served.key}"
    command = ["sh", "-ec", f"{variables}\n{script}"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert " ".join(output.split()) in " ".join(result.stdout.split())


@pytest.mark.parametrize("command", ["bakeoff", "backtest"])
def test_html_is_written_whatever_the_verdict_and_wherever_it_ran(tessera, served, folder, command):
    server = {"TESSERA_URL": str(served.http.base_url), "TESSERA_API_KEY": served.key}
    for number, where in enumerate([{}, server]):
        result = tessera(f"{command} {FILES} --margin auc=0.9 --html {number}.html", env=where)
        page = (folder / f"{number}.html").read_text("utf-8")
        assert (result.exit_code, "new does not beat old on auc by 0.9" in page) == (1, True)
        assert result.stdout.split()[-1] in page
        assert not re.search("<script|<link|src=", page)


@pytest.mark.parametrize(
    "flags", ["--html absent/a.html", "--html .", "--html ''", "--html a --check"]
)
def test_html_that_cannot_be_written_is_refused_before_any_work(tessera, folder, flags):
    result = tessera(f"bakeoff {FILES} {flags}")
    assert (result.exit_code, "--html" in result.stderr, Upload.objects.count()) == (2, True, 0)


def test_details_adds_the_tables_to_a_bakeoff(tessera, folder):
    short, long = (tessera(f"bakeoff {FILES} {flag}").stdout for flag in ("", "--details"))
    assert ("Would pass at" in short, "Would pass at" in long) == (False, True)
    assert tessera(f"bakeoff {FILES} --details --check").exit_code == 2


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("backtest ''", "has no report ."),
        ("backtest 'a/b:c?d'", "has no report a/b:c?d."),
        ("archive ''", "may not be blank"),
    ],
)
def test_an_odd_id_is_bad_input(tessera, line, words):
    result = tessera(line)
    assert (result.exit_code, words in result.stderr) == (2, True)
