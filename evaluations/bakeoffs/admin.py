from django.contrib import admin

from evaluations.bakeoffs.models import Bakeoff, Holding
from foundation.console import RecordAdmin


@admin.register(Bakeoff)
class BakeoffAdmin(RecordAdmin):
    columns = ("is_check", "requested_by", "evaluation")


@admin.register(Holding)
class HoldingAdmin(RecordAdmin):
    columns = ("record_id",)
    id_fields = ("record_id",)
