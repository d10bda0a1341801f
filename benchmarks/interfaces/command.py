import json
from collections.abc import Iterator
from pathlib import Path

from benchmarks.interfaces.files import MONTHS
from tests.installation import Installation


def journey(installation: Installation, files: dict[str, Path]) -> Iterator[str]:
    """Whole processes, on a data folder with no server."""

    def tessera(*arguments: str | Path) -> str:
        ended = installation.run(*map(str, arguments))
        assert ended.returncode in (0, 1, 3), ended.stderr
        return ended.stdout

    bakeoff: list[str | Path] = ["bakeoff", "--labels", files["outcomes"], "--label", "cancelled"]
    bakeoff += ["--model", files["new"], "--against", files["old"], "--slice", "plan"]
    tessera(*bakeoff, "--check")
    yield "Preflight"
    report_id = json.loads(tessera(*bakeoff, "--json"))["report_id"]
    yield "Bake-off, after a preflight"
    tessera("verify", report_id)
    yield "Verify it"
    tessera("backtest", report_id)
    yield "Backtest it"
    origins = [f"--at={month.isoformat()}" for month in MONTHS]
    tessera("bakeoff", "--events", files["events"], "--churn-days=30", *origins)
    yield "Events to the bar"
    compared = tessera(
        "compare", files["candidate"], files["baseline"], "--policy", files["policy"], "--json"
    )
    yield "Compare two runs"
    tessera("plan", json.loads(compared)["comparison_id"])
    yield "Plan more cases"
    tessera("backup", installation.folder.with_suffix(".backup"))
    yield "Back up"
