from django.contrib import admin

from tessera_core.console import RecordAdmin, action, admin_of
from tessera_core.datasets.models import Dataset, Label, Occasion, Source, SourceFile, TargetFile
from tessera_core.datasets.services import withdraw_upload
from tessera_core.uploads.models import Upload


@admin.register(Source)
class SourceAdmin(RecordAdmin):
    columns = ("kind", "entity_type")


@admin.register(SourceFile)
class SourceFileAdmin(RecordAdmin):
    columns = ("source", "row_count", "first_event_at", "last_event_at")
    environment_path = "source__environment"

    @action(
        "Withdraw",
        "Later builds leave the file out. Those already made keep it.",
        when=lambda file: file.upload.status == Upload.Status.SYNCED,
    )
    def withdraw(self, by: str, file: SourceFile) -> Upload:
        return withdraw_upload(admin_of(file.source.environment, by), file.upload_id)


@admin.register(Label)
class LabelAdmin(RecordAdmin):
    columns = ("task", "entity_type", "source")


@admin.register(Dataset)
class DatasetAdmin(RecordAdmin):
    columns = ("entity_type",)


@admin.register(TargetFile)
class TargetFileAdmin(RecordAdmin):
    columns = ("dataset", "label")
    environment_path = "dataset__environment"


@admin.register(Occasion)
class OccasionAdmin(RecordAdmin):
    columns = ("target_file", "key")
    environment_path = "target_file__dataset__environment"
