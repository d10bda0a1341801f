"""This app's part in a deletion."""

from collections.abc import Iterator
from typing import Any

from django.dispatch import receiver

from tessera_core.entities.holders import Holder, JobInputs, find_holders, inputs_of
from tessera_flows.deliveries.models import Delivery


@receiver(find_holders)
def ranked_lists(environment_id: str, **_: Any) -> Iterator[Holder]:
    from tessera_flows.deliveries.ranking import DeliveryHolder  # Loads polars.

    deliveries = Delivery.objects.filter(environment=environment_id).exclude(storage_key="")
    return map(DeliveryHolder, deliveries.select_related("label__source", "scores"))


@inputs_of.register
def _of_delivery(delivery: Delivery) -> JobInputs:
    return JobInputs([delivery.scores.upload_id])
