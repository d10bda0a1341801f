"""This app's part in a deletion."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from django.db.models import QuerySet
from django.dispatch import receiver

from tessera_core.entities.holders import (
    Holder,
    JobInputs,
    Reader,
    find_holders,
    find_readers,
    inputs_of,
)
from tessera_core.uploads.models import Upload
from tessera_flows.deliveries.models import Delivery


@receiver(find_holders)
def ranked_lists(environment_id: str, **_: Any) -> Iterator[Holder]:
    from tessera_flows.deliveries.ranking import DeliveryHolder  # Loads polars.

    deliveries = Delivery.objects.filter(environment=environment_id).exclude(storage_key="")
    return map(DeliveryHolder, deliveries.select_related("label__source", "scores"))


@receiver(find_readers)
def exclusions(uploads: QuerySet[Upload], **_: Any) -> list[Reader]:
    return [
        Reader(str(e.exclusions_id), e.label.entity_type, e.exclusions_reading, partial(_move, e))
        for e in Delivery.objects.filter(exclusions__in=uploads).select_related("label")
    ]


@inputs_of.register
def _of_delivery(delivery: Delivery) -> JobInputs:
    uploads = delivery.scores.upload_id, delivery.model.upload_id, delivery.exclusions_id
    return JobInputs(list(filter(None, uploads)))


def _move(delivery: Delivery, upload: Upload) -> None:
    Delivery.objects.filter(id=delivery.id).update(exclusions=upload)
