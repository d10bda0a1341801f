from django.contrib import admin

from comparators.admin import ScoreFileAdmin
from tessera_core.console import RecordAdmin
from tessera_flows.deliveries.models import Delivery, FreshScores

admin.site.register(FreshScores, ScoreFileAdmin)


@admin.register(Delivery)
class DeliveryAdmin(RecordAdmin):
    columns = ("model", "as_of")
