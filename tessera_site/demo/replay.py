"""CDNOW's quarters as a team would have lived them: a verdict, a champion, lists and a monitor."""

from datetime import datetime
from functools import cache

import polars as pl

from comparators.services import register_comparator
from evaluations.services import register_model, request_evaluation
from protocols.services import declare_protocol
from protocols.terms import BandingTerms
from tessera_core.canonical import rfc3339
from tessera_core.projects.access import Actor
from tessera_flows.deliveries.promotion import promote_model
from tessera_flows.deliveries.services import request_delivery
from tessera_flows.monitors.models import Monitor
from tessera_flows.monitors.services import add_batches, create_monitor
from tessera_site.demo import records

STORY = (
    "The demo also replays those quarters one by one. In October 1997 gbdt beats recency and\n"
    "becomes the champion. Its January and April lists each hold back a control group, and a\n"
    "monitor grades them, with bgnbd as a challenger. Nobody was really contacted."
)

_CONTROL = 0.2
_SUFFIX = " (replay)"


def replay(actor: Actor, outcomes: pl.DataFrame, policy: BandingTerms) -> Monitor:
    @cache
    def history(name: str) -> pl.DataFrame:
        return pl.read_csv(records.shipped(name), infer_schema=False)

    def scores(name: str, time: datetime) -> bytes:
        is_of_then = pl.col("scored_at").str.starts_with(time.date().isoformat())
        return history(name).filter(is_of_then).write_csv().encode()

    def known(time: datetime) -> bytes:
        return outcomes.filter(observed_at=time).write_csv().encode()

    def sent(name: str, data: bytes) -> str:
        return records.upload(actor, name, data)

    first, *later = outcomes["observed_at"].unique().sort()[-3:]
    table = records.source(actor, f"outcomes{_SUFFIX}", "table", known(first))
    label_id = records.label(actor, table, "repurchased_90d", "binary", _SUFFIX)
    model, today = (
        records.finished(
            register(actor, **records.score_file(actor, name + _SUFFIX, scores(name, first)))
        )
        for register, name in ((register_model, "gbdt"), (register_comparator, "recency"))
    )
    protocol = declare_protocol(
        actor,
        name=f"CDNOW repurchase{_SUFFIX}",
        provenance="exploratory",
        label_ids=[label_id],
        metrics=["auc"],
        comparator_ids=[today.id],
        banding_policy=policy,
    )
    dataset_id = records.dataset(actor, label_id, [])
    report = records.finished(
        request_evaluation(actor, model_id=model.id, protocol_id=protocol.id, dataset_id=dataset_id)
    )
    promote_model(actor, model.id, report_id=report.id)
    monitor = create_monitor(actor, report_id=report.id, name="CDNOW repurchase", every="quarter")
    for time in later:
        fresh = sent("gbdt", scores("gbdt", time))
        records.finished(
            request_delivery(
                actor, model_id=model.id, as_of=rfc3339(time), upload_id=fresh, control=_CONTROL
            )
        )
        add_batches(
            actor,
            monitor.id,
            comparators=[{"upload_id": sent("recency", scores("recency", time))}],
            challengers=[{"upload_id": sent("bgnbd", scores("bgnbd", time)), "name": "bgnbd"}],
            labels={"upload_id": sent("outcomes", known(time))},
        )
        monitor.refresh_from_db()
        records.finished(monitor)
    return monitor
