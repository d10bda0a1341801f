"""The manual's shorter examples, on small files that have the names which they use."""

import re
import shlex

import click
import polars as pl
import pytest

from tessera.cli import main
from tessera_flows.suites.policy import read_policy
from tests.manual import PAGES, blocks
from tests.one_table.support import table
from tests.orders import orders
from tests.shop import Shop


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shop = Shop(customers=4000)
    shop.outcomes().rename({"outcome": "churned"}).write_csv("outcomes.csv")
    shop.outcomes().write_csv("labels.csv")
    for names, skill in [(("new", "retrained"), 3), (("today", "live", "old"), 1)]:
        for name in names:
            shop.scores(skill).write_csv(f"{name}.csv")
    events = orders(0, customers=900, rows=6000, days=280).drop("kind")
    events = events.with_columns(pl.col("amount").abs())
    events.with_columns(pl.col("occurred_at").dt.offset_by("-60d")).write_csv("orders.csv")
    table().write_csv("scores.csv")
    return shop


@pytest.mark.parametrize("page", ["README.md", "bakeoff.md", "worth.md", "table.md"])
def test_each_bakeoff_passes(tessera, files, page):
    if page == "worth.md":
        files.outcomes(region=["north", "south"] * 2000).write_csv("labels.csv")
    lines = "".join(blocks(page, "sh|console")).replace("\\\n", "").splitlines()
    # The one with the demo's files is checked against its printed output elsewhere.
    commands = [each for each in lines if each.startswith("tessera bakeoff") and "gbdt" not in each]
    assert commands
    for command in commands:
        result = tessera(shlex.split(re.sub(r"\[.*\]", "", command))[1:])
        assert result.exit_code == 0, f"{command}\n{result.output}"


@pytest.mark.parametrize("page", ["statistics.md", "worth.md"])
def test_the_statistics_in_python_run(page):
    names = {}
    exec(blocks(page, "python")[0], names)
    assert names["result"].difference("new", "old", "auc").value > 0


def test_the_example_policy_is_valid():
    [policy] = blocks("comparisons.md", "yaml")
    assert len(read_policy(policy.encode()).rules) == policy.count("kind:")


def test_every_command_and_option_that_the_manual_names_exists():
    named = [
        mention.split()
        for page in PAGES.values()
        for mention in re.findall(
            r"(?:^|`|\$\()tessera ([a-z][^`|&)\n#]*)", page.read_text().replace("\\\n", ""), re.M
        )
    ]
    assert len(named) > 50
    for words in named:
        command = main
        while isinstance(command, click.Group) and words:
            command = command.commands[words.pop(0)]
        known = {"--help", *(flag for each in command.params for flag in each.opts)}
        assert set(re.findall(r"--[a-z-]+", " ".join(words))) <= known, words
