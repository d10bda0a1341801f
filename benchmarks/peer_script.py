"""A bake-off as an analyst would script it with pandas and scikit-learn. Prints JSON intervals."""

import json
import math
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

ARMS = ["gbdt", "bgnbd", "recency"]
LABEL = "repurchased_90d"
RESAMPLES = 2000


def decision_metrics(ranked_outcomes: np.ndarray) -> dict[str, float]:
    hits, entities = np.cumsum(ranked_outcomes), len(ranked_outcomes)
    metrics = {}
    for percent in (1, 5, 10):
        top = math.ceil(percent * entities / 100)
        metrics[f"capture@{percent}pct"] = hits[top - 1] / hits[-1]
        metrics[f"lift@{percent}pct"] = hits[top - 1] / top / (hits[-1] / entities)
    listed, alerted = math.ceil(entities / 10), math.ceil(entities / 100)
    return metrics | {
        "precision@list": hits[listed - 1] / listed,
        "recall@list": hits[listed - 1] / hits[-1],
        "alert_precision@budget": hits[alerted - 1] / alerted,
    }


def main(folder: Path) -> None:
    table = pd.read_csv(folder / "labels.csv", dtype={"customer_id": str})
    for arm in ARMS:
        scores = pd.read_csv(folder / f"{arm}.csv", dtype={"customer_id": str})
        table = table.merge(scores.rename(columns={"scored_at": "observed_at", "score": arm}))
    table["entity"], ids = pd.factorize(table["customer_id"], sort=True)
    latest = table.sort_values("observed_at").groupby("entity").tail(1)
    ranked = {arm: latest.sort_values([arm, "entity"], ascending=[False, True]) for arm in ARMS}

    random, draws = np.random.default_rng(0), []
    for _ in range(RESAMPLES):
        copies = np.bincount(random.integers(0, len(ids), len(ids)), minlength=len(ids))
        rows = table[[LABEL, *ARMS]].take(np.repeat(table.index, copies[table["entity"]]))
        draw = {}
        for arm in ARMS:
            outcomes = np.repeat(ranked[arm][LABEL].to_numpy(), copies[ranked[arm]["entity"]])
            metrics = {"auc": roc_auc_score(rows[LABEL], rows[arm]), **decision_metrics(outcomes)}
            draw |= {(arm, name): value for name, value in metrics.items()}
        draws.append(pd.Series(draw))
    resampled = pd.DataFrame(draws)
    differences = {arm: resampled["gbdt"] - resampled[arm] for arm in ARMS[1:]}
    print(
        json.dumps(
            {
                arm: each.quantile([0.025, 0.975]).to_dict("list")
                for arm, each in differences.items()
            }
        )
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
