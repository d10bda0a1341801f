"""A large bake-off through the API and the pages beside the command, and the web's memory.

python -m benchmarks.serving [MILLIONS]
"""

import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import numpy as np
import polars as pl

from benchmarks.interfaces.pages import PageUser
from benchmarks.scale import write_files
from tessera_site.client import Client
from tests.client import Api
from tests.installation import Installation

MOST_TIME, MOST_MB = 1.3, 300
AT_ONCE = 4
FILES = {"labels": "labels", "model": "new", "against": "today"}


def seconds_of(action: Callable[..., Any], *arguments: Any) -> float:
    began = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - began


def peak_mb(pid: int) -> float:
    """Since it was last asked. Only Linux keeps this count."""
    status = Path(f"/proc/{pid}/status").read_text()
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def by_command(installation: Installation, folder: Path, *more: str, **variables: str) -> None:
    flags = [each for flag, name in FILES.items() for each in (f"--{flag}", folder / f"{name}.csv")]
    ran = installation.run("bakeoff", *flags, *more, **variables)
    assert ran.returncode in (0, 3), ran.stderr


def by_pages(user: PageUser, folder: Path) -> None:
    labels, model, today = (folder / f"{name}.csv" for name in FILES.values())
    user.open(f"{user.home}/bakeoffs/new")
    user.send(labels=labels, model=model, comparator=today)
    user.send()
    user.open(f"{user.path}/terms")
    user.send()
    assert user.record_id.startswith("rpt_")


def preview(user: PageUser, file: Path) -> None:
    user.open(f"{user.home}/bakeoffs/new")
    user.send(labels=file)


def large_files(folder: Path) -> list[Path]:
    """The outcomes with twenty more columns, in each format."""
    rows = pl.scan_csv(folder / "labels.csv").with_columns(
        (pl.col("customer_id").hash(n) / 2.0**64).alias(f"x{n}") for n in range(20)
    )
    rows.sink_csv(folder / "large.csv", float_precision=8)
    rows.sink_parquet(folder / "large.parquet", row_group_size=10**7)
    return [folder / "large.csv", folder / "large.parquet"]


def changes(client: Client, count: int) -> str:
    rng, ids = np.random.default_rng(0), pl.int_range(count, eager=True).cast(pl.String)
    runs = (
        pl.DataFrame({"case_id": "question-" + ids, "ok": rng.random(count) < p})
        for p in (0.8, 0.7)
    )
    policy = {"version": 1, "rules": [{"id": "better", "kind": "superiority", "metric": "ok"}]}
    client.compare(*runs, policy=policy)
    return f"comparisons/{client.get('comparisons')['items'][0]['comparison_id']}/changes?"


def downloads(api: Api, client: Client, count: int) -> dict[str, str]:
    report = api.get("evaluations")["items"][0]
    return {
        "targets": f"datasets/{report['dataset_id']}/targets?split=test&",
        "changes": changes(client, count),
    }


def download_at_once(url: str, key: str) -> None:
    def download(file_format: str) -> None:
        headers = {"Authorization": f"Bearer {key}"}
        with httpx.stream("GET", f"{url}format={file_format}", headers=headers, timeout=600) as got:
            assert sum(map(len, got.raise_for_status().iter_raw()))

    with ThreadPoolExecutor(AT_ONCE) as pool:
        list(pool.map(download, ["csv", "parquet"] * (AT_ONCE // 2)))


def main() -> int:
    count = round(float(sys.argv[1] if sys.argv[1:] else 2) * 1e6)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        local, checking = (Installation(folder / name) for name in ("local", "checking"))
        server = Installation(folder / "server", TESSERA_WEB_PROCESSES="1")
        key = server.run("keys", "create", "--project", "api").stdout.strip()
        server.run("keys", "create", "--project", "pages")
        with server.api() as (web, first), httpx.Client(timeout=600, trust_env=False) as http:
            url = http.base_url = str(first.http.base_url)
            user, there = (
                PageUser(server, http, "pages"),
                {"TESSERA_URL": url, "TESSERA_API_KEY": key},
            )

            user.poll_seconds = 0.5  # as the page does

            def checked_first() -> None:
                by_command(checking, folder, "--check")
                by_command(checking, folder)

            ways: dict[str, Callable[[], None]] = {
                "The command": lambda: by_command(local, folder),
                "The API": lambda: by_command(local, folder, **there),
                "The command, after `--check`": checked_first,
                "The pages, which always check": lambda: by_pages(user, folder),
            }
            write_files(folder, 1000)
            for way in ways.values():  # So that nothing is compiled or loaded later.
                way()
            write_files(folder, count)
            print(f"| {count:,} customers | Time | To the row above | The web process |")
            print("|---|--:|--:|--:|")
            missed, command = False, 0.0

            def row(name: str, seconds: float, *, is_compared: bool = False) -> None:
                nonlocal missed
                ratio, mb = seconds / command, peak_mb(web.pid)
                missed |= mb > MOST_MB or (is_compared and ratio > MOST_TIME)
                cells = f"{seconds:.1f} s", f"{ratio:.2f}×" * is_compared, f"{mb:.0f} MB"
                print(f"| {name} | {' | '.join(cells)} |", flush=True)

            for place, (name, way) in enumerate(ways.items()):
                seconds = seconds_of(way)
                command = command if place % 2 else seconds
                row(name, seconds, is_compared=bool(place % 2))
            for file in large_files(folder):
                name = f"Upload and preview {file.stat().st_size / 1e6:.0f} MB of {file.suffix}"
                row(name, seconds_of(preview, user, file))
            with Client(url, key) as client:
                for name, path in downloads(Api(http, key), client, count).items():
                    seconds = seconds_of(download_at_once, f"{url}/v1/{path}", key)
                    row(f"Download {name}, {AT_ONCE} at once", seconds)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
