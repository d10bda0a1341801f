from django.contrib import admin

from comparators.admin import RevalidatingAdmin
from evaluations.models import Artifact, Evaluation, Model, Verification
from evaluations.services import relaunch_evaluation, request_verification
from tessera_core.console import RecordAdmin, action, admin_of, has_failed

admin.site.register(Model, RevalidatingAdmin)


@admin.register(Evaluation)
class EvaluationAdmin(RecordAdmin):
    columns = ("basis", "overall", "gate")
    list_filter = ("overall",)
    search_fields = ("protocol__name", "model__name")
    has_page = True

    @action(
        "Relaunch",
        "A failed evaluation runs again. If a deletion has changed its inputs, a new one starts.",
        when=has_failed,
    )
    def relaunch(self, by: str, evaluation: Evaluation) -> Evaluation:
        return relaunch_evaluation(admin_of(evaluation.environment, by), evaluation.id)

    @action(
        "Verify",
        "The report is computed again from its inputs and compared. The stored one never changes.",
        when=lambda evaluation: evaluation.status == Evaluation.Status.SUCCEEDED,
    )
    def verify(self, by: str, evaluation: Evaluation) -> Verification:
        return request_verification(admin_of(evaluation.environment, by), evaluation.id)


@admin.register(Artifact)
class ArtifactAdmin(RecordAdmin):
    columns = ("evaluation",)
    environment_path = "evaluation__environment"


@admin.register(Verification)
class VerificationAdmin(RecordAdmin):
    columns = ("evaluation", "outcome")
