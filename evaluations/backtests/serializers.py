from typing import Any

import msgspec
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from evaluations.backtests.models import Backtest
from evaluations.backtests.services import MOST_PERIODS
from evaluations.serializers import NewEvaluation, report_part
from tessera_core.web.fields import Distinct, Instant, Text
from tessera_core.web.serializers import BackgroundResource
from tessera_core.wording import OVERALL


class NewBacktest(NewEvaluation):
    model_id = Text(required=False, help_text="Without one, only the bar is measured.")
    origins = Distinct(
        child=Instant(),
        required=False,
        min_length=1,
        max_length=MOST_PERIODS,
        help_text="Where each period begins. Default: every prediction time of the test targets.",
    )


class BacktestSerializer(BackgroundResource, NewBacktest):
    backtest_id = Text(source="id")
    status = serializers.ChoiceField(Backtest.Status.values)
    origins = Distinct(child=Instant(), help_text="Empty if left to the data.")
    estimated_seconds = serializers.FloatField()
    overall = serializers.ChoiceField(list(OVERALL), required=False)
    title = Text(required=False)
    fingerprint = Text(required=False, help_text="Of the JSON export, in its RFC 8785 form.")


def _block(name: str, *, many: bool = False) -> serializers.JSONField:
    schema = {"type": "array", "items": report_part(name)} if many else report_part(name)

    @extend_schema_field(schema)
    class Block(serializers.JSONField):
        pass

    return Block(required=False)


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
