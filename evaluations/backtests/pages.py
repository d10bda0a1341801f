from collections.abc import Sequence
from typing import Any

from evaluations.backtests.contents import EXPORTS, contents_of
from evaluations.backtests.models import Backtest
from evaluations.backtests.services import relaunch_backtest, request_backtest
from evaluations.declarations import NewBacktest
from evaluations.pages.evaluations import ChooseProtocol, Evaluate, EvaluationList
from evaluations.pages.reports import ExportReport, ReportPage
from tessera_core.pages import fields
from tessera_core.pages.base import Action
from tessera_core.pages.forms import Section
from tessera_core.pages.routes import below, of_record, scoped

WHOLE = Backtest.objects.select_related("job", "protocol", "model")


class BacktestList(EvaluationList):
    section = "backtests"
    template = "backtests/list.html"
    about = "Does a verdict last? One protocol, graded period by period."
    add = "Start a backtest"
    queryset = Backtest.objects.select_related("protocol", "model").defer("report_json")  # type: ignore[assignment]


class ChooseBacktestProtocol(ChooseProtocol):
    section = "backtests"
    title = "Start a backtest"
    leads_to = "prt-backtest"


class StartBacktest(Evaluate):
    section = "backtests"
    title = "Start a backtest"
    button = "Backtest"
    declaration = NewBacktest

    def sections(self) -> Sequence[Section]:
        origins = fields.lines(
            "Origins (UTC)",
            "One date or time on each line, such as 2026-01-01. Leave it empty for a period at "
            "every prediction time.",
            read=fields.moments,
        )
        about = "A period holds the test targets from its origin up to the next."
        return [*super().sections(), Section("Periods", {"origins": origins}, about)]

    def submit(self, **body: Any) -> Backtest:  # type: ignore[override]
        return request_backtest(self.actor, **body)


class BacktestPage(ReportPage):
    section = "backtests"
    waiting = "Grading each period."
    queryset = WHOLE

    @property
    def title(self) -> str:
        return f"Backtest of {self.record.model.name if self.record.model else 'the baseline'}"

    def context(self) -> dict[str, Any]:
        return contents_of(self.record) if self.record.report_json else {}


class ExportBacktest(ExportReport):
    section = "backtests"
    queryset = WHOLE
    exports = EXPORTS


class RelaunchBacktest(Action):
    section = "backtests"
    queryset = Backtest.objects.defer("report_json")

    def act(self) -> str:
        self.record = relaunch_backtest(self.actor, self.record.id)
        return "It is running again."


pages = [
    scoped("backtests", BacktestList),
    scoped("backtests/new", ChooseBacktestProtocol),
    below("protocols", "backtest", StartBacktest, name="prt-backtest"),
    *of_record(
        "backtests", "bkt", BacktestPage, {"export": ExportBacktest, "relaunch": RelaunchBacktest}
    ),
]
