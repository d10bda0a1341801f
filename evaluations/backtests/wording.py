"""The words that only backtests need."""

from evaluations.backtests.schema import PeriodReport, PooledCriterion
from evaluations.report.wording import explain

_REASONS = {
    "no_targets_in_period": "The label has no test target in the period.",
    "insufficient_label_support": "Too few outcomes were known at the origin to fit a check.",
    "no_covered_targets": "It has no score dated early enough for any target there.",
    "low_coverage": "The reference covers less of the targets than the protocol requires.",
}


def explain_period(reason: str) -> str:
    return _REASONS.get(reason) or explain(reason)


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
