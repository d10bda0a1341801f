"""Which targets are masked out and why, and which split each of the others joins."""

from datetime import datetime, timedelta

import polars as pl

from foundation.datasets.models import Dataset, Label

SPLITS = ("train", "val", "test")
_TIME = pl.col("time")


def mask_reason(dataset: Dataset, label: Label) -> pl.Expr:
    """The first reason that applies to a target, or null when it is kept."""
    bounds = (dataset.window or {}).get("time_range", {})
    outside = pl.lit(False)
    if "start" in bounds:
        outside |= datetime.fromisoformat(bounds["start"]) > _TIME
    if "end" in bounds:
        outside |= datetime.fromisoformat(bounds["end"]) < _TIME

    known_at = _TIME + timedelta(days=label.maturation_days)
    unknown_to_training = pl.lit(False)
    if dataset.split["method"] == "temporal":
        test_from = datetime.fromisoformat(dataset.split["test_from"])
        unknown_to_training = (test_from > _TIME) & (known_at > test_from)

    return (
        pl.when(pl.col("value").is_null())
        .then(pl.lit("empty_value"))
        .when(outside)
        .then(pl.lit("outside_time_range"))
        .when(known_at > dataset.created_at)
        .then(pl.lit("not_matured"))
        .when(unknown_to_training)
        .then(pl.lit("not_known_at_test_from"))
    )


def assign_splits(
    dataset: Dataset, targets: pl.DataFrame, listed_ids: pl.Series | None
) -> pl.DataFrame:
    split = dataset.split
    is_val = pl.lit(False)
    if listed_ids is not None:
        is_test = pl.col("entity").is_in(listed_ids.implode())
    elif split["method"] == "temporal":
        is_test = datetime.fromisoformat(split["test_from"]) <= _TIME
    elif split["test"] == 1:
        is_test = pl.lit(True)
    else:
        from foundation.datasets.entity_hash import unit_hash  # Imports numba.

        # Test comes first, so that moving the line between train and val leaves it alone.
        position = pl.lit(unit_hash(targets["entity"], split["seed"]))
        is_test = position < split["test"]
        is_val = position < split["test"] + split["val"]
    return targets.with_columns(
        split=pl.when(is_test)
        .then(pl.lit("test"))
        .when(is_val)
        .then(pl.lit("val"))
        .otherwise(pl.lit("train"))
    )
