"""Invented orders, on a grid of times coarse enough for events to land on anchors and horizons."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

START = datetime(2026, 1, 1, tzinfo=UTC)


def day(number):
    return START + timedelta(days=float(number))


def orders(seed, customers=40, rows=400, days=60):
    random = np.random.default_rng(seed)
    appetite = random.gamma(1.0, size=customers)
    return pl.DataFrame(
        {
            "customer_id": [
                f"c-{n}" for n in random.choice(customers, rows, p=appetite / appetite.sum())
            ],
            "occurred_at": [day(half / 2) for half in random.integers(0, 2 * days + 1, rows)],
            "kind": random.choice(["order", "view", "refund"], rows, p=[0.6, 0.3, 0.1]),
            "amount": random.integers(-500, 9000, rows) / 100,
        }
    ).with_columns(pl.col("amount").round(2))
