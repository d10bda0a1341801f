"""One AUC difference with DeLong's interval, as a polars expert would script it. Prints JSON."""

import json
import sys
from pathlib import Path

import polars as pl

ARMS = ("new", "today")


def scan(path: Path, time: str, value: str, kind: pl.DataType) -> pl.LazyFrame:
    rows = pl.scan_csv(path, schema={"customer_id": pl.String(), time: pl.String(), value: kind})
    moment = pl.col(time).str.to_datetime("%Y-%m-%dT%H:%M:%SZ", time_zone="UTC")
    return rows.select("customer_id", moment.alias("time"), pl.col(value).alias(path.stem))


def main(folder: Path) -> None:
    table = scan(folder / "labels.csv", "observed_at", "churned", pl.Int8())
    for arm in ARMS:
        scores = scan(folder / f"{arm}.csv", "scored_at", "score", pl.Float64())
        table = table.join(scores, on=["customer_id", "time"])
    # For each row, how many of the other class score below it.
    new, today = (pl.col(arm).rank() - pl.col(arm).rank().over("labels") for arm in ARMS)
    gap = (new - today).alias("gap")
    by_class = table.select("labels", gap).group_by("labels")
    (_, n_no, _, var_no), (_, n_yes, mean, var_yes) = (
        by_class.agg(pl.len(), mean=pl.mean("gap"), var=pl.var("gap"))
        .sort("labels")
        .collect()
        .rows()
    )
    delta, error = mean / n_no, (var_yes / n_no**2 / n_yes + var_no / n_yes**2 / n_no) ** 0.5
    print(json.dumps([delta, delta - 1.96 * error, delta + 1.96 * error]))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
