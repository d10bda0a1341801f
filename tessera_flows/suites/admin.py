from django.contrib import admin

from tessera_core.console import RecordAdmin, action, admin_of, has_failed
from tessera_flows.suites.models import CaseRun, Comparison
from tessera_flows.suites.services import request_comparison


@admin.register(CaseRun)
class CaseRunAdmin(RecordAdmin):
    columns = ("case_count", "error_count")
    has_page = True


@admin.register(Comparison)
class ComparisonAdmin(RecordAdmin):
    columns = ("overall", "candidate", "baseline")
    has_page = True

    @action("Relaunch", "The runs are compared again, as they are now.", when=has_failed)
    def relaunch(self, by: str, comparison: Comparison) -> Comparison:
        return request_comparison(
            admin_of(comparison.environment, by),
            candidate_run_id=comparison.candidate_id,
            baseline_run_id=comparison.baseline_id,
            policy=comparison.policy,
        )
