from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.interfaces.files import MONTHS, an_entity
from tests.client import HALF, Api


def journey(api: Api, files: dict[str, Path]) -> Iterator[str]:
    def upload(name: str, **fields: Any) -> dict[str, str]:
        return {"upload_id": api.upload(files[name].read_bytes(), **fields)}

    def run(path: str, body: Any, collection: str = "", id_field: str = "") -> dict[str, Any]:
        collection = collection or path
        started = api.create(path, body)
        ended = api.wait(f"{collection}/{started[id_field or f'{collection[:-1]}_id']}")
        assert ended["status"] != "failed", ended
        return ended

    def download(path: str) -> None:
        api.request("GET", path).raise_for_status()

    body = {
        "labels": upload("outcomes", for_source=True)
        | {"column_mapping": {"labels": ["cancelled"]}},
        "model": upload("new"),
        "comparators": [upload("old")],
        "slices": ["plan"],
    }
    run("bakeoffs:check", body, "bakeoffs")
    yield "Preflight"
    report = f"evaluations/{run('bakeoffs', body)['report_id']}"
    yield "Bake-off, after a preflight"
    graded = api.get(report)
    yield "Read a report"
    download(f"{report}/export?format=html")
    yield "Export it as HTML"
    run(f"{report}:verify", None, "verifications")
    yield "Verify it"
    run("backtests", {key: graded[key] for key in ("protocol_id", "dataset_id", "model_id")})
    yield "Backtest it"

    source = api.events(files["events"].read_bytes(), entity_id="account_id", values=["minutes"])
    anchors = {"at": [month.isoformat() for month in MONTHS]}
    label = api.derived_label(source, "none", horizon_days=30, anchors=anchors)
    protocol = api.protocol([label], [], reference_checks=["recency", "linear", "gbdt"])
    dataset = api.build([label], split=HALF)["dataset_id"]
    assert api.evaluate(protocol_id=protocol, dataset_id=dataset)["overall"] == "bar_only"
    yield "Events to the bar"
    download(f"datasets/{dataset}/targets?split=train")
    yield "Export the train split"
    mapping = {"entity_id": "account_id", "as_of": "as_of", "score": "score"}
    run("comparators", upload("old") | {"name": "old", "column_mapping": mapping})
    yield "Register a score file"

    runs = {
        f"{side}_run_id": run(
            "case-runs", upload(side) | {"entity_type": "question"}, id_field="run_id"
        )["run_id"]
        for side in ("candidate", "baseline")
    }
    run("comparisons", runs | {"policy": files["policy"].read_text()})
    yield "Compare two runs"
    run(f"entities/customer/{an_entity(files)}:delete", None, "deletions")
    yield "Delete an entity"
