from typing import IO, Any, Unpack

from rest_framework import serializers
from rest_framework.decorators import action

from tessera_core.declarations import inline_schema
from tessera_core.web.archiving import ArchivableCollection
from tessera_core.web.fields import AnyField, Text, json_field
from tessera_core.web.paging import PageQuery
from tessera_core.web.serializers import BackgroundResource, DownloadQuery, Shape
from tessera_core.web.viewsets import downloads, writes
from tessera_flows.suites import services
from tessera_flows.suites.declarations import NewCaseRun, NewComparison
from tessera_flows.suites.models import CaseRun, Comparison
from tessera_flows.suites.results import Decided, Measured, Notice


def _typed(kind: Any, **options: Any) -> AnyField:
    return json_field(inline_schema(kind), required=False, **options)


class CaseColumn(Shape):
    name = Text()
    kind = Text(help_text="`rate`, `score`, `empty`, or `other` for a column that is not a metric.")
    fault = serializers.CharField(required=False, help_text="Why it is not one.")
    is_share = serializers.BooleanField(required=False, help_text="A score made of verdicts.")
    marks_errors = serializers.BooleanField(required=False, help_text="It made cases missing.")


class CaseRunSerializer(BackgroundResource):
    declaration = NewCaseRun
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


class ComparisonSerializer(BackgroundResource):
    declaration = NewComparison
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


class CaseRuns(ArchivableCollection):
    """Runs of a test suite, with a row for each case."""

    queryset = CaseRun.objects.select_related("job")
    shape = CaseRunSerializer

    @writes(202)
    def create(self, **body: Unpack[NewCaseRun]) -> CaseRun:
        """Register an upload as a case run. Poll it until its `status` is `ready` or `failed`."""
        return services.register_case_run(self.actor, **body)


class Comparisons(ArchivableCollection):
    """Two case runs, paired case by case and judged by a policy's rules."""

    queryset = Comparison.objects.select_related("job", "candidate", "baseline")
    shape = ComparisonSerializer
    list_query = ComparisonQuery

    @writes(202)
    def create(self, **body: Unpack[NewComparison]) -> Comparison:
        """Compare two runs. Poll it until its `status` is `succeeded` or `failed`."""
        return services.request_comparison(self.actor, **body)

    @action(["GET"], detail=True, url_path="/changes")
    @downloads(ChangesQuery)
    def changes(self, id: str, *, format: str, metric: str | None = None) -> IO[bytes]:
        """The cases whose result differs between the runs, or is missing from one."""
        from tessera_core.uploads.frames import download_of  # Loads polars.

        return download_of(
            services.changed_cases(self.actor, id, metric=metric), file_format=format
        )
