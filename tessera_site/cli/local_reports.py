"""Backtests and exports, done in this process on the local data folder."""

from rest_framework.exceptions import ValidationError

from evaluations.backtests.exports import EXPORTS as BACKTEST_EXPORTS
from evaluations.backtests.models import Backtest
from evaluations.backtests.serializers import BacktestDetail, NewBacktest
from evaluations.backtests.services import request_backtest
from evaluations.models import Evaluation
from evaluations.pages.exports import EXPORTS
from foundation.errors import refusal_from
from foundation.web.envelope import handle_exception
from foundation.web.viewsets import validated
from tessera_site.cli.local import operator
from tessera_site.cli.local_client import LocalClient
from tessera_site.client.base import Json
from tessera_site.client.reports import Format, Reports


class LocalReportClient(LocalClient, Reports):
    def evaluation(self, report_id: str) -> Json:
        """From whichever project has it, and what follows happens in that project."""
        if found := Evaluation.objects.filter(id=report_id).only("environment").first():
            self._actor = operator(found.environment.project, found.environment.name)
        return super().evaluation(report_id)

    def export(self, record_id: str, format: Format) -> bytes:
        if record_id.startswith(Backtest.id_prefix):
            return BACKTEST_EXPORTS[format].of(self._actor.get(Backtest.objects.all(), record_id))
        return EXPORTS[format].of(self._actor.get(Evaluation.objects.all(), record_id))

    def _run_backtest(self, body: Json) -> Json:
        try:
            fields = validated(NewBacktest, body)
        except ValidationError as error:
            raise refusal_from(handle_exception(error, {}).data["error"]) from None
        return BacktestDetail(self._finished(request_backtest(self._actor, **fields))).data
