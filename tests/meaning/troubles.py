"""Inputs that a bake-off refuses with a remedy. Each writes its files, and gives its command."""

from datetime import timedelta

import numpy as np
import polars as pl

from tests.meaning.people import FILES, People, on

SCORE, CHURNED = pl.col("score"), pl.col("churned")
SCORED, OBSERVED = pl.col("scored_at"), pl.col("observed_at")
ZONE = "--timezone America/New_York"
EVENTS = "bakeoff --events orders.csv --churn-days 30 --at 2025-03-01 --check"
# What a user would put in place of each example.
OWN_VALUES = {
    "%d/%m/%Y %Hh%M": "day %d, month %m of %Y",
    '{"High": 0.9, "Low": 0.1}': '{"red": 1, "green": 0}',
    '{"Low": 0.1, "High": 0.9}': '{"red": 1, "green": 0}',  # as PostgreSQL orders the keys
    "positive_value=CLASS": "positive_value=gone",
}


def but_first(column, cell):
    return pl.when(pl.int_range(pl.len()) > 0).then(column.cast(pl.String)).otherwise(pl.lit(cell))


def level(low, high):
    return pl.when(SCORE > 0.5).then(pl.lit(high)).otherwise(pl.lit(low))


def changed(file, flags="", *, days=(31,), keep=True, drop=(), **columns):
    """Sound files, but for these columns and rows of one."""

    def write():
        People(300, on(*days)).write()
        table = pl.read_csv(f"{file}.csv", try_parse_dates=True)
        table.filter(keep).with_columns(**columns).drop(drop).write_csv(f"{file}.csv")
        return f"{FILES} {flags}"

    return write


def one_table(**columns):
    def write():
        people = People(300, on(31))
        scores = {"new": people.chances(0.3), "old": people.chances(2.5)}
        table = people.table("observed_at", churned=people.churned, **scores)
        table.with_columns(**columns).write_csv("t.csv")
        return "bakeoff --table t.csv --label churned --model new --against old"

    return write


