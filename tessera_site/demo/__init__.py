"""A real evaluation on the CDNOW data, through the same services as the API."""

import lzma
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from io import BytesIO
from typing import Any, Literal, TypeVar, cast

import polars as pl
from django.contrib.auth.models import User
from django.db import connections

from comparators.services import register_comparator
from evaluations.backtests.services import request_backtest
from evaluations.models import Evaluation
from evaluations.services import register_model, request_evaluation
from metrics_core.registry import Task
from protocols.services import declare_protocol
from protocols.terms import BandingTerms
from tessera_core.datasets import services as datasets
from tessera_core.datasets.declarations import SourceMapping, Split
from tessera_core.jobs.models import JobSubject
from tessera_core.jobs.runner import finish
from tessera_core.learners import CHECKS
from tessera_core.projects.access import Actor
from tessera_core.projects.models import Project, Role
from tessera_core.projects.services import create_user
from tessera_core.uploads.services import open_upload, receive_bytes
from tessera_site.client.uploading import Progress

CREDIT = (
    "Which of 23,570 CDNOW customers will buy again within 90 days?\n"
    "A new model, gbdt, meets two scores in use today: recency and bgnbd.\n"
    "The data is Fader and Hardie's (2001). The money is made up: $10 a buyer, $3 a contact.\n"
    "On the site, Backtests has this test by quarter. Evaluations has two more reports:\n"
    "the scores as rankings of spend, and gbdt against Tessera's own checks (two beat it)."
)
USERNAME = "tessera-demo"

Subject = TypeVar("Subject", bound=JobSubject)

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
_SPLIT: Split = {"method": "temporal", "test_from": "1997-10-01T00:00:00.000000Z"}
HORIZON_DAYS = 90
# The score files are for the last three. The reference checks learn from the first three.
PREDICTION_TIMES = [
    datetime(year, month, 1, tzinfo=UTC)
    for year, month in ((1997, 5), (1997, 6), (1997, 7), (1997, 10), (1998, 1), (1998, 4))
]
SLICE_COLUMNS = ["first_purchase", "purchases_so_far"]


def run_demo(actor: Actor, show: Progress) -> Evaluation:
    """Gives the main evaluation. It also leaves the backtest and the two others of CREDIT."""
    show("Reading the purchases", 0.0)
    events = _shipped("events")
    purchases = _source(
        actor, "purchases", "events", events, occurred_at="occurred_at", values=["cds", "amount"]
    )
    table = _source(actor, "outcomes", "table", outcomes(events).write_csv().encode())
    repurchased = _label(actor, table, "repurchased_90d", "binary")
    spend = _label(actor, table, "spend_90d", "regression")
    show("Reading the scores", 0.15)
    recency, bgnbd = (
        _finished(register_comparator(actor, **_score_file(actor, name))).id
        for name in ("recency", "bgnbd")
    )
    model_id = _finished(register_model(actor, **_score_file(actor, "gbdt"))).id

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

    def dataset(label_id: str, event_source_ids: list[str]) -> str:
        build = datasets.start_build(
            actor,
            entity_type="customer",
            label_ids=[label_id],
            split=_SPLIT,
            event_source_ids=event_source_ids,
        )
        return _finished(build).id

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
    with_features = dataset(repurchased, [purchases])
    show("Fitting the reference checks", 0.35)
    # With no events there are no checks to fit, and these scores are no forecasts of dollars.
    with _aside(evaluation(of_spend, dataset(spend, []))):
        _finished(evaluation(checked, with_features))
    show("Grading", 0.8)
    terms: Any = {"protocol_id": quarterly, "dataset_id": with_features, "slots": {"today": bgnbd}}
    with _aside(request_backtest(actor, model_id=model_id, **terms)):
        return _finished(evaluation(main, with_features))


@contextmanager
def _aside(subject: JobSubject) -> Iterator[None]:
    """Runs its job in another thread meanwhile."""
    with ThreadPoolExecutor(1) as thread:
        done = thread.submit(_finished, subject)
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


def _source(
    actor: Actor, name: str, kind: Literal["events", "table"], data: bytes, **mapping: Any
) -> str:
    source = datasets.create_source(
        actor,
        name=f"CDNOW {name}",
        entity_type="customer",
        kind=kind,
        column_mapping=cast(SourceMapping, {"entity_id": "customer_id", **mapping}),
    )
    _finished(datasets.complete_upload(actor, _upload(actor, name, data), source_id=source.id))
    return source.id


def _label(actor: Actor, source_id: str, column: str, task: Task) -> str:
    label = datasets.define_label(
        actor,
        name=column,
        entity_type="customer",
        task=task,
        definition={
            "kind": "label_table",
            "source_id": source_id,
            "entity_id_column": "customer_id",
            "observed_at_column": "observed_at",
            "value_column": column,
            "slice_columns": SLICE_COLUMNS,
        },
        maturation_days=HORIZON_DAYS,
    )
    return label.id


def _score_file(actor: Actor, name: str) -> dict[str, Any]:
    return {
        "name": name,
        "upload_id": _upload(actor, name, _shipped(name)),
        "column_mapping": {"entity_id": "customer_id", "as_of": "scored_at", "score": "score"},
    }


def _shipped(name: str) -> bytes:
    return lzma.decompress((files(__name__) / "cdnow" / f"{name}.csv.xz").read_bytes())


def _upload(actor: Actor, name: str, data: bytes) -> str:
    upload = open_upload(actor, file_name=f"{name}.csv", format="csv")
    return receive_bytes(upload, stream=BytesIO(data), size=len(data)).id


def _finished(subject: Subject) -> Subject:
    finish(subject)
    if subject.failure:
        raise RuntimeError(f"{subject.id} failed. {subject.failure['message']}")
    return subject
