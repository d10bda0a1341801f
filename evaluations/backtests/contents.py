"""What a backtest's page and its HTML export show."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from evaluations.backtests.models import Backtest
from evaluations.backtests.schema import decode_backtest
from evaluations.backtests.sections import (
    CriterionSeries,
    backtest_sections,
    day,
    extent,
    series_of,
)
from evaluations.exporting import exports
from evaluations.pages.panels import Panel, panel, plotted, why
from evaluations.report.schema import Criterion
from evaluations.report.wording import is_unjudged
from tessera_core.pages import charts
from tessera_core.sections import ReportSection, Shown
from tessera_core.wording import IN_A_PERIOD, explain, title

_MOST_UNFOLDED = 6


@dataclass(frozen=True)
class Card:
    series: CriterionSeries
    mean: Panel
    periods: Panel
    chart: dict[str, Any] | None


def contents_of(backtest: Backtest) -> dict[str, Any]:
    report = decode_backtest(backtest.report_json)
    last_sentence = extent(report.periods, report.verdict.criteria)
    return {
        "findings": report.verdict.headline.removesuffix(last_sentence).strip(),
        "extent": last_sentence,
        "backtest": backtest,
        "report": report,
        "cards": [_card(each) for each in series_of(report)],
        "periods": [
            (day(each.origin), title(each.overall, report.verdict.claim), each)
            for each in report.periods
        ],
        "sections": backtest_sections(report, Shown.PAGE),
        "labels_differ": len(report.evaluation_basis.labels) > 1,
        "has_few_periods": len(report.periods) <= _MOST_UNFOLDED,
    }


def _card(series: CriterionSeries) -> Card:
    pooled, count = series.pooled, series.pooled.n_periods
    title = f"Mean of {count} periods" if count > 1 else "The only period" if count else "Mean"
    mean = panel(
        pooled.metric, "", [(title, pooled, "")], lambda each: _unjudged(each) or why(each)
    )
    rows = [(day(origin), each, "") for origin, each in series.periods]
    periods = panel(pooled.metric, "", rows, _unjudged)
    return Card(series, mean, periods, _over_time(series, mean.plot["rows"][0]["of"]))


def _unjudged(criterion: Criterion) -> str:
    return explain(str(criterion.reason), IN_A_PERIOD) if is_unjudged(criterion) else ""


def _over_time(series: CriterionSeries, mean: charts.Interval) -> dict[str, Any] | None:
    drawn = {
        origin: found
        for origin, each in series.periods
        if not is_unjudged(each) and (found := plotted(each))
    }
    if len(drawn) < 2:
        return None
    days = {datetime.fromisoformat(origin).timestamp(): day(origin)[:10] for origin in drawn}
    x, (y, low, high) = list(days), zip(*drawn.values(), strict=True)
    ends, is_paired = [x[0], x[-1]], series.pooled.model != "absent"

    def level(name: str, value: float, *, is_guide: bool = True) -> charts.Series:
        return charts.Series(name, ends, [value, value], is_guide=is_guide)

    lines = [charts.Series("Each period, with its 95% interval", x, y, low, high, dots=True)]
    if mean.numbers:
        lines.append(level("Mean", mean.numbers[0], is_guide=False))
    if is_paired:
        lines += [level(f"Margin {each:+g}", each, is_guide=False) for each in mean.margins]
        lines.append(level("No difference", 0.0))
    metric = series.pooled.metric
    return charts.line_chart(
        lines,
        about=f"{series.title}, over time. The same figures follow for each period.",
        y_title=f"{metric}: the model minus {series.reference}" if is_paired else metric,
        x_ticks=spread_out(x),
        x_tick=days.__getitem__,
    )


def spread_out(times: list[float]) -> list[float]:
    """The ends, and a time between them if it is far enough from both."""
    first, last = times[0], times[-1]
    middle = min(times, key=lambda each: abs(2 * each - first - last))
    is_central = abs(2 * middle - first - last) < 0.2 * (last - first)
    return [first, middle, last] if is_central else [first, last]


def _sections(backtest: Backtest, wanted: Shown) -> list[ReportSection]:
    return backtest_sections(decode_backtest(backtest.report_json), wanted)


EXPORTS = exports("backtests/export.html", contents_of, _sections)
