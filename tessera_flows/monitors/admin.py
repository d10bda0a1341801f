from django.contrib import admin

from tessera_core.console import RecordAdmin
from tessera_flows.monitors.models import Batch, Monitor, Period


@admin.register(Monitor)
class MonitorAdmin(RecordAdmin):
    columns = ("state", "model")
    list_filter = ("state",)
    has_page = True


@admin.register(Batch)
class BatchAdmin(RecordAdmin):
    columns = ("monitor", "role")


@admin.register(Period)
class PeriodAdmin(RecordAdmin):
    columns = ("monitor", "origin", "is_sealed")
