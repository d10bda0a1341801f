"""List and report pages through a real server, with 10,000 evaluations stored."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx

from benchmarks.interfaces.pages import PageUser
from tests.installation import Installation, eventually

EVALUATIONS = 10_000
RUNS = 21
TARGET_MS = 100


def multiply_report(database: Path) -> dict[str, str]:
    """Copies the demo's evaluation whole. All are on the same outcomes, which is the worst case."""
    table = "evaluations_evaluation"
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.row_factory = sqlite3.Row
        first = dict(
            connection.execute(
                f"SELECT * FROM {table} WHERE overall != '' ORDER BY created_at DESC"
            ).fetchone()
        )
        ids = [f"rpt_{number:026}" for number in range(EVALUATIONS - 1)]
        connection.executemany(
            f"INSERT INTO {table} VALUES ({', '.join('?' * len(first))})",
            ([*(first | {"id": each, "job_id": None}).values()] for each in ids),
        )
        connection.executemany(
            f"INSERT INTO {table}_target_files (evaluation_id, targetfile_id) "
            f"SELECT ?, targetfile_id FROM {table}_target_files WHERE evaluation_id = ?",
            ((each, first["id"]) for each in ids),
        )
    return first


def median_ms(http: httpx.Client, path: str) -> float:
    times = []
    for _ in range(RUNS):
        began = time.perf_counter()
        http.get(path).raise_for_status()
        times.append(1000 * (time.perf_counter() - began))
    return median(times)


def main() -> None:
    with TemporaryDirectory() as folder:
        installation = Installation(Path(folder))
        installation.run("demo", "--no-serve")
        first = multiply_report(Path(folder) / "tessera.sqlite3")
        with (
            installation.serving() as (_, lines),
            httpx.Client(trust_env=False, timeout=60) as http,
        ):
            http.base_url = lines[-1].split()[-1]
            eventually(lambda: http.get("/healthz").status_code == 200)
            home = PageUser(installation, http, "default").home
            paths = {
                "Home": home,
                "Evaluations": f"{home}/evaluations",
                "Evaluations, last page": f"{home}/evaluations?page={EVALUATIONS}",
                "Evaluations, a search": f"{home}/evaluations?q=gbdt",
                "Evaluations, a filter": f"{home}/evaluations?verdict=passed",
                "Report": f"/reports/{first['id']}",
                "Report as one HTML file": f"/reports/{first['id']}/export?format=html",
                "Protocol, with its verdicts": f"/protocols/{first['protocol_id']}",
                "Model": f"/models/{first['model_id']}",
            }
            print(f"Each report is {len(first['report_json']) // 1000} kB. Target: {TARGET_MS} ms.")
            print("\n| Page | Median |\n|---|---|")
            for name, path in paths.items():
                print(f"| {name} | {median_ms(http, path):.0f} ms |")


if __name__ == "__main__":
    main()
