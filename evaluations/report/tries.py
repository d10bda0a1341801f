"""Whether a pass would survive allowing for the other tries on the same outcomes.

It is no part of the report, whose verdict never depends on what else was graded.
"""

from evaluations.report.schema import Criterion, ModelReport, Report
from evaluations.report.wording import counted
from metrics_core.decisions import decide
from metrics_core.noise import bonferroni
from metrics_core.registry import find_metric
from metrics_core.results import Estimate


def pass_survives(report: Report, n_tries: int) -> bool | None:
    """None unless it is a pass. Candidates that were judged together are allowed for already."""
    if not (report.verdict and report.verdict.overall == "pass"):
        return None
    share = n_tries / _n_together(report)
    return all(_holds(each, share) for each in counted(report.verdict.criteria))


def tries_in_words(report: Report, n_tries: int) -> list[str]:
    """Nothing, if there were no others."""
    if n_tries <= _n_together(report):
        return []
    ending = {
        None: "The more attempts, the likelier that one wins by luck.",
        True: "The pass holds even allowing for them all.",
        False: "Allowing for them all, the pass would not hold: confirm it on fresh outcomes.",
    }[pass_survives(report, n_tries)]
    return [f"{n_tries:,} model evaluations have been graded on these outcomes. {ending}"]


def _n_together(report: Report) -> int:
    board = report.leaderboard if isinstance(report, ModelReport) else None
    return board.n_candidates if board else 1


def _holds(criterion: Criterion, share: float) -> bool:
    interval = Estimate(criterion.delta, *criterion.delta_ci95 or ())
    wide = interval.stretched(bonferroni(share, criterion.allowance or 1))
    decision = decide(
        wide.lower,
        wide.upper,
        margin=criterion.margin,
        kind=criterion.kind,
        higher_is_better=find_metric(criterion.metric).higher_is_better,
    )
    return decision.outcome == "PASS"
