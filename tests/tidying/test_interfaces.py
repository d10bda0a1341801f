"""From a bake-off to an empty store, by each way in."""

import re

import pytest

from tessera_core.projects.models import Environment
from tessera_core.purges.models import Purge
from tessera_site.client import FailedPrecondition
from tests.command import tessera
from tests.console.conftest import console
from tests.console.support import act
from tests.pages.member import Member, words
from tests.shop import csv
from tests.tidying.support import audited, going, stored

__all__ = ["console"]


@pytest.fixture
def outcome(python, shop, root):
    return python.bakeoff(labels=shop.outcomes(), model=shop.scores(3), against=shop.scores(1))


def test_python(api, python, outcome, root):
    [bakeoff] = [each["bakeoff_id"] for each in api.get("bakeoffs")["items"]]
    with pytest.raises(FailedPrecondition, match="not archived"):
        python.purge(outcome.evaluation["model_id"])
    archived = python.archive(bakeoff, with_inputs=True)
    assert python.unarchive(bakeoff, with_inputs=True) == archived
    assert python.archive(older_than_days=0) == archived
    shown = python.purge(bakeoff, with_inputs=True, validate_only=True)
    assert shown["size_bytes"] == sum(stored(root).values())
    assert (going(python.confirm_purge(shown["purge_id"])), stored(root)) == (going(shown), {})
    assert python.verify(outcome.report.report_id).outcome == "inputs_purged"


def test_the_pages(outcome, root):
    ana, report = Member("ana"), outcome.report.report_id
    page = words(ana.post(f"/records/{report}/archive", {"with_inputs": "yes"}))
    assert (ana.record_id, "Bring it back" in page) == (report, True)
    assert report not in ana.open(ana.home).text
    before = stored(root)
    page = words(ana.send(f"purges/new?id={report}"))
    assert all(each in page for each in ("What would go", "Comparator", report))
    assert stored(root) == before
    ana.post(f"{ana.address}/confirm")
    freed = sum(before.values())
    assert "What was purged" in ana.wait()
    assert f"{freed - sum(stored(root).values()):,} bytes" in page
    assert "Inputs of this report were purged" in words(ana.post(f"/records/{report}/unarchive"))
    assert report in ana.open(ana.home).text


def test_the_console(console, api, shop, root):
    comparator = api.comparator(csv(shop.scores(1)))
    [size] = stored(root).values()
    for action in ("archive", "unarchive", "archive"):
        act(console, "comparators/comparator", action, comparator)
    environment = Environment.objects.get(name="live").id
    page = act(console, "purges/purge", "preview", environment=environment).text
    assert (comparator in page, str(size) in page.replace(",", "")) == (True, True)
    act(console, "purges/purge", "confirm", Purge.objects.get().id)
    api.run_jobs()
    assert (stored(root), audited(".purged")) == ({}, [("comparator.purged", comparator)])
    assert console.get("/admin/purges/purge/do/archive/").status_code == 404


@pytest.fixture
def report(db, shop, root, monkeypatch):
    """Of a bake-off by the command, in this process."""
    monkeypatch.setattr("tessera_site.startup.set_up_django", lambda: None)
    monkeypatch.setattr("tessera.local_client.LocalClient.on_progress", None)
    monkeypatch.chdir(root)
    for name, frame in (("y", shop.outcomes()), ("new", shop.scores(3)), ("old", shop.scores(1))):
        frame.write_csv(f"{name}.csv")
    return tessera("bakeoff --labels y.csv --model new.csv --against old.csv --json").json


def test_the_command(report, root):
    report_id = report["report_id"]
    assert report_id in tessera(f"archive {report_id} --with-inputs --json").json["record_ids"]
    shown = tessera("purge --archived-days 0")
    assert f"Loses an input, and so cannot be computed again: {report_id}" in shown.out
    assert tessera(f"verify {report_id}").code == 0
    assert "Purged " in tessera(re.search("tessera (purge .*)", shown.out)[1]).out
    verified = tessera(f"verify {report_id}")
    assert (verified.code, verified.out.split()[0]) == (4, "inputs_purged:")
    assert tessera(f"unarchive {report_id}").out.endswith("Brought back 1 record.\n")
    assert "nothing to purge" in tessera("purge --archived-days 0 --environment test --yes").out
    for line in (
        "purge",
        "archive",
        "unarchive",
        "purge x --yes",
        "archive --project no --older-than 1",
    ):
        assert tessera(line).code == 2, line


def test_each_remedy_of_a_refused_purge_works(report):
    tessera(f"archive {report['model_id']}")
    line = f"purge {report['report_id']} --yes"
    for expected in ("--with-inputs", "--include-reported"):
        refused = tessera(line)
        assert (refused.code, refused.remedies) == (2, [[expected]])
        line += f" {expected}"
    assert going(tessera(f"{line} --json").json) == {report["model_id"]}
