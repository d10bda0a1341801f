"""The job that ranks a delivery, by the join, the order and the policy that grading uses."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from django.db import transaction

from comparators.matching import match
from comparators.scores import read_scores
from metrics_core.ranking import rank
from tessera_core.canonical import rfc3339
from tessera_core.datasets.events.activity import active_entities
from tessera_core.entities.coordination import after_erasures
from tessera_core.entities.holders import Erased, Holder, Order
from tessera_core.entities.models import Part
from tessera_core.entities.scope import IdKind
from tessera_core.jobs.failures import JobFailure
from tessera_core.jobs.runner import Attempt, finish
from tessera_core.uploads import storage
from tessera_core.uploads.frames import load_frame, store_frame
from tessera_flows.deliveries.models import Delivery


@after_erasures
def deliver(delivery: Delivery, attempt: Attempt) -> None:
    finish(delivery.scores)
    if delivery.scores.failure:
        raise JobFailure.of_record(delivery.scores.failure)
    scored, counts = _scores_as_of(delivery)
    ranked = rank(scored["score"].to_numpy(), delivery.protocol.banding_policy)
    place = pl.Series("rank", np.arange(1, scored.height + 1))
    table = pl.DataFrame([place, *scored[ranked.order]]).with_columns(
        band=pl.Series(ranked.band_names).gather(ranked.band),
        list=place <= ranked.list_size,
        alert=place <= ranked.alert_budget,
    )
    with storage.drafts(delivery) as files:
        stored = store_frame(files, table)
        attempt.succeed(
            status=Delivery.Status.READY,
            storage_key=stored.key,
            file_fingerprint=stored.fingerprint,
            summary={**counts, "list_size": ranked.list_size, "alert_budget": ranked.alert_budget},
        )


class DeliveryHolder(Holder):
    def __init__(self, delivery: Delivery) -> None:
        super().__init__(delivery.id)
        self._delivery = delivery

    @property
    def kinds(self) -> list[IdKind]:
        label, scores = self._delivery.label, self._delivery.scores
        columns = label.source.column_mapping["entity_id"], scores.reading.name
        return [IdKind(label.entity_type, columns)]

    def scan(self, columns: tuple[str, ...], consume: Callable[[pl.Series], None]) -> None:
        consume(self._table()["entity_id"])

    def erase(self, order: Order) -> None:
        """Everyone else keeps the rank and the band that was delivered."""
        delivery, table = self._delivery, self._table()
        rest = table.filter(~pl.col("entity_id").is_in(order.found_anywhere))
        if rest.height == table.height:
            return
        with storage.drafts(delivery) as files:
            stored = store_frame(files, rest)
            with transaction.atomic():
                order.record(Erased(Part.Outcome.REWRITTEN, table.height - rest.height))
                Delivery.objects.filter(id=delivery.id).update(
                    storage_key=stored.key,
                    file_fingerprint=stored.fingerprint,
                    summary=(delivery.summary or {}) | {"entity_count": rest.height},
                )

    def _table(self) -> pl.DataFrame:
        stored = storage.StoredFile(self._delivery.storage_key, self._delivery.file_fingerprint)
        return load_frame(stored, owner_id=self.subject_id)


def _scores_as_of(delivery: Delivery) -> tuple[pl.DataFrame, dict[str, int]]:
    """Each entity's latest score by then, in id order, and counts of what that left out."""
    scores = read_scores(delivery.scores)
    everyone = scores.keys.select(
        pl.col("entity").drop_nulls().unique().sort(), time=delivery.as_of
    )
    scored_count = everyone.height
    active = active_entities(delivery.label, delivery.as_of)
    if active is not None:
        everyone = everyone.filter(pl.col("entity").is_in(active.implode()))
        if everyone.is_empty():
            raise JobFailure(
                "no_active_entities",
                f"The label {delivery.label.name!r} is for entities with a recent event, and none "
                "of those has a score. Check the list's time, and that the ids are the source's.",
            )
    matched = match(everyone, scores, as_of_until=rfc3339(delivery.as_of))
    columns: Any = delivery.scores.columns_for(delivery.label_id)
    scored = pl.DataFrame(
        {
            "entity_id": everyone["entity"],
            "score": matched.aligned(columns[delivery.of_class] if delivery.of_class else columns),
            "scored_at": scores.keys["as_of"].gather(matched.source_rows),
        }
    ).drop_nans("score")
    if scored.is_empty():
        raise JobFailure(
            "no_scores_by_as_of",
            "No entity has a score from `as_of` or before. Give a later `as_of`, or other scores.",
        )
    return scored, {
        "entity_count": scored.height,
        "entities_without_score": everyone.height - scored.height,
        "rows_after_as_of": matched.n_rows_set_aside,
        **({} if active is None else {"entities_not_active": scored_count - everyone.height}),
    }
