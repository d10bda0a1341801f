from django.contrib import admin

from tessera_core.console import RecordAdmin
from tessera_core.jobs.models import Job, Worker


@admin.register(Job)
class JobAdmin(RecordAdmin):
    columns = ("state", "subject_id", "handler", "attempts", "progress")
    id_fields = ("subject_id",)
    list_filter = ("subject_type",)
    ordering = ("-pk",)


@admin.register(Worker)
class WorkerAdmin(RecordAdmin):
    columns = ("seen_at",)
    ordering = ("-seen_at",)
