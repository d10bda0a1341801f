"""A batch of evaluations on one single-threaded worker, and on two. Each is held to one core."""

import os
import sys
import time
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil
import psycopg

from tests.client import Api
from tests.cluster import Cluster, Member
from tests.installation import eventually
from tests.services import Postgres, Redis, Store
from tests.shop import Shop

CUSTOMERS = 200_000
BATCH = 12
RUNS = 3
TARGET = 1.7
ONE_THREAD = dict.fromkeys(
    ("TESSERA_WORKER_THREADS", "TESSERA_RESERVED_CPUS", "POLARS_MAX_THREADS", "OMP_NUM_THREADS"),
    "1",
)

_seeds = count()


def add_worker(cluster: Cluster, core: int) -> Member:
    everywhere = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})  # The child and all its threads inherit this.
    try:
        return cluster.add_worker(**ONE_THREAD)
    finally:
        os.sched_setaffinity(0, everywhere)


def batch_seconds(cluster: Cluster, api: Api, body: dict[str, str], size: int) -> float:
    started = time.monotonic()
    for _ in range(size):
        api.create("evaluations", body | {"seed": next(_seeds)})
    # Asked of the database, since polling the API would take a share of the workers' cores.
    unfinished = "select 1 from jobs_job where state in ('queued', 'running')"
    with psycopg.connect(cluster.postgres.url(cluster.name), autocommit=True) as database:
        eventually(lambda: not database.execute(unfinished).fetchone(), seconds=600)
    seconds = time.monotonic() - started
    assert not cluster.query("select 1 from jobs_job where state = 'failed'")
    return seconds


def main() -> int:
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        sys.exit("This needs two cores.")
    shop, seconds, busy = Shop(CUSTOMERS), [], []
    with TemporaryDirectory() as scratch, Postgres() as db, Redis() as broker, Store() as store:
        db.create("workers")
        with Cluster(Path(scratch), "workers", db, broker, store) as cluster:
            cluster.add_server()
            for core in cores:
                add_worker(cluster, core)
                cluster.wait_until_ready()
                if core == cores[0]:
                    api = cluster.api(cluster.key("shop"))
                    metrics = ["auc", "average_precision", "lift@10pct"]
                    body = shop.prepare(api, shop.scores(1), model=shop.scores(2), metrics=metrics)
                batch_seconds(cluster, api, body, 3)  # Loads the compiled kernels.
                before = cpu_seconds(cluster)
                runs = [batch_seconds(cluster, api, body, BATCH) for _ in range(RUNS)]
                seconds.append(median(runs))
                busy.append((cpu_seconds(cluster) - before) / sum(runs))
    print(f"{BATCH} evaluations of {CUSTOMERS:,} entities, the median of {RUNS} runs\n")
    print("| Workers | Time | Cores kept busy | Speed-up | Target |\n|--:|--:|--:|--:|--:|")
    speed_up = seconds[0] / seconds[1]
    print(f"| 1 | {seconds[0]:.1f} s | {busy[0]:.2f} | | |")
    print(f"| 2 | {seconds[1]:.1f} s | {busy[1]:.2f} | {speed_up:.2f}× | {TARGET}× |")
    return int(speed_up < TARGET)


def cpu_seconds(cluster: Cluster) -> float:
    return sum(sum(psutil.Process(each.process.pid).cpu_times()[:2]) for each in cluster.workers)


if __name__ == "__main__":
    sys.exit(main())
