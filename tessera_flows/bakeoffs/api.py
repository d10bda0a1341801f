from typing import Unpack, get_args

from rest_framework import serializers
from rest_framework.decorators import action

from tessera_core.web.archiving import ArchivableCollection
from tessera_core.web.fields import Text
from tessera_core.web.serializers import BackgroundResource, RemedySerializer, Shape
from tessera_core.web.viewsets import writes
from tessera_flows.bakeoffs.declarations import NewBakeoff, Severity
from tessera_flows.bakeoffs.models import Bakeoff
from tessera_flows.bakeoffs.services import start_bakeoff


class ChoiceSerializer(Shape):
    file = Text(required=False)
    role = Text(help_text="Such as `entity_id`, `score`, `task` or `split`.")
    message = serializers.CharField()


class FindingSerializer(Shape):
    check = Text()
    severity = serializers.ChoiceField(get_args(Severity))
    file = Text(required=False)
    label = Text(required=False)  # type: ignore[assignment]
    message = serializers.CharField()
    facts = serializers.DictField()
    remedies = RemedySerializer(many=True, required=False)


class BakeoffSerializer(BackgroundResource):
    bakeoff_id = Text(source="id")
    is_check = serializers.BooleanField()
    status = serializers.ChoiceField(Bakeoff.Status.values)
    choices = ChoiceSerializer(many=True, help_text="What was chosen where the request was silent.")
    findings = FindingSerializer(many=True, required=False)
    report_id = Text(source="evaluation_id", required=False)


class Bakeoffs(ArchivableCollection):
    """From uploads to a verdict in one request."""

    queryset = Bakeoff.objects.select_related("job")
    shape = BakeoffSerializer

    @writes(202)
    def create(self, **body: Unpack[NewBakeoff]) -> Bakeoff:
        """Run the whole sequence. Once it has succeeded, read the evaluation at its `report_id`."""
        return start_bakeoff(self.actor, is_check=False, **body)

    @action(["POST"], detail=False, url_path=":check")
    @writes(202)
    def check(self, **body: Unpack[NewBakeoff]) -> Bakeoff:
        """Find what would stand in the way of a verdict, without revealing one."""
        return start_bakeoff(self.actor, is_check=True, **body)
