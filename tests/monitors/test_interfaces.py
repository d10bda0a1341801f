"""From a verdict to an alarm, by the manual's commands and by the pages."""

import re

import polars as pl
import pytest

from tessera_core.pages import charts
from tests.command import tessera
from tests.manual import blocks
from tests.monitors.support import month
from tests.pages.member import Member, file, words


@pytest.fixture
def report_id(db, business, clock, tmp_path, monkeypatch):
    """In the data folder's own project, beside files that have the manual's names."""
    monkeypatch.setattr("tessera_site.startup.set_up_django", lambda: None)
    monkeypatch.chdir(tmp_path)
    for number, name in enumerate(["january", "february"]):
        for part, rows in zip(
            ["new", "rules", "outcomes"], business.month(number).values(), strict=True
        ):
            rows.write_csv(f"{part}-{name}.csv")
    business.ids.head(50).to_frame().write_csv("opted-out.csv")
    files = "--labels outcomes-january.csv --model new=new-january.csv"
    return tessera(f"bakeoff {files} --against rules=rules-january.csv --json").json["report_id"]


def test_the_manuals_commands(report_id, business, clock):
    script = (blocks("promotion.md", "sh")[0] + blocks("monitors.md", "sh")[0]).replace("\\\n", "")
    ids, printed = {"REPORT_ID": report_id, "MONITOR_ID": ""}, []
    for line in script.replace("2026-", "2024-").splitlines():
        line = re.sub("|".join(ids), lambda found: ids[found[0]], line.partition("#")[0])
        printed.append(ran := tessera(line.removeprefix("tessera ")))
        assert ran.code == 0, line + ran.err
        ids["MONITOR_ID"] = ids["MONITOR_ID"] or "".join(re.findall(r"mon_\w+", ran.out))
    said = " ".join("".join(each.out for each in printed).split())
    for each in ("new is the champion of churned", "50 excluded", "sealed, control group"):
        assert each in said
    assert "not sealed" not in said
    assert pl.read_csv("list.csv")["control"].sum() == 39

    clock.move_to(month(3))
    for part, rows in business.month(2, model=business.scores(2, noise=5)).items():
        rows.write_csv(f"{part}.csv")
        assert tessera(f"monitor add {ids['MONITOR_ID']} --{part} {part}.csv").code == 0
    status = tessera(f"monitor status {ids['MONITOR_ID']} --json")
    assert (status.code, status.json["state"]) == (1, "degraded")
    empty = tessera(f"monitor create {report_id} --every week --json").json["monitor_id"]
    assert tessera(f"monitor status {empty}").code == 3
    assert [each["state"] for each in tessera("monitor list --json").json] == [
        "collecting",
        "degraded",
    ]


def test_a_refused_list_names_the_flag_that_accepts_it_and_writes_nothing(
    report_id, business, tmp_path
):
    business.scores(1).with_columns(score=1 - pl.col("score")).write_csv("turned.csv")
    line = f"deliver {report_id} --scores turned.csv --as-of 2024-02-01 --out list.csv"
    assert "Promote it first" in tessera(line).err
    [promotion] = tessera(f"promote {report_id} --json").json["promotions"]
    refused = tessera(line)
    assert (refused.code, refused.remedies) == (2, [["--accept reversed"]])
    assert not (tmp_path / "list.csv").exists()
    delivery = tessera(f"{line} --accept reversed --json").json
    assert tessera(f"withdraw {delivery['delivery_id']} --json").json["withdrawn_at"]
    assert "rolled back" in tessera(f"champions rollback {promotion['promotion_id']}").out
    assert tessera("champions list").out == "No label has a champion.\n"


def test_the_pages(python, business, clock):
    clock.move_to(month(3))
    report_id, ana = business.verdict(python), Member("ana")
    model = f"/models/{python.evaluation(report_id)['model_id']}"
    ana.send(f"{model}/promote?report_id={report_id}")
    ana.send(f"/reports/{report_id}/monitor")
    assert "No period has been graded yet" in ana.wait()
    monitor = ana.address

    points = business.scores(1).with_columns(score=pl.col("score") * 100)
    ana.send(f"{model}/deliver", as_of="2024-02-01T00:00", fresh=file(points), control="0.3")
    assert "This list may not be safe to send Another scale" in ana.wait()
    ana.post(f"{ana.address}/accept", {"accept": "another_scale"})
    assert "Of those, held back 60" in ana.wait()

    for number, noise in {1: 0.3, 2: 5}.items():
        files = business.month(number, model=business.scores(number, noise))
        names = ["model__upload_id", "comparators__0__upload_id", "labels__upload_id"]
        ana.send(f"{monitor}/add", **dict(zip(names, map(file, files.values()), strict=True)))
        shown = ana.wait()
    assert "Degraded new is proven worse than rules in the period from 2024-03-01" in shown
    for each in ("The model minus its references", "What the lists achieved", "Control group"):
        assert each in shown
    assert re.search(
        "Monitors new on churned Degraded .* Champions .* new", words(ana.open(ana.home))
    )


def test_a_model_promoted_with_no_protocol_has_a_list(api, shop):
    body = shop.prepare(api, shop.scores(1), model=shop.scores(5), trainable=True)
    model, ana = f"models/{body['model_id']}", Member("ana")
    api.create(f"{model}/signals-evaluations", {"dataset_id": body["dataset_id"]})
    api.run_jobs()
    ana.send(f"/{model}/promote")
    ana.send(f"/{model}/deliver", as_of="2026-03-02T00:00")
    assert "Entities ranked 400" in ana.wait()


def test_a_reference_of_one_period_has_its_interval_drawn():
    lone, line = charts.Series("a", [1], [0], [-1], [1]), charts.Series("b", [0, 2], [0, 0])
    band = charts.line_chart([lone, line], about="")["series"][0]["band"]
    corners = [tuple(map(float, each.split(","))) for each in band.split()]
    assert len(set(corners)) == 4
