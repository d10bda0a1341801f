"""A backtest on the terminal: a table for each criterion, with a row for each period."""

from evaluations.backtests.schema import BacktestReport
from evaluations.backtests.series import series_of
from evaluations.backtests.wording import day, explain_period
from evaluations.report import wording
from tessera_site.cli.printing import _figures, _print_table, _say


def print_backtest(report: BacktestReport) -> None:
    has_model, verdict = report.model_name is not None, report.verdict
    figures = ["Model", "Theirs", "Difference [95%]"] if has_model else ["Value [95%]"]
    reasons: dict[str, None] = {}
    for series in series_of(report):
        rows = [*((day(origin), each) for origin, each in series.periods), ("Mean", series.pooled)]
        _say(series.title, style="bold")
        _print_table(
            ["Period", *figures, "Result"],
            [[name, *_figures(each, has_model), wording.outcome_of(each)] for name, each in rows],
        )
        if wording.outcome_of(series.pooled) == "Not judged":
            reasons[explain_period(str(series.pooled.reason))] = None
    _say(f"{wording.title(verdict.overall, verdict.claim)}. {verdict.headline}", style="bold")
    for note in [*reasons, *(each.message for each in report.warnings)]:
        _say(f"\nNote: {note}")
    _say(f"\nBacktest {report.backtest_id}")
