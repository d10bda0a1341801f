from typing import IO, Unpack

from rest_framework.decorators import action

from tessera_core.web.archiving import ArchivableCollection
from tessera_core.web.viewsets import downloads, writes
from tessera_flows.suites import services
from tessera_flows.suites.declarations import NewCaseRun, NewComparison
from tessera_flows.suites.models import CaseRun, Comparison
from tessera_flows.suites.serializers import (
    CaseRunSerializer,
    ChangesQuery,
    ComparisonQuery,
    ComparisonSerializer,
)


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
