from django.contrib import admin

from comparators.models import Comparator, ScoreFile
from comparators.services import request_revalidation
from tessera_core.console import RecordAdmin, action, admin_of, has_failed


@admin.register(ScoreFile)
class ScoreFileAdmin(RecordAdmin):
    columns = ("row_count", "entity_count")


@admin.register(Comparator)
class RevalidatingAdmin(ScoreFileAdmin):
    @action(
        "Revalidate",
        "A failed file is read again, with the same mapping and today's limits.",
        when=has_failed,
    )
    def revalidate(self, by: str, score_file: ScoreFile) -> ScoreFile:
        return request_revalidation(admin_of(score_file.environment, by), self.model, score_file.id)
