"""An invented subscription business, with ids, dates and cells unlike those of any test."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

MONTHS = [datetime(2026, month, 1, tzinfo=UTC) for month in (4, 5, 6)]
EVENTS_EACH = 12
POLICY = """
version: 1
rules:
  - {id: right, kind: non_inferiority, metric: correct, margin: 0.001}
  - {id: quick, kind: non_inferiority, metric: latency_p95, direction: max, margin: 400}
"""


def write_files(folder: Path, entities: int, seed: int) -> dict[str, Path]:
    random = np.random.default_rng([seed, entities])
    ids = pl.Series("account_id", random.permutation(10 * entities)[:entities] * 7919 + 10**9)
    ids = "acct_" + ids.cast(pl.String)
    keys = ids.alias("account_id").to_frame().join(pl.DataFrame({"as_of": MONTHS}), how="cross")
    risk = random.normal(-2, 1.2, entities)
    hazard = np.repeat(risk, len(MONTHS)) + random.normal(0, 0.4, keys.height)

    def scores(noise: float, places: int) -> pl.DataFrame:
        logit = hazard + random.normal(0, noise, keys.height)
        return keys.with_columns(score=(1 / (1 + np.exp(-logit))).round(places))

    def cases(accuracy: float) -> pl.DataFrame:
        return pl.DataFrame(
            {
                "case_id": ids,
                "correct": random.random(entities) < accuracy,
                "latency_ms": random.lognormal(5, 0.4, entities).round(1),
            }
        )

    count = EVENTS_EACH * entities
    activity = np.exp(-risk)
    seconds = pl.Series(random.integers(0, 300 * 86_400, count)) * 1_000_000
    frames = {
        "outcomes": keys.with_columns(
            cancelled=random.random(keys.height) < 1 / (1 + np.exp(-hazard)),
            plan=np.repeat(random.choice(["solo", "team", "firm"], entities), len(MONTHS)),
        ),
        "new": scores(0.6, 6),
        "old": scores(1.1, 2),
        "events": pl.DataFrame(
            {
                "account_id": ids.gather(
                    random.choice(entities, count, p=activity / activity.sum())
                ),
                "occurred_at": seconds.cast(pl.Duration("us")) + (MONTHS[0] - timedelta(days=180)),
                "minutes": random.gamma(2, 9, count).round(1),
            }
        ),
        "candidate": cases(0.85),
        "baseline": cases(0.85),
    }
    folder.mkdir()
    for name, frame in frames.items():
        shuffled = frame.sample(fraction=1, shuffle=True, seed=seed)
        shuffled.write_csv(folder / f"{name}.csv", datetime_format="%Y-%m-%d %H:%M:%S+00")
    (folder / "policy.yaml").write_text(POLICY)
    return {path.stem: path for path in folder.iterdir()}


def an_entity(files: dict[str, Path]) -> str:
    return pl.read_csv(files["outcomes"], n_rows=1)["account_id"][0]
