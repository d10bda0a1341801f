from django.contrib import admin

from tessera_core.console import RecordAdmin
from tessera_core.pages.routes import record_url
from tessera_flows.monitors.models import Batch, Monitor, Period


@admin.register(Monitor)
class MonitorAdmin(RecordAdmin):
    columns = ("state", "model")
    list_filter = ("state",)

    def site_url_of(self, record: Monitor) -> str:
        return record_url(record.id)


@admin.register(Batch)
class BatchAdmin(RecordAdmin):
    columns = ("monitor", "role")


@admin.register(Period)
class PeriodAdmin(RecordAdmin):
    columns = ("monitor", "origin", "is_sealed")
