from typing import Any, Unpack

from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from tessera_core.declarations import inline_schema
from tessera_core.web.archiving import ArchivableCollection
from tessera_core.web.fields import DateTime, Text, json_field
from tessera_core.web.paging import PageQuery
from tessera_core.web.serializers import BackgroundResource, Shape
from tessera_core.web.viewsets import Collection, writes
from tessera_flows.deliveries.api import ScoreFinding
from tessera_flows.monitors import services
from tessera_flows.monitors.declarations import NewBatches, NewMonitor, PeriodResult
from tessera_flows.monitors.models import Batch, Monitor, Period


class NoticeSerializer(Shape):
    reason = Text()
    message = serializers.CharField()


class MonitorSerializer(BackgroundResource):
    declaration = NewMonitor

    monitor_id = Text(source="id")
    report_id = Text(source="evaluation_id")
    model_id = Text()
    status = serializers.ChoiceField(Monitor.Status.values, help_text="Of its job.")
    state = serializers.ChoiceField(Monitor.State.values)
    headline = serializers.CharField(required=False)
    notices = NoticeSerializer(many=True)
    batch_ids = serializers.ListField(
        child=Text(), required=False, help_text="Of the files just added."
    )


class PeriodSerializer(Shape):
    origin = DateTime(help_text="The time of its first scores.")
    status = serializers.ChoiceField(Period.Status.values)
    why = serializers.CharField(required=False, help_text="It is awaited, or was not judged.")
    matures_at = DateTime()
    sealed = serializers.BooleanField(source="is_sealed")
    times_graded = serializers.IntegerField()
    result = json_field(inline_schema(PeriodResult), source="plain_result", required=False)


class MonitorDetail(MonitorSerializer):
    periods = PeriodSerializer(many=True)


class DriftSerializer(Shape):
    start = DateTime(help_text="Of the period.")
    n_entities = serializers.IntegerField()
    coverage = serializers.FloatField(help_text="As a multiple of the graded file's entities.")
    psi = serializers.FloatField()
    turnover = serializers.FloatField(
        required=False, help_text="The share of the list that is new."
    )
    findings = ScoreFinding(many=True)


class BatchSerializer(BackgroundResource):
    batch_id = Text(source="id")
    monitor_id = Text()
    role = serializers.ChoiceField(Batch.Role.values)
    name = Text()
    status = serializers.ChoiceField(Batch.Status.values)
    delivery_id = Text(required=False)
    drift = DriftSerializer(many=True)
    updated_at = None  # type: ignore[assignment]


class BatchQuery(PageQuery):
    monitor_id = Text(required=False)


class Batches(Collection):
    """The files of scores and outcomes that monitors have."""

    queryset = Batch.objects.defer("days")
    shape = BatchSerializer
    list_query = BatchQuery

    @action(["POST"], detail=True, url_path=":withdraw")
    @writes(200)
    def withdraw(self, id: str) -> Batch:
        """Its periods are graded again without it."""
        return services.withdraw_batch(self.actor, id)


class Monitors(ArchivableCollection):
    """Verdicts that keep being tested. Archiving one stops it."""

    queryset = Monitor.objects.select_related("job")
    shape = MonitorSerializer
    detail_shape = MonitorDetail

    def retrieve(self, request: Request, id: str) -> Response:
        services.run_if_due(self.actor.get(self.records(), id))
        return super().retrieve(request, id)

    @writes(202)
    def create(self, **body: Unpack[NewMonitor]) -> Monitor:
        """Monitor a report's model, under its protocol."""
        return services.create_monitor(self.actor, **body)

    @action(["POST"], detail=True, url_path=":add")
    @writes(202)
    def add(self, id: str, **body: Unpack[NewBatches]) -> Monitor:
        """Add scores or outcomes. Once the monitor is `ready`, each batch says if it was read."""
        self._added = [each.id for each in services.add_batches(self.actor, id, **body)]
        return self.actor.get(Monitor.objects.all(), id)

    def annotate(self, records: Any) -> None:
        for monitor in records:
            monitor.batch_ids = getattr(self, "_added", None)
