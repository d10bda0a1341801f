"""Backtests, and reports as files."""

from abc import abstractmethod
from collections.abc import Sequence
from datetime import datetime
from typing import Literal
from urllib.parse import quote

from foundation.errors import InvalidArgument
from tessera_site.client.base import BaseClient, Json
from tessera_site.client.failures import JobFailed, Unreachable
from tessera_site.client.http import Client

Format = Literal["html", "json", "csv"]

_INPUTS = ("protocol_id", "dataset_id", "model_id", "comparator_ids", "slots", "seed")


class Reports(BaseClient):
    def backtest(self, report_id: str, *, origins: Sequence[str | datetime] = ()) -> Json:
        """Grades that evaluation's inputs period by period, and returns what the API does."""
        evaluation = self.evaluation(report_id)
        if "protocol_id" not in evaluation:
            raise InvalidArgument(
                "protocol_required", "That evaluation has no protocol, and a backtest needs one."
            )
        body = {name: evaluation[name] for name in _INPUTS if name in evaluation}
        if origins:
            body["origins"] = [
                each if isinstance(each, str) else each.isoformat() for each in origins
            ]
        record = self._run_backtest(body)
        if record["status"] == "failed":
            raise JobFailed(record)
        return record

    @abstractmethod
    def export(self, record_id: str, format: Format) -> bytes:
        """An evaluation's or a backtest's report."""

    @abstractmethod
    def _run_backtest(self, body: Json) -> Json: ...


class ReportClient(Client, Reports):
    def export(self, record_id: str, format: Format) -> bytes:
        collection = "backtests" if record_id.startswith("bkt_") else "evaluations"
        path = f"{collection}/{quote(record_id, safe='')}/export?format={quote(format)}"
        try:
            response = self._http.get(f"{self._url}/{path}")
        except self._connection_errors as error:
            raise Unreachable(f"Cannot reach {self._url}: {error}") from None
        if response.is_success:
            return response.content
        self.get(path)  # Raises the refusal.
        raise Unreachable(f"{self._url} answered {response.status_code}.")

    def _run_backtest(self, body: Json) -> Json:
        return self.wait(f"backtests/{self.post('backtests', body)['backtest_id']}")
