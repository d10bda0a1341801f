from django.contrib import admin

from comparators.admin import ScoreFileAdmin
from tessera_core.console import RecordAdmin, action, admin_of
from tessera_flows.deliveries.models import Delivery, FreshScores, Promotion
from tessera_flows.deliveries.promotion import roll_back

admin.site.register(FreshScores, ScoreFileAdmin)


@admin.register(Delivery)
class DeliveryAdmin(RecordAdmin):
    columns = ("model", "as_of")


@admin.register(Promotion)
class PromotionAdmin(RecordAdmin):
    columns = ("label", "model", "promoted_by")

    @action(
        "Roll back",
        "The champion that it replaced, if any, is the champion again.",
        when=lambda promotion: promotion.status == Promotion.Status.CHAMPION,
    )
    def roll_back(self, by: str, promotion: Promotion) -> Promotion:
        return roll_back(admin_of(promotion.environment, by), promotion.id)
