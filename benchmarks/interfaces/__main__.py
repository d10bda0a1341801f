import argparse
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from benchmarks.interfaces import api, command, pages, python
from benchmarks.interfaces.files import write_files
from tessera_site.client import Client
from tests.client import Api
from tests.installation import Installation

INTERFACES = ("API", "Pages", "Command", "Python")
WARM_UP = 600


def timed(steps: Iterator[str]) -> Iterator[tuple[str, float]]:
    began = time.perf_counter()
    for name in steps:
        if name:
            yield name, time.perf_counter() - began
        began = time.perf_counter()


def journey(
    interface: str, server: Installation, url: str, folder: Path, files: dict[str, Path]
) -> Iterator[str]:
    """Each has a project or data folder of its own, so that it reuses nothing."""
    key = server.run("keys", "create", "--project", folder.name).stdout.strip()
    with (
        httpx.Client(base_url=url, timeout=600, trust_env=False) as http,
        Client(url, key) as client,
    ):
        if interface == "API":
            steps = api.journey(Api(http, key), files)
        elif interface == "Pages":
            steps = pages.journey(pages.PageUser(server, http, folder.name), files)
        elif interface == "Python":
            steps = python.journey(client, files)
        else:
            local = Installation(folder)
            local.run("projects")
            steps = command.journey(local, files)
        yield ""
        yield from steps


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--entities", type=int, nargs="+", default=[1_000, 250_000, 2_500_000])
    parser.add_argument("--only", nargs="+", choices=INTERFACES, default=INTERFACES)
    parser.add_argument("--seed", type=int, default=0)
    asked = parser.parse_args()
    with TemporaryDirectory() as scratch:
        server = Installation(Path(scratch, "server"))
        with server.api() as (_, first):
            url = str(first.http.base_url)
            for entities in [WARM_UP, *asked.entities]:
                files = write_files(Path(scratch, f"files-{entities}"), entities, asked.seed)
                seconds: dict[str, dict[str, float]] = defaultdict(dict)
                for interface in asked.only:
                    folder = Path(scratch, f"{interface}-{entities}")
                    for name, taken in timed(journey(interface, server, url, folder, files)):
                        seconds[name][interface] = taken
                if entities != WARM_UP:
                    print_table(entities, asked.only, seconds)


def print_table(entities: int, interfaces: list[str], seconds: dict[str, dict[str, float]]) -> None:
    print(f"\n| {entities:,} entities, in seconds | {' | '.join(interfaces)} |")
    print(f"|---|{'--:|' * len(interfaces)}")
    for name, taken in seconds.items():
        cells = (f"{taken[each]:.2f}" if each in taken else "" for each in interfaces)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
