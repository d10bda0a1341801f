"""The demo's table of outcomes and slices, worked out from the purchases alone."""

from datetime import UTC, datetime, timedelta

import polars as pl

HORIZON_DAYS = 90
# The score files are for the last three. The reference checks learn from the first three.
PREDICTION_TIMES = [
    datetime(year, month, 1, tzinfo=UTC)
    for year, month in ((1997, 5), (1997, 6), (1997, 7), (1997, 10), (1998, 1), (1998, 4))
]
SLICE_COLUMNS = ["first_purchase", "purchases_so_far"]


def outcomes(events_csv: bytes) -> pl.DataFrame:
    """A row for each customer and prediction time. Slices use only what was known by then."""
    events = pl.scan_csv(
        events_csv,
        schema_overrides={"customer_id": pl.String, "occurred_at": pl.Datetime("us", "UTC")},
    )
    at, then = pl.col("occurred_at"), pl.col("observed_at")
    is_ahead = at.is_between(then, then + timedelta(days=HORIZON_DAYS), closed="left")
    so_far = pl.col("purchases_so_far")
    return (
        events.join(pl.LazyFrame({"observed_at": PREDICTION_TIMES}), how="cross")
        .group_by("customer_id", "observed_at")
        .agg(
            repurchased_90d=is_ahead.any().cast(pl.Int8),
            spend_90d=(pl.col("amount") * is_ahead).sum().round(2),
            first_purchase=at.min(),
            purchases_so_far=(at < then).sum(),
        )
        .with_columns(
            pl.col("first_purchase").dt.to_string("%Y-%m"),
            purchases_so_far=pl.when(so_far >= 5)
            .then(pl.lit("5 or more"))
            .when(so_far >= 2)
            .then(pl.lit("2 to 4"))
            .otherwise(pl.lit("1")),
        )
        .sort("customer_id", "observed_at")
        .collect()
    )
