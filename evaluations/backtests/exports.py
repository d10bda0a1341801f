"""A backtest as a file to take away."""

from evaluations.backtests.models import Backtest
from evaluations.backtests.pages.contents import contents_of
from evaluations.backtests.schema import decode_backtest
from evaluations.backtests.series import series_of
from evaluations.pages.export_kit import Row, criterion_row, exports


def _criteria(backtest: Backtest) -> list[Row]:
    """A row for each criterion in each period, and one for their mean."""
    return [
        {"period": period} | criterion_row(each, label=series.label, reference=series.reference)
        for series in series_of(decode_backtest(backtest.report_json))
        for period, each in [*series.periods, ("mean", series.pooled)]
    ]


EXPORTS = exports("backtests/export.html", contents_of, _criteria)
