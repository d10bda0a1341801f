from typing import Any, Unpack

import msgspec
from rest_framework import serializers

from evaluations.api import EvaluationQuery, report_part
from evaluations.backtests.contents import EXPORTS
from evaluations.backtests.models import Backtest
from evaluations.backtests.services import request_backtest
from evaluations.declarations import NewBacktest
from evaluations.exporting import export_route
from tessera_core.web.archiving import ArchivableCollection
from tessera_core.web.fields import AnyField, DateTime, Text, json_field
from tessera_core.web.serializers import BackgroundResource
from tessera_core.web.viewsets import writes
from tessera_core.wording import OVERALL


class BacktestSerializer(BackgroundResource):
    declaration = NewBacktest
    backtest_id = Text(source="id")
    status = serializers.ChoiceField(Backtest.Status.values)
    origins = serializers.ListField(child=DateTime(), help_text="Empty if left to the data.")
    estimated_seconds = serializers.FloatField()
    overall = serializers.ChoiceField(list(OVERALL), required=False)
    title = Text(required=False)
    fingerprint = Text(required=False, help_text="Of the JSON export, in its RFC 8785 form.")


def _block(name: str, *, many: bool = False) -> AnyField:
    schema = {"type": "array", "items": report_part(name)} if many else report_part(name)
    return json_field(schema, required=False)


class BacktestDetail(BacktestSerializer):
    model_backtests = serializers.IntegerField(
        help_text="How many, other origins and seeds included, have graded these outcomes."
    )
    model_name = Text(required=False)
    model_fingerprint = Text(required=False)
    evaluation_basis = _block("Basis")
    comparators = _block("ComparatorBlock", many=True)
    periods = _block("PeriodReport", many=True)
    verdict = _block("PooledVerdict")
    warnings = _block("Warning", many=True)

    def to_representation(self, instance: Any) -> dict[str, Any]:
        report: dict[str, Any] = msgspec.json.decode(instance.report_json or "{}")
        return super().to_representation(instance) | report


class Backtests(ArchivableCollection):
    """One protocol over several periods of time, and their pooled verdict."""

    queryset = Backtest.objects.select_related("job").defer("report_json")
    shape = BacktestSerializer
    detail_shape = BacktestDetail
    list_query = EvaluationQuery
    export = export_route(EXPORTS)

    @writes(202)
    def create(self, **body: Unpack[NewBacktest]) -> Backtest:
        """Grade each period. A repeat returns the same backtest, and relaunches it if it failed."""
        return request_backtest(self.actor, **body)
