from typing import IO, Any, Unpack

from rest_framework import serializers
from rest_framework.decorators import action

from evaluations.api import Models
from evaluations.models import Model
from tessera_core.projects.models import Role
from tessera_core.web.archiving import ArchivableCollection
from tessera_core.web.fields import DateTime, Text
from tessera_core.web.paging import PageQuery
from tessera_core.web.serializers import BackgroundResource, DownloadQuery, Resource, Shape
from tessera_core.web.viewsets import Collection, downloads, writes
from tessera_flows.deliveries.declarations import DeliveryTerms, NewDelivery, NewPromotion
from tessera_flows.deliveries.models import Delivery, Promotion
from tessera_flows.deliveries.promotion import promote_model, retire, roll_back
from tessera_flows.deliveries.services import download_delivery, request_delivery, withdraw_delivery


class PromotableModels(Models):
    @action(["POST"], detail=True, url_path=":promote")
    @writes(200, role=Role.ADMIN, pending=lambda model: not model["promoted"])
    def promote(self, id: str, **body: Unpack[NewPromotion]) -> Model:
        """Make it the champion of its labels. With no report yet, 202: it is evaluated first."""
        return promote_model(self.actor, id, **body)


class PromotionSerializer(Resource):
    promotion_id = Text(source="id")
    status = serializers.ChoiceField(Promotion.Status.values)
    label = Text(source="label_id")  # type: ignore[assignment]
    label_name = Text(source="label.name")
    model_id = Text()
    model_name = Text(source="model.name")
    report_id = Text(source="evaluation_id")
    promoted_by = Text()
    reason = serializers.CharField(required=False)
    previous_id = Text(required=False, help_text="The promotion that a rollback goes back to.")
    is_restored = serializers.BooleanField(help_text="Whether a rollback brought it back.")
    ended_at = DateTime(required=False)


class PromotionQuery(PageQuery):
    status = serializers.ChoiceField(Promotion.Status.values, required=False)
    label_id = Text(required=False)
    model_id = Text(required=False)


class Promotions(Collection):
    """Each label's champion, and those before it."""

    queryset = Promotion.objects.select_related("label", "model")
    shape = PromotionSerializer
    list_query = PromotionQuery

    @action(["POST"], detail=True, url_path=":rollback")
    @writes(200, role=Role.ADMIN)
    def rollback(self, id: str) -> Promotion:
        """Undo it. The champion that it replaced, if any, is the champion again."""
        return roll_back(self.actor, id)

    @action(["POST"], detail=True, url_path=":retire")
    @writes(200, role=Role.ADMIN)
    def retire(self, id: str) -> Promotion:
        """Leave its label with no champion."""
        return retire(self.actor, id)


class ScoreFinding(Shape):
    name = Text()
    message = serializers.CharField()


def _count(name: str, about: str | None = None) -> serializers.IntegerField:
    return serializers.IntegerField(source=f"summary.{name}", required=False, help_text=about)


class DeliverySerializer(BackgroundResource):
    declaration = DeliveryTerms
    delivery_id = Text(source="id")
    status = serializers.ChoiceField(Delivery.Status.values)
    upload_id = Text(source="scores.upload_id")
    report_id = Text(source="evaluation_id", required=False)
    banding_policy_fingerprint = Text(source="protocol.banding_policy_fingerprint", required=False)
    entity_count = _count("entity_count")
    list_size = _count("list_size", "With those who are held back.")
    alert_budget = _count("alert_budget")
    control_size = _count("control_size")
    entities_without_score = _count("entities_without_score")
    entities_not_active = _count("entities_not_active", "By the label's rule.")
    entities_excluded = _count("entities_excluded")
    rows_after_as_of = _count("rows_after_as_of")
    findings = ScoreFinding(many=True)
    no_values_because = serializers.CharField(source="summary.no_values_because", required=False)
    withdrawn_at = DateTime(required=False)


class Deliveries(ArchivableCollection):
    """Champions' ranked lists, with the bands that were measured."""

    queryset = Delivery.objects.select_related("job", "protocol", "scores")
    shape = DeliverySerializer

    @writes(202)
    def create(self, **body: Unpack[NewDelivery]) -> Delivery:
        """Rank the entities. Once the `status` is `ready`, download the delivery's `file`."""
        return request_delivery(self.actor, **body)

    @action(["POST"], detail=True, url_path=":withdraw")
    @writes(200)
    def withdraw(self, id: str) -> Delivery:
        """Say that nobody was contacted from it, so that monitors leave it out."""
        return withdraw_delivery(self.actor, id)

    @action(["GET"], detail=True, url_path="/file")
    @downloads(DownloadQuery)
    def file(self, id: str, **query: Any) -> IO[bytes]:
        """`rank`, `entity_id`, `score`, `scored_at`, `band`, `list` and `alert`, from the top."""
        return download_delivery(self.actor, id, **query)
