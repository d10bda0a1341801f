"""How far the luck of a check's folds and samples moves it on CDNOW, beside a paired interval.

Tessera fits every check with one seed, so a run's own seed moves none. This tries ten, and
then backtests the demo's model under ten seeds of the run.
"""

import sys
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from benchmarks.checks import CHECKS, SEEDS, TIMES, cdnow, declare
from metrics_core import grade
from metrics_core.registry import primary_metric
from tessera_core.datasets.feature_view import compute_features, feature_names
from tessera_core.learners.checks import fit_check
from tessera_core.learners.outcomes import Examples, Scores
from tests.client import Api
from tests.installation import Installation

LABELS = {"binary": "repurchased_90d", "multiclass": "tier_90d", "regression": "spend_90d"}
MOST_OF_THE_INTERVAL = 0.25
_DIGIT, _QUARTER = pl.col("customer_id") % 10, pl.col("time").rank("dense")
# Train, validation and test.
SPLITS = {
    "Evaluation": (_DIGIT > 3, _DIGIT == 3, _DIGIT < 3),
    "Evaluation, no validation": (_DIGIT > 2, _DIGIT < 0, _DIGIT < 3),
    "Backtest, January": (_QUARTER < 2, _DIGIT < 0, _QUARTER == 2),
    "Backtest, April": (_QUARTER < 3, _DIGIT < 0, _QUARTER == 3),
}


def read(name: str, time: str) -> pl.DataFrame:
    microseconds = pl.col(time).str.to_datetime(time_zone="UTC").dt.epoch("us")
    rows = pl.read_csv(BytesIO(cdnow(name)), infer_schema_length=None)
    return rows.with_columns(time=microseconds).sort("customer_id", "time", maintain_order=True)


def features_of(targets: pl.DataFrame) -> pl.DataFrame:
    events, customers = read("events", "occurred_at"), targets["customer_id"].to_numpy()
    features = compute_features(
        starts=np.searchsorted(events["customer_id"].to_numpy(), np.arange(customers.max() + 2)),
        times=events["time"].to_numpy(),
        types=np.full(events.height, -1, np.int16),
        values=events.select("cds", "amount").to_numpy().T,
        n_types=0,
        entities=customers,
        cutoffs=targets["time"].to_numpy(),
        max_events=1024,
    )
    return pl.DataFrame(features, schema=feature_names([], ["cds", "amount"]))


def measure(
    task: str, train: Examples, validation: Examples, test: Examples, rival: Scores
) -> Iterator[tuple[str, list[float], float]]:
    """Each check's values, and the width of the interval of its difference from the rival."""
    metric = primary_metric(task)
    for name in CHECKS:
        fits = {
            str(seed): fit_check(name, task=task, train=train, validation=validation, seed=seed)
            for seed in SEEDS
        }
        arms = {seed: fit.score(test.features) for seed, fit in fits.items()}
        graded = grade(
            test.outcomes,
            arms | {"rival": rival},
            entities=test.entities,
            task=task,
            metrics=[metric],
            class_weights={seed: fit.weights_by_class for seed, fit in fits.items()},
            resamples=400,
        )
        differences = [graded.difference(arm, "rival", metric) for arm in arms]
        width = differences[0].upper - differences[0].lower
        yield name, [each.first.value for each in differences], width


def rival_of(task: str, train: pl.DataFrame, test: pl.DataFrame, outcomes: Examples) -> Scores:
    """The demo's model, which is close to the checks. For spend and tiers, it is rescaled."""
    if task == "binary":
        return test["score"].to_numpy()
    scores = Examples(train.select("score"), outcomes.outcomes, outcomes.entities)
    return fit_check("recency", task=task, train=scores, validation=scores).score(test)


def backtest_verdicts(api: Api) -> set[str]:
    """The distinct results of the demo's model against the checks, over the run's seeds."""
    [repurchase, _], _, _ = declare(api)
    body = {
        "protocol_id": api.protocol([repurchase], [], reference_checks=CHECKS),
        "dataset_id": api.build([repurchase])["dataset_id"],
        "model_id": api.model(cdnow("gbdt")),
        "origins": TIMES[1:],
    }
    results = set()
    for seed in SEEDS:
        started = api.create("backtests", body | {"seed": seed})
        verdict = api.wait(f"backtests/{started['backtest_id']}")["verdict"]
        each = (f"{c['arm']} {c['arm_value']:.6f} {c['decision']}" for c in verdict["criteria"])
        results.add(f"{verdict['overall']}: {', '.join(each)}")
    return results


def main() -> int:
    targets = read("labels", "observed_at").with_columns(read("gbdt", "scored_at")["score"])
    features = features_of(targets)
    print("| Split | Label | Check | Mean | Range | Of the interval |\n|---|---|---|--:|--:|--:|")
    shares = []
    for split, conditions in SPLITS.items():
        rows = [targets.select(each).to_series() for each in conditions]
        parts = [targets.filter(each) for each in rows]
        for task, label in LABELS.items():
            train, validation, test = (
                Examples(
                    features.filter(at), part[label].to_numpy(), part["customer_id"].to_numpy()
                )
                for at, part in zip(rows, parts, strict=True)
            )
            rival = rival_of(task, parts[0], parts[2], train)
            for name, values, width in measure(task, train, validation, test, rival):
                shares.append(np.ptp(values) / width)
                numbers = f"{np.mean(values):.4f} | {np.ptp(values):.4f} | {shares[-1]:.0%}"
                print(f"| {split} | {label} | `{name}` | {numbers} |", flush=True)
    with TemporaryDirectory() as scratch, Installation(Path(scratch)).api() as (_, api):
        verdicts = backtest_verdicts(api)
    print("\nBacktests under ten seeds:", *sorted(verdicts), sep="\n- ")
    return int(max(shares) >= MOST_OF_THE_INTERVAL or len(verdicts) > 1)


if __name__ == "__main__":
    sys.exit(main())
