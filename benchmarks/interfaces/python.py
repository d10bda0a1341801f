from collections.abc import Iterator
from pathlib import Path

import polars as pl

from benchmarks.interfaces.files import MONTHS
from metrics_core import grade
from tessera_site.client import Client


def journey(client: Client, files: dict[str, Path]) -> Iterator[str]:
    """The client with data frames, which travel as Parquet; and the statistics alone."""
    frames = {name: pl.read_csv(path) for name, path in files.items() if path.suffix == ".csv"}
    outcomes, new, old = (
        frames[name].sort("account_id", "as_of") for name in ("outcomes", "new", "old")
    )
    yield ""
    graded = grade(
        outcomes["cancelled"],
        {"new": new["score"], "old": old["score"]},
        entities=outcomes["account_id"],
        times=outcomes["as_of"].rank("dense"),
        metrics=["auc", "lift@10pct"],
    )
    assert graded.difference("new", "old", "auc").lower is not None
    yield "`grade()`: AUC and lift"

    request = {"labels": frames["outcomes"], "label": "cancelled", "slices": ["plan"]}
    request |= {"model": frames["new"], "against": {"old": frames["old"]}}
    assert client.check(**request).ok
    yield "Preflight"
    report_id = client.bakeoff(**request).report.report_id
    yield "Bake-off, after a preflight"
    client.evaluation(report_id)
    yield "Read a report"
    client.export(report_id, "html")
    yield "Export it as HTML"
    client.verify(report_id)
    yield "Verify it"
    client.backtest(report_id)
    yield "Backtest it"
    window = {"horizon_days": 30, "anchors": {"at": [month.isoformat() for month in MONTHS]}}
    client.bakeoff(events=frames["events"], window=window)
    yield "Events to the bar"
    client.compare(frames["candidate"], frames["baseline"], policy=files["policy"])
    yield "Compare two runs"
