"""CDNOW quarter by quarter in a browser, on PostgreSQL with a broker and a bucket."""

import polars as pl
import pytest

from tests.browser.visitor import Site
from tests.cluster import Cluster
from tests.services import BROKERS, LOOPBACK, Postgres, Store

QUARTERS = ("1997-10-01", "1998-01-01", "1998-04-01")


@pytest.fixture(scope="module")
def site(chromium, tmp_path_factory):
    with Postgres() as postgres, Store() as store, BROKERS["redis"]() as broker:
        postgres.create("acting")
        with Cluster(tmp_path_factory.mktemp("site"), "acting", postgres, broker, store) as each:
            server = each.add_server()
            each.add_worker()
            each.wait_until_ready()
            yield Site(each.machine(), server.process, f"http://{LOOPBACK}:{server.port}")


def test_from_a_verdict_to_a_champion_its_lists_and_a_monitor(visitor, cdnow, tmp_path):
    def of(name, quarter):
        rows = pl.read_csv(cdnow / f"{name}.csv", infer_schema=False)
        (tmp_path / quarter).mkdir(exist_ok=True)
        path = tmp_path / quarter / f"{name}.csv"
        rows.filter(pl.nth(1).str.starts_with(quarter)).write_csv(path)
        return path

    first, *later = QUARTERS
    visitor.sign_in()
    visitor.press("Start a bake-off")
    slots = {"Outcomes": "labels", "The model's scores": "gbdt", "Today's scores": "recency"}
    visitor.fill({slot: of(name, first) for slot, name in slots.items()})
    visitor.press("Upload and preview")
    visitor.fill({"repurchased_90d": True, "Entity type": "customer"})
    visitor.press("Check the files")
    visitor.sees("The files are ready")
    visitor.press("Choose the terms")
    visitor.fill({"List size": "2000"})
    visitor.press("Run the bake-off")
    visitor.sees("Proven better")
    report = visitor.page.url

    visitor.press("Promote")
    visitor.look("promote")
    visitor.press("Promote")
    visitor.sees("Champion")
    visitor.page.goto(report)
    visitor.press("Monitor")
    visitor.look("monitor-new")
    visitor.press("Start monitoring")
    visitor.sees("No period has been graded yet")
    visitor.look("monitor-collecting")
    monitor = visitor.page.url

    def deliver(scores, quarter):
        visitor.page.goto(report)
        visitor.press("Deliver a list")
        visitor.fill({"As of": f"{quarter}T00:00", "Fresh scores": scores, "Share to hold": "0.2"})
        visitor.press("Rank")

    deliver(of("recency", later[0]), later[0])
    visitor.sees("This list may not be safe to send")
    visitor.look("delivery-refused")
    for quarter in later:
        deliver(of("gbdt", quarter), quarter)
        visitor.sees("Entities ranked")
        rows = pl.read_csv(visitor.download("Download CSV"))
        assert (rows.height, rows["list"].sum(), rows["control"].sum()) == (23_570, 1600, 400)
        visitor.page.goto(monitor)
        visitor.sees(f"The period from {quarter} awaits its outcomes")
        visitor.press("Add scores or outcomes")
        visitor.fill({"recency": of("recency", quarter), "Outcomes": of("labels", quarter)})
        visitor.look("monitor-add")
        visitor.press("Add")
        visitor.sees(f"meets its criteria against recency in the period from {quarter}")
    visitor.sees("What the lists achieved")
    visitor.look("monitor")
    for section in ("Champions", "Monitors"):
        visitor.go(section)
        visitor.look(section.lower())
    visitor.page.goto("/")
    visitor.sees("Holding")
    visitor.look("home-acting")
