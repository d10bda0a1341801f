"""A real evaluation on the CDNOW data, through the same services as the API."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

import polars as pl
from django.contrib.auth.models import User
from django.db import connections

from comparators.services import register_comparator
from evaluations.backtests.services import request_backtest
from evaluations.models import Evaluation
from evaluations.services import register_model, request_evaluation
from protocols.services import declare_protocol
from protocols.terms import BandingTerms
from tessera_core.jobs.models import JobSubject
from tessera_core.learners import CHECKS
from tessera_core.projects.access import Actor
from tessera_core.projects.models import Project, Role
from tessera_core.projects.services import create_user
from tessera_flows.monitors.models import Monitor
from tessera_site.client.uploading import Progress
from tessera_site.demo import records
from tessera_site.demo.records import HORIZON_DAYS, SLICE_COLUMNS
from tessera_site.demo.replay import replay

CREDIT = (
    "Which of 23,570 CDNOW customers will buy again within 90 days?\n"
    "A new model, gbdt, meets two scores in use today: recency and bgnbd.\n"
    "The data is Fader and Hardie's (2001). The money is made up: $10 a buyer, $3 a contact.\n"
    "On the site, Backtests has this test by quarter. Evaluations also has the scores as\n"
    "rankings of spend, and gbdt against Tessera's own checks (two beat it)."
)
USERNAME = "tessera-demo"

_VALUE_MODEL = {"value_per_positive": 10, "cost_per_contact": 3}
_POLICY: BandingTerms = {
    "bands": [
        {"band": "high", "min_score": 0.7},
        {"band": "medium", "min_score": 0.4},
        {"band": "low", "min_score": 0.0},
    ],
    "list_size": 2000,
    "alert_budget": 500,
}
_NO_WORSE_FOR_REGULARS = {
    "id": "regulars",
    "kind": "non_inferiority",
    "metric": "auc",
    "margin": 0.01,
    "slice": {"column": "purchases_so_far", "value": "5 or more"},
}
# The score files are for the last three. The reference checks learn from the first three.
PREDICTION_TIMES = [
    datetime(year, month, 1, tzinfo=UTC)
    for year, month in ((1997, 5), (1997, 6), (1997, 7), (1997, 10), (1998, 1), (1998, 4))
]


def run_demo(actor: Actor, show: Progress) -> tuple[Evaluation, Monitor]:
    """Gives the main evaluation and the replay's monitor. It also leaves the rest of CREDIT."""
    show("Reading the purchases", 0.0)
    events = records.shipped("events")
    purchases = records.source(
        actor, "purchases", "events", events, occurred_at="occurred_at", values=["cds", "amount"]
    )
    known = outcomes(events)
    table = records.source(actor, "outcomes", "table", known.write_csv().encode())
    repurchased = records.label(actor, table, "repurchased_90d", "binary")
    spend = records.label(actor, table, "spend_90d", "regression")
    show("Reading the scores", 0.15)
    recency, bgnbd = (
        records.finished(register_comparator(actor, **records.score_file(actor, name))).id
        for name in ("recency", "bgnbd")
    )
    model_id = records.finished(register_model(actor, **records.score_file(actor, "gbdt"))).id

    def protocol(name: str, label_id: str, metrics: list[str], **terms: Any) -> str:
        return declare_protocol(
            actor,
            name=f"CDNOW {name}",
            provenance="exploratory",
            label_ids=[label_id],
            metrics=metrics,
            banding_policy=_POLICY,
            **terms,
        ).id

    def evaluation(protocol_id: str, dataset_id: str) -> Evaluation:
        return request_evaluation(
            actor, model_id=model_id, protocol_id=protocol_id, dataset_id=dataset_id
        )

    both = [recency, bgnbd]
    of_spend = protocol("spend, as a ranking", spend, ["value_capture@10pct"], comparator_ids=both)
    in_money: dict[str, Any] = {"metrics": ["auc", "net_value@list"], "value_model": _VALUE_MODEL}
    quarterly = protocol(
        "repurchase, each quarter",
        repurchased,
        **in_money,
        comparator_ids=[],
        comparator_slots=["today"],
        slices=SLICE_COLUMNS,
        rules=[_NO_WORSE_FOR_REGULARS],
    )
    main = protocol(
        "repurchase", repurchased, **in_money, comparator_ids=both, slices=SLICE_COLUMNS
    )
    checked = protocol(
        "repurchase, against the reference checks",
        repurchased,
        ["auc"],
        comparator_ids=[],
        reference_checks=CHECKS,
    )
    show("Building the test sets. A first run also compiles.", 0.2)
    with_features = records.dataset(actor, repurchased, [purchases])
    show("Fitting the reference checks", 0.35)
    # With no events there are no checks to fit, and these scores are no forecasts of dollars.
    with _aside(evaluation(of_spend, records.dataset(actor, spend, []))):
        records.finished(evaluation(checked, with_features))
    show("Replaying the quarters", 0.7)
    monitor = replay(actor, known, _POLICY)
    show("Grading", 0.85)
    terms: Any = {"protocol_id": quarterly, "dataset_id": with_features, "slots": {"today": bgnbd}}
    with _aside(request_backtest(actor, model_id=model_id, **terms)):
        return records.finished(evaluation(main, with_features)), monitor


@contextmanager
def _aside(subject: JobSubject) -> Iterator[None]:
    """Runs its job in another thread meanwhile."""
    with ThreadPoolExecutor(1) as thread:
        done = thread.submit(records.finished, subject)
        thread.submit(connections.close_all)
        yield
    done.result()


def demo_user(project: Project, *, by: str) -> User:
    return User.objects.filter(username=USERNAME).first() or create_user(
        USERNAME, password=None, project=project, role=Role.VIEWER, superuser=False, by=by
    )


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
