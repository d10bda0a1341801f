from typing import Any

from evaluations.backtests import serializers
from evaluations.backtests.contents import EXPORTS
from evaluations.backtests.models import Backtest
from evaluations.backtests.services import request_backtest
from evaluations.exporting import export_route
from evaluations.serializers import EvaluationQuery
from tessera_core.web.archiving import ArchivableCollection
from tessera_core.web.viewsets import writes


class Backtests(ArchivableCollection):
    """One protocol over several periods of time, and their pooled verdict."""

    queryset = Backtest.objects.select_related("job").defer("report_json")
    shape = serializers.BacktestSerializer
    detail_shape = serializers.BacktestDetail
    list_query = EvaluationQuery
    export = export_route(EXPORTS)

    @writes(serializers.NewBacktest, 202)
    def create(self, **body: Any) -> Backtest:
        """Grade each period. A repeat returns the same backtest, and relaunches it if it failed."""
        return request_backtest(self.actor, **body)
