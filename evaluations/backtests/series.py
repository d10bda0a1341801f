"""A backtest's report by criterion, for the page, the terminal and the CSV export."""

from dataclasses import dataclass

from evaluations.backtests.schema import BacktestReport, PooledCriterion, identity_of
from evaluations.report.schema import Criterion
from evaluations.report.wording import arm_names, slice_in_words
from protocols.criteria import NOT_APPLICABLE


@dataclass(frozen=True)
class Series:
    label: str
    reference: str
    title: str
    pooled: PooledCriterion
    periods: list[tuple[str, Criterion]]  # with their origins


def series_of(report: BacktestReport) -> list[Series]:
    """One for each criterion that counts."""
    labels = {each.label: each.name for each in report.evaluation_basis.labels}
    arms = arm_names(report.comparators)
    periods = {
        period.origin: {identity_of(each): each for each in period.criteria}
        for period in report.periods
    }

    def series(pooled: PooledCriterion) -> Series:
        label, reference = labels[pooled.label], arms.get(pooled.arm, pooled.arm)
        words = [
            f"{pooled.metric} on {label}",
            pooled.of_class and f"({pooled.of_class})",
            pooled.slice and slice_in_words(pooled.slice),
        ]
        about = " ".join(each for each in words if isinstance(each, str))
        title = f"{about}, against {reference}" if report.model_name else f"{reference}: {about}"
        key = identity_of(pooled)
        found = [(origin, each[key]) for origin, each in periods.items() if key in each]
        return Series(label, reference, title, pooled, found)

    return [series(each) for each in report.verdict.criteria if each.reason != NOT_APPLICABLE]
