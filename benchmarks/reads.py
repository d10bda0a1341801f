"""API reads by 20 clients, each of which sends its next request as soon as it has an answer."""

import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tests.client import Api
from tests.cluster import Cluster
from tests.installation import Installation
from tests.services import LOOPBACK, Postgres, Redis, Store
from tests.shop import Shop

CLIENTS = 20
SECONDS = 8
EVALUATIONS = 100
TARGET_MS = 100


def fill(api: Api) -> dict[str, str]:
    """The paths to read, by name."""
    shop = Shop(2_000)
    body = shop.prepare(api, shop.scores(1), model=shop.scores(2), trainable=True)
    for seed in range(EVALUATIONS):
        report_id = api.evaluate(**body, seed=seed)["report_id"]
    return {
        "An evaluation with its report": f"evaluations/{report_id}",
        "A page of 50 evaluations": "evaluations",
        "A model": f"models/{body['model_id']}",
        "A dataset": f"datasets/{body['dataset_id']}",
        "A protocol": f"protocols/{body['protocol_id']}",
        "The comparators": "comparators",
        "A page of 50 usage records": "usage",
    }


def load(port: int, key: str, paths: dict[str, str], seconds: float) -> dict[str, list[float]]:
    taken = defaultdict(list)
    end = time.monotonic() + seconds

    def client(number: int) -> None:
        # The standard library's client is the lightest, and it shares the cores with the server.
        connection = HTTPConnection(LOOPBACK, port)
        for name, path in islice(cycle(paths.items()), number, None):
            if (started := time.monotonic()) > end:
                break
            connection.request("GET", f"/v1/{path}", headers={"Authorization": f"Bearer {key}"})
            response = connection.getresponse()
            content = response.read()
            taken[name].append(1000 * (time.monotonic() - started))
            assert response.status == 200, content
        connection.close()

    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(client, range(CLIENTS)))
    return taken


def measure(mode: str, api: Api, port: int) -> float:
    paths = fill(api)
    load(port, api.key, paths, 1)
    taken = load(port, api.key, paths, SECONDS)
    everything = [each for times in taken.values() for each in times]
    for name, times in [*((name, taken[name]) for name in paths), ("All", everything)]:
        middle, high = np.percentile(times, [50, 95])
        print(f"| {mode} | {name} | {len(times) / SECONDS:.0f} | {middle:.0f} ms | {high:.0f} ms |")
    return float(high)


def main() -> int:
    print(f"{CLIENTS} clients. The target is {TARGET_MS} ms at p95 over all reads.\n")
    print("| Mode | Read | A second | Median | p95 |\n|---|---|--:|--:|--:|")
    with TemporaryDirectory() as scratch:
        with Installation(Path(scratch) / "data").api() as (_, api):
            embedded = measure("Embedded", api, api.http.base_url.port)
        with Postgres() as db, Redis() as broker, Store() as store:
            db.create("reads")
            with Cluster(Path(scratch), "reads", db, broker, store) as cluster:
                server = cluster.add_server(TESSERA_WEB_PROCESSES="")
                cluster.add_worker()
                cluster.wait_until_ready()
                scaled_out = measure("Scaled out", cluster.api(cluster.key("shop")), server.port)
    return int(max(embedded, scaled_out) >= TARGET_MS)


if __name__ == "__main__":
    sys.exit(main())