def orders(flags="", count=2000, **columns):
    def write():
        random = np.random.default_rng(0)
        hours = random.integers(0, 24 * 100, count)
        table = pl.DataFrame(
            {
                "customer_id": [f"C{n:04}" for n in random.integers(0, count // 3, count)],
                "ordered_at": [on(0)[0] + timedelta(hours=int(each)) for each in hours],
                "amount": random.integers(5, 90, count),
            }
        ).with_columns(**columns)
        table.write_csv("orders.csv")
        table.filter(pl.col("ordered_at") > on(40)[0]).write_csv("later.csv")
        table.with_columns(amount=pl.col("amount").cast(pl.String) + "1").write_csv("other.csv")
        return f"{EVENTS} {flags}"

    return write


def history():
    people = People(300, on(0, 90))
    labels = people.table("observed_at", churned=people.churned)
    people.write(labels=labels.filter(observed_at=on(0)[0]))
    return FILES


ROW = pl.int_range(pl.len())
SURE = pl.max_horizontal(SCORE, 1 - SCORE)
IS_SECOND = pl.col("scored_at") == on(90)[0]
TROUBLES = {
    "day or month": changed("new", scored_at=SCORED.dt.strftime("%d/%m/%Y")),
    "the labels' dates": changed("labels", observed_at=OBSERVED.dt.strftime("%d.%m.%Y")),
    "a count": changed("new", scored_at=SCORED.dt.epoch("ms")),
    "the wrong unit": changed(
        "new", "--set new.time_format=epoch_seconds", scored_at=SCORED.dt.epoch("ms")
    ),
    "the wrong format": changed("new", "--set new.time_format=%d%b%Y"),
    "an unknown spelling": changed(
        "new", "--timezone UTC", scored_at=SCORED.dt.strftime("day %d, month %m of %Y")
    ),
    "a repeated hour": changed("new", ZONE, scored_at=pl.lit("2024-11-03 01:30")),
    "a skipped hour": changed("new", ZONE, scored_at=pl.lit("2024-03-10 02:30")),
    "thousands": changed("new", score=pl.format("1,{}", (100 + SCORE * 899).cast(int))),
    "words, a gap and no zone": changed(
        "old",
        "--set old.score=score",
        score=but_first(level("Low", "High"), ""),
        scored_at=SCORED.dt.date(),
    ),
    "unknown words": changed("old", score=level("green", "red")),
    "a word given two numbers": changed(
        "old", """--set 'old.score_map={"0": 0, "1": 1, "1.0": 2}'""", score=level("0", "1")
    ),
    "named outcomes": changed(
        "labels",
        "--set labels.task=binary",
        churned=CHURNED.replace_strict({1: "churned", 0: "retained"}),
    ),
    "unknown outcomes": changed(
        "labels",
        "--set labels.task=binary",
        churned=CHURNED.replace_strict({1: "churned", 0: "on"}),
    ),
    "two classes": changed("labels", churned=CHURNED.replace_strict({1: "gone", 0: "here"})),
    "a few numbers": changed("labels", churned=2 + (1 - CHURNED) * (1 + ROW % 2)),
    "many classes": changed(
        "labels",
        churned=pl.when(CHURNED == 1).then(pl.lit("churned")).otherwise(pl.format("k{}", ROW % 30)),
    ),
    "a misspelt column": changed("new", "--set new.score=scores_"),
    "two scores": changed("new", other_score=SCORE**2),
    "a rank": changed("old", drop="score", rank=SCORE.rank("ordinal", descending=True)),
    "one time for a dated file": changed("old", "--set old.as_of_value=2025-01-01"),
    "no times in one file": changed("old", drop="scored_at"),
    "a time of no clear meaning": changed("old", drop="scored_at", date=SCORED),
    "a confidence": changed(
        "old", "--set old.score=score", score=SURE, Label=(SCORE > 0.5).cast(int)
    ),
    "a confidence in a named class": changed(
        "old", "--set old.score=score", score=SURE, Label=level("here", "gone")
    ),
    "only those picked": changed("old", keep=SCORE > 0.05, score=1),
    "backwards": changed("old", score=1 - SCORE),
    "late rows": changed(
        "old", days=(0, 90, 181), scored_at=SCORED + pl.duration(days=IS_SECOND.cast(int))
    ),
    "late rows at the end": changed(
        "old", days=(0, 90), scored_at=SCORED + pl.duration(hours=IS_SECOND.cast(int))
    ),
    "a model that is a little late": changed("new", scored_at=SCORED + timedelta(hours=5)),
    "a history that runs on": history,
    "scored today for past targets": changed(
        "new", target_time=SCORED, scored_at=pl.lit(on(400)[0])
    ),
    "told that it was scored today": changed(
        "new", "--set new.as_of=scored_at", target_time=SCORED, scored_at=pl.lit(on(400)[0])
    ),
    "a hold-out": changed("new", keep=ROW < 200),
    "scores that begin later": changed("new", days=(0, 90), keep=IS_SECOND),
    "a column that could be the id": one_table(
        customer_id=ROW, household_id=ROW // 2, new=pl.col("new").first().over(ROW // 2)
    ),
    "two rows at one time": one_table(customer_id=ROW // 2),
    "scored in hindsight": one_table(scored_at=OBSERVED + timedelta(days=90)),
    "failed payments": orders(status=(ROW % 5).replace_strict({0: "failed"}, default="paid")),
    "amounts that are no numbers": orders(amount=but_first(pl.col("amount"), "ask")),
    "too many types": orders("--set events.event_type=kind", 10_001, kind=pl.format("k{}", ROW)),
    "files that overlap": orders("--events later.csv"),
    "exports in no known order": orders("--events other.csv", order_id=ROW + 5000),
}
