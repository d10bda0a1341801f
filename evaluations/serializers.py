from typing import Any

import msgspec
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from comparators.api import ValidatedScores
from evaluations.backtests.schema import BacktestReport
from evaluations.declarations import NewBaselineEvaluation, NewModel
from evaluations.models import Evaluation, Verification
from evaluations.report.schema import REPORT_TYPES
from tessera_core.web.fields import Text
from tessera_core.web.paging import PageQuery
from tessera_core.web.serializers import BackgroundResource, Shape
from tessera_core.wording import OVERALL

_REPORT_COMPONENT = "#/components/schemas/report.{name}"
(*_REPORTS, _), _REPORT_PARTS = msgspec.json.schema_components(
    [*REPORT_TYPES.values(), BacktestReport], ref_template=_REPORT_COMPONENT
)


def report_part(name: str) -> dict[str, str]:
    return {"$ref": _REPORT_COMPONENT.format(name=name)}


def add_report_components(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    """A drf-spectacular hook that puts the report's JSON Schema into the OpenAPI schema."""
    result["components"]["schemas"] |= {f"report.{n}": part for n, part in _REPORT_PARTS.items()}
    return result


class ModelSerializer(ValidatedScores):
    declaration = NewModel
    model_id = Text(source="id")
    promoted = serializers.BooleanField()
    promotion_status = serializers.ChoiceField(["pending", "promoted", "refused"], required=False)
    report_id = Text(source="promotion_id", required=False, help_text="The one it is promoted on.")


class AttemptsSerializer(Shape):
    model_evaluations = serializers.IntegerField(
        help_text="How many, seeds included, have graded these labels at these target times."
    )
    before_protocol = serializers.BooleanField(
        help_text="Whether one did so before this protocol was declared."
    )


class ProofEvaluation(BackgroundResource):
    declaration = NewBaselineEvaluation
    report_id = Text(source="id")
    basis = serializers.ChoiceField(Evaluation.Basis.values)
    protocol_id = Text(required=False)
    model_id = Text(required=False)
    status = serializers.ChoiceField(Evaluation.Status.values)
    estimated_seconds = serializers.FloatField()
    gate = serializers.ChoiceField(Evaluation.Gate.values, required=False, help_text="G1.")
    overall = serializers.ChoiceField(list(OVERALL), required=False)
    title = Text(required=False, help_text="The verdict in a few words, true to its rules.")
    fingerprint = Text(required=False, help_text="Of the report, as RFC 8785 canonical JSON.")
    attempts = AttemptsSerializer()


@extend_schema_field({"oneOf": list(_REPORTS)})
class ReportField(serializers.CharField):
    def to_representation(self, value: str) -> Any:
        return msgspec.json.decode(value) if value else None


class ProofEvaluationDetail(ProofEvaluation):
    report = ReportField(source="report_json", required=False)


class EvaluationQuery(PageQuery):
    protocol_id = Text(required=False)
    model_id = Text(required=False)
    dataset_id = Text(required=False)
    status = serializers.ChoiceField(Evaluation.Status.values, required=False)


class VerificationSerializer(BackgroundResource):
    verification_id = Text(source="id")
    report_id = Text(source="evaluation_id")
    status = serializers.ChoiceField(Verification.Status.values)
    outcome = serializers.ChoiceField(Verification.Outcome.values, required=False)
    explanation = serializers.CharField(required=False)
    fingerprint = Text(source="evaluation.fingerprint")
    recomputed_fingerprint = Text(required=False)
