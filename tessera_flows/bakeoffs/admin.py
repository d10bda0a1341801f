from django.contrib import admin

from tessera_core.console import RecordAdmin
from tessera_flows.bakeoffs.models import Bakeoff, MadeRecord


@admin.register(Bakeoff)
class BakeoffAdmin(RecordAdmin):
    columns = ("is_check", "requested_by", "evaluation")


@admin.register(MadeRecord)
class MadeRecordAdmin(RecordAdmin):
    columns = ("record_id",)
    id_fields = ("record_id",)
