from django.contrib import admin

from evaluations.backtests.models import Backtest, Period
from evaluations.backtests.services import relaunch_backtest
from tessera_core.console import RecordAdmin, action, admin_of, has_failed


@admin.register(Backtest)
class BacktestAdmin(RecordAdmin):
    columns = ("basis", "overall")
    list_filter = ("overall",)
    search_fields = ("protocol__name", "model__name")
    has_page = True

    @action(
        "Relaunch",
        "A failed backtest runs again. If a deletion has changed its inputs, a new one starts.",
        when=has_failed,
    )
    def relaunch(self, by: str, backtest: Backtest) -> Backtest:
        return relaunch_backtest(admin_of(backtest.environment, by), backtest.id)


@admin.register(Period)
class PeriodAdmin(RecordAdmin):
    columns = ("backtest", "origin")
    hidden = ("result",)
