"""A backtest's report in words and as sections, for every format."""

from collections.abc import Iterator
from dataclasses import dataclass

from evaluations.backtests.schema import BacktestReport, PeriodReport, PooledCriterion, identity_of
from evaluations.report.schema import Criterion
from evaluations.report.sections import (
    criterion_case,
    criterion_cells,
    criterion_headings,
    criterion_record,
)
from evaluations.report.wording import arm_names, counted, is_unjudged, weights_in_words, with_slice
from tessera_core.sections import ReportSection, Shown, TextTable, select
from tessera_core.wording import IN_A_PERIOD, explain, title


@dataclass(frozen=True)
class CriterionSeries:
    label: str
    reference: str
    title: str
    pooled: PooledCriterion
    periods: list[tuple[str, Criterion]]  # with their origins


def backtest_sections(report: BacktestReport, wanted: Shown) -> list[ReportSection]:
    """The page draws the verdict and the criteria itself, ahead of these."""
    series = series_of(report)
    return select(
        wanted,
        ((_criterion(each, report) for each in series), Shown.TEXT | Shown.CSV),
        (_verdict(report, series), Shown.TEXT),
        ([ReportSection(sentences=[f"Backtest {report.backtest_id}"])], Shown.TEXT),
    )


def _criterion(series: CriterionSeries, report: BacktestReport) -> ReportSection:
    """A row for each period, and one for their mean."""
    is_model = report.model_name is not None
    named = [*((day(origin), each) for origin, each in series.periods), ("Mean", series.pooled)]
    rows = [[name, *criterion_cells(each, is_model)] for name, each in named]
    return ReportSection(
        series.title,
        tables=[TextTable(["Period", *criterion_headings(is_model)], rows)],
        cases=[criterion_case(series.pooled, series.title, series.reference, is_model)],
        records=[
            {"period": period, **criterion_record(each, series.label, series.reference)}
            for period, each in [*series.periods, ("mean", series.pooled)]
        ],
    )


def _verdict(report: BacktestReport, series: list[CriterionSeries]) -> Iterator[ReportSection]:
    verdict = report.verdict
    yield ReportSection(
        f"{title(verdict.overall, verdict.claim)}. {verdict.headline}",
        weights_in_words(report.evaluation_basis.labels),
    )
    unjudged = (str(each.pooled.reason) for each in series if is_unjudged(each.pooled))
    reasons = dict.fromkeys(explain(reason, IN_A_PERIOD) for reason in unjudged)
    yield ReportSection(notes=[*reasons, *(each.message for each in report.warnings)])


def series_of(report: BacktestReport) -> list[CriterionSeries]:
    """One for each criterion that counts."""
    labels = {each.label: each.name for each in report.evaluation_basis.labels}
    arms = arm_names(report.comparators)
    periods = {
        period.origin: {identity_of(each): each for each in period.criteria}
        for period in report.periods
    }

    def series(pooled: PooledCriterion) -> CriterionSeries:
        label, reference = labels[pooled.label], arms.get(pooled.arm, pooled.arm)
        of_class = f" ({pooled.of_class})" if pooled.of_class else ""
        about = with_slice(f"{pooled.metric} on {label}{of_class}", pooled.slice)
        heading = f"{about}, against {reference}" if report.model_name else f"{reference}: {about}"
        key = identity_of(pooled)
        found = [(origin, each[key]) for origin, each in periods.items() if key in each]
        return CriterionSeries(label, reference, heading, pooled, found)

    return [series(each) for each in counted(report.verdict.criteria)]


def extent(periods: list[PeriodReport], criteria: list[PooledCriterion]) -> str:
    """The headline's last sentence. A mean can pass though a period failed, and it must say so."""
    if len(periods) == 1:
        return "There is only one period."
    if not any(each.n_periods for each in criteria):
        return f"No mean could be taken over the {len(periods)} periods."
    words = f"The verdict is on the mean of {len(periods)} periods"
    if any(each.periods_left_out for each in criteria):
        words += ", less some that could not be judged"
    if failed := sum(period.overall == "fail" for period in periods):
        words += f"; on their own, {failed} of them failed"
    return f"{words}."


def day(origin: str) -> str:
    return origin.removesuffix("T00:00:00Z")
