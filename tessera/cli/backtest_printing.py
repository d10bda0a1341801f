"""A backtest on the terminal: a table for each criterion, with a row for each period."""

from evaluations.backtests.schema import BacktestReport
from evaluations.backtests.sections import day, series_of
from evaluations.report import wording
from tessera.cli.printing import criterion_figures, figure_headings
from tessera.cli.terminal import paragraph, print_table, say
from tessera_core.wording import IN_A_PERIOD, explain, title


def print_backtest(report: BacktestReport) -> None:
    has_model, verdict = report.model_name is not None, report.verdict
    reasons: dict[str, None] = {}
    for series in series_of(report):
        rows = [*((day(origin), each) for origin, each in series.periods), ("Mean", series.pooled)]
        say(series.title, style="bold")
        print_table(
            ["Period", *figure_headings(has_model), "Result"],
            [
                [name, *criterion_figures(each, has_model), wording.outcome_of(each)]
                for name, each in rows
            ],
        )
        if wording.is_unjudged(series.pooled):
            reasons[explain(str(series.pooled.reason), IN_A_PERIOD)] = None
    say(f"{title(verdict.overall, verdict.claim)}. {verdict.headline}", style="bold")
    paragraph(f"Note: {note}" for note in [*reasons, *(each.message for each in report.warnings)])
    paragraph([f"Backtest {report.backtest_id}"])
