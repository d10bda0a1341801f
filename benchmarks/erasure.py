"""Deleting from a 64 MiB CSV through the API, beside pandas reading, filtering and writing it."""

import sys
from io import BytesIO
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.command import largest_score_file, timed
from tests.client import Api
from tests.installation import Installation

RUNS = 3
BATCH = 10_000


def with_pandas(data: bytes, entity_id: str, folder: Path) -> None:
    table = pd.read_csv(BytesIO(data))
    table[table["customer_id"] != entity_id].to_csv(folder / "filtered.csv", index=False)


def with_tessera(api: Api, entity_ids: list[str], *, rows: int) -> None:
    started = api.create("entities/customer:batchDelete", {"entity_ids": entity_ids})
    [file] = api.wait(f"deletions/{started['deletion_id']}")["files"]
    assert (file["rows_removed"], file["outcome"]) == (rows, "rewritten" if rows else "untouched")


def main() -> int:
    data = largest_score_file(distinct_times=False)
    ids = pd.read_csv(BytesIO(data))["customer_id"].sample(frac=1, random_state=0).to_list()
    runs = []
    with TemporaryDirectory() as scratch, Installation(Path(scratch) / "data").api() as (_, api):
        comparator = api.comparator(data)
        for _ in range(RUNS):
            one, batch = ids.pop(), [ids.pop() for _ in range(BATCH)]
            cases = (
                lambda one=one: with_pandas(data, one, Path(scratch)),
                lambda one=one: with_tessera(api, [one], rows=1),
                lambda batch=batch: with_tessera(api, batch, rows=BATCH),
                lambda: with_tessera(api, ["someone-else"], rows=0),
            )
            runs.append([timed(case)[0] for case in cases])
        assert api.get(f"comparators/{comparator}")["entity_count"] == len(ids)
    pandas, single, batched, absent = map(median, zip(*runs, strict=True))
    print("| Case | Time | Of pandas' time | Target |\n|---|--:|--:|--:|")
    for name, seconds, target in (
        ("pandas: read, filter, write", pandas, ""),
        ("One entity", single, "1×"),
        (f"{BATCH:,} entities", batched, "2×"),
        ("An entity that the file does not hold", absent, ""),
    ):
        print(f"| {name} | {seconds:.2f} s | {seconds / pandas:.2f}× | {target} |")
    return int(single > pandas or batched > 2 * pandas)


if __name__ == "__main__":
    sys.exit(main())
