"""A business with the same customers every month, and a verdict on its first."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl


def month(number):
    return datetime(2024 + number // 12, 1 + number % 12, 1, tzinfo=UTC)


def chance(logit):
    return 1 / (1 + np.exp(-logit))


class Business:
    """A month's draws depend only on its number, so asking twice gives the same file."""

    def __init__(self, customers=2000):
        self.ids = pl.Series("customer_id", [f"c-{1001 + n}" for n in range(customers)])
        self._lasting = self._noise(0, 0)

    def risk(self, number):
        return self._lasting + self._noise(number, 1)

    def scores(self, number, noise=0.3, seed=2):
        logit = self.risk(number) + noise * self._noise(number, seed) - 1
        return self.ids.to_frame().with_columns(scored_at=month(number), score=chance(logit))

    def rules(self, number):
        return self.scores(number, noise=1.5, seed=3)

    def outcomes(self, number, saved=None):
        """Contact saves everyone whom it reaches."""
        luck = np.random.default_rng([number, 4]).random(len(self.ids))
        churned = pl.Series(luck < chance(self.risk(number) - 1))
        if saved is not None:
            churned &= ~self.ids.is_in(saved.implode())
        return self.ids.to_frame().with_columns(observed_at=month(number), churned=churned)

    def orders(self, number):
        """Those who do not churn in a month order in it, and someone orders on its last day."""
        buyers = self.outcomes(number).filter(~pl.col("churned"))["customer_id"]
        days = pl.Series(np.arange(len(buyers)) % 27 + 1) * timedelta(days=1)
        last = {"customer_id": self.ids[0], "occurred_at": month(number + 1) - timedelta(hours=1)}
        rows = pl.DataFrame({"customer_id": buyers, "occurred_at": month(number) + days})
        return pl.concat([rows, pl.DataFrame([last])])

    def verdict(self, python, **terms):
        files = {"model": {"new": self.scores(0)}, "against": {"rules": self.rules(0)}}
        files |= {"labels": self.outcomes(0), "entity_type": "customer"}
        return python.bakeoff(**files | terms).report_id

    def verdict_from_events(self, python, number):
        history = pl.concat(self.orders(each) for each in range(number - 3, number + 1))
        window = {"horizon_days": 28, "anchors": {"at": [month(number)]}, "active_days": "all"}
        files = {"model": self.scores(number), "against": {"rules": self.rules(number)}}
        return python.bakeoff(events=history, window=window, **files).report_id

    def month(self, number, **changes):
        files = {"model": self.scores(number), "against": self.rules(number)}
        return files | {"labels": self.outcomes(number)} | changes

    def _noise(self, *seed):
        return np.random.default_rng(seed).normal(size=len(self.ids))


def delivered(python, delivery):
    return pl.read_parquet(python.delivered(delivery["delivery_id"], "parquet"))


def reasons(monitor):
    return [each["reason"] for each in monitor["notices"]]


def column(monitor, name):
    return [each[name] for each in monitor["periods"]]
