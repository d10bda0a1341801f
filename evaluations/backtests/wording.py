"""The words that only backtests need."""

from evaluations.report.wording import explain

_REASONS = {
    "no_targets_in_period": "The label has no test target in the period.",
    "insufficient_label_support": "Too few outcomes were known at the origin to fit a check.",
    "low_coverage": "The reference covers less of the targets than the protocol requires.",
}


def explain_period(reason: str) -> str:
    return _REASONS.get(reason) or explain(reason)


def day(origin: str) -> str:
    return origin.removesuffix("T00:00:00Z")
