from typing import Any

import msgspec
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from tessera_core.datasets.serializers.sources import Condition, Conditions
from tessera_core.web.fields import EntityType, Text
from tessera_core.web.paging import PageQuery
from tessera_core.web.serializers import BackgroundResource, DownloadQuery, Shape
from tessera_flows.suites.models import CaseRun, Comparison
from tessera_flows.suites.policy import Policy
from tessera_flows.suites.results import Decided, Measured, Notice


def _schema_of(kind: Any) -> Any:
    """The JSON Schema of a msgspec type, with every reference written out in place."""
    [schema], parts = msgspec.json.schema_components([kind], ref_template="{name}")

    def inlined(node: Any) -> Any:
        if isinstance(node, dict):
            if "$ref" in node:
                return inlined(parts[node["$ref"]])
            return {key: inlined(value) for key, value in node.items()}
        return [inlined(each) for each in node] if isinstance(node, list) else node

    return inlined(schema)


def _typed(kind: Any, **options: Any) -> serializers.Field[Any, Any, Any, Any]:
    """A part of a result, described by the type that holds it."""

    @extend_schema_field(_schema_of(kind))
    class Typed(serializers.Field[Any, Any, Any, Any]):
        def to_representation(self, value: Any) -> Any:
            return msgspec.to_builtins(value)

    return Typed(required=False, **options)


_POLICY_SCHEMA = _schema_of(Policy) | {"required": ["version", "rules"]}


@extend_schema_field({"oneOf": [_POLICY_SCHEMA, {"type": "string"}]})
class PolicyField(serializers.JSONField):
    """The service checks it, so that every interface names a faulty rule in the same way."""


class CaseRunOptions(Shape):
    name = Text(max_length=255, required=False, help_text="Default: the file's name.")
    entity_type = EntityType(required=False)
    id_column = Text(max_length=255, required=False, help_text="Default: found by its name.")
    where = Conditions(
        child=Condition(), required=False, max_length=20, help_text="What a row must satisfy."
    )


class NewCaseRun(CaseRunOptions):
    upload_id = Text(help_text="CSV, JSON or Parquet. Its bytes are discarded once read.")


class CaseColumn(Shape):
    name = Text()
    kind = Text(help_text="`rate`, `score`, `empty`, or `other` for a column that is not a metric.")
    fault = serializers.CharField(required=False, help_text="Why it is not one.")
    is_share = serializers.BooleanField(required=False, help_text="A score made of verdicts.")
    marks_errors = serializers.BooleanField(required=False, help_text="It made cases missing.")


class CaseRunSerializer(BackgroundResource, NewCaseRun):
    case_run_id = Text(source="id")
    run_id = Text(source="id", help_text="The same, under the name that comparisons use.")
    status = serializers.ChoiceField(CaseRun.Status.values)
    fingerprint = Text(required=False, help_text="Of the content, in any order and format.")
    columns = CaseColumn(many=True)
    row_count = serializers.IntegerField(required=False, help_text="Those that satisfied `where`.")
    case_count = serializers.IntegerField(required=False)
    error_count = serializers.IntegerField(required=False)
    excluded_count = serializers.IntegerField(required=False)
    group_count = serializers.IntegerField(required=False)
    erased_count = serializers.IntegerField()


class NewComparison(Shape):
    candidate_run_id = Text()
    baseline_run_id = Text()
    policy = PolicyField(help_text="The policy as an object, or as YAML text.")


class ComparisonSerializer(BackgroundResource, NewComparison):
    comparison_id = Text(source="id")
    candidate_run_id = Text(source="candidate_id")
    baseline_run_id = Text(source="baseline_id")
    fingerprint = Text()
    status = serializers.ChoiceField(Comparison.Status.values)
    changed_by_erasure = serializers.BooleanField(help_text="A run has lost cases since.")
    overall = Text(required=False, help_text="`pass`, `fail` or `inconclusive`.")
    exit_code = serializers.IntegerField(source="result.exit_code", required=False)
    paired = serializers.IntegerField(source="result.paired", required=False)
    metrics = _typed(dict[str, Measured], source="result.metrics")
    decisions = _typed(list[Decided], source="result.decisions")
    unmeasured = _typed(list[str], source="result.unmeasured")
    warnings = _typed(list[Notice], source="result.warnings")


class ComparisonQuery(PageQuery):
    fingerprint = Text(required=False)
    candidate_run_id = Text(source="candidate_id", required=False)
    baseline_run_id = Text(source="baseline_id", required=False)
    status = serializers.ChoiceField(Comparison.Status.values, required=False)

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        """A fingerprint names one comparison, as an id does."""
        return {"archived": "all"} | attrs if "fingerprint" in attrs else attrs


class ChangesQuery(DownloadQuery):
    metric = Text(required=False, help_text="Default: every metric that was measured.")
