from typing import IO, Any, Unpack

from rest_framework import serializers
from rest_framework.decorators import action

from evaluations.api import Models
from evaluations.models import Model
from tessera_core.projects.models import Role
from tessera_core.web.archiving import ArchivableCollection
from tessera_core.web.fields import Text
from tessera_core.web.serializers import BackgroundResource, DownloadQuery
from tessera_core.web.viewsets import downloads, writes
from tessera_flows.deliveries.declarations import DeliveryTerms, NewDelivery, Promotion
from tessera_flows.deliveries.models import Delivery
from tessera_flows.deliveries.promotion import promote_model
from tessera_flows.deliveries.services import download_delivery, request_delivery


class PromotableModels(Models):
    @action(["POST"], detail=True, url_path=":promote")
    @writes(200, role=Role.ADMIN, pending=lambda model: not model["promoted"])
    def promote(self, id: str, **body: Unpack[Promotion]) -> Model:
        """Promote a model whose G1 passed. With no report yet, 202: it is evaluated first."""
        return promote_model(self.actor, id, **body)


class DeliverySerializer(BackgroundResource):
    declaration = DeliveryTerms
    delivery_id = Text(source="id")
    status = serializers.ChoiceField(Delivery.Status.values)
    upload_id = Text(source="scores.upload_id")
    banding_policy_fingerprint = Text(source="protocol.banding_policy_fingerprint")
    entity_count = serializers.IntegerField(source="summary.entity_count", required=False)
    list_size = serializers.IntegerField(source="summary.list_size", required=False)
    alert_budget = serializers.IntegerField(source="summary.alert_budget", required=False)
    entities_without_score = serializers.IntegerField(
        source="summary.entities_without_score", required=False
    )
    entities_not_active = serializers.IntegerField(
        source="summary.entities_not_active", required=False, help_text="By the label's rule."
    )
    rows_after_as_of = serializers.IntegerField(source="summary.rows_after_as_of", required=False)


class Deliveries(ArchivableCollection):
    """Promoted models' ranked lists, with the bands that were measured."""

    queryset = Delivery.objects.select_related("job", "protocol", "scores")
    shape = DeliverySerializer

    @writes(202)
    def create(self, **body: Unpack[NewDelivery]) -> Delivery:
        """Rank the entities. Once the `status` is `ready`, download the delivery's `file`."""
        return request_delivery(self.actor, **body)

    @action(["GET"], detail=True, url_path="/file")
    @downloads(DownloadQuery)
    def file(self, id: str, **query: Any) -> IO[bytes]:
        """`rank`, `entity_id`, `score`, `scored_at`, `band`, `list` and `alert`, from the top."""
        return download_delivery(self.actor, id, **query)
