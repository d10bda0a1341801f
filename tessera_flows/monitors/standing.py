"""How a monitor stands, from its periods and batches: its state, and what a reader should know."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median_low
from typing import Any

import msgspec

from evaluations.backtests.schema import identity_of
from evaluations.report.schema import ArmLabel
from evaluations.report.wording import is_unjudged
from metrics_core.drift import LARGE_PSI
from tessera_core.wording import IN_A_PERIOD, explain, listed, percent, share, with_interval
from tessera_flows.monitors.declarations import Compared, PeriodResult
from tessera_flows.monitors.models import Batch, Monitor, Period, day_of

SLACK = 0.25  # of a period, before anything is overdue
_NEARLY_ALL = 0.95


class Notice(msgspec.Struct):
    """It is news once, for each `reason` and what it is `about`."""

    reason: str
    about: str
    message: str


def why_not_judged(result: PeriodResult) -> str:
    reasons = [each.criterion.reason for each in result.references if is_unjudged(each.criterion)]
    if not result.references:
        return (
            "There is nothing to hold the model against. Add a comparator's scores for this "
            "period, or the events or features that a reference check can learn from."
        )
    if result.contact == "contacted" or len(reasons) < len(result.references):
        return ""
    return explain(str(reasons[0]), IN_A_PERIOD)


class Standing:
    """`graded` is the model in the report. `due_at` is when time alone will next change this."""

    def __init__(
        self,
        monitor: Monitor,
        graded: ArmLabel,
        *,
        now: datetime,
        last_scored: datetime | None,
        more: Sequence[Notice],
    ) -> None:
        self._monitor, self._graded, self._now = monitor, graded, now
        self._periods = list(monitor.periods.all())
        self._ended = [each for each in self._periods if each.status != Period.Status.AWAITED]
        self._graded_periods = [e for e in self._periods if e.status == Period.Status.GRADED]
        # Contact can flatter a model as well as harm it, so such a period tells nothing.
        self._judged = [
            e for e in self._graded_periods if e.result and e.result.contact != "contacted"
        ]
        self._deadlines: list[datetime] = []
        self.state, self.headline = self._state()
        self.notices = [
            *self._about_the_latest(),
            *self._about_drift(),
            *self._about_unread_files(),
            *self._overdue(last_scored or monitor.created_at),
            *self._about_the_budget(),
            *more,
        ]
        self.due_at = min((each for each in self._deadlines if each > now), default=None)

    def _state(self) -> tuple[str, str]:
        """A loss stands until the model passes the same criterion again.

        Checks only stand in for rivals, so passing against those ends a loss to a check too.
        """
        model, rivals = self._monitor.model.name, self._monitor.evaluation.comparator_ids
        lost: dict[object, tuple[Period, Compared]] = {}
        for period in self._judged:
            assert period.result
            compared = [each.criterion for each in period.result.references]
            if all(each.decision == "PASS" and each.arm in rivals for each in compared):
                lost = {key: e for key, e in lost.items() if e[1].criterion.arm in rivals}
            for each in compared:
                if each.decision == "PASS":
                    lost.pop(identity_of(each), None)
            lost |= {identity_of(each.criterion): (period, each) for each in period.result.losses}
        if lost:
            period, loss = max(lost.values(), key=lambda pair: pair[0].start)
            where = f"in {period.title}: {loss.in_words}"
            return Monitor.State.DEGRADED, f"{model} is proven worse than {loss.name} {where}."
        if not self._graded_periods:
            return Monitor.State.COLLECTING, "No period has been graded yet."
        if not self._judged:
            news = "No alarm, but nothing is proven: each list was sent with too few left alone."
            return Monitor.State.HOLDING, news
        return Monitor.State.HOLDING, self._while_holding(self._judged[-1], rivals)

    def _while_holding(self, period: Period, rivals: Sequence[str]) -> str:
        assert period.result
        model, compared = self._monitor.model.name, period.result.references
        judged = [each for each in compared if not is_unjudged(each.criterion)]
        names = (e.name if e.criterion.arm in rivals else "the reference checks" for e in judged)
        against = f"{listed(list(dict.fromkeys(names)))} in {period.title}."
        if all(each.criterion.decision == "PASS" for each in compared):
            sentences = [f"{model} meets its criteria against {against}"]
        else:
            sentences = [f"{model} is not proven worse than {against}"]
        if period.result.missing:
            sentences.append(f"It was not compared with {listed(list(period.result.missing))}.")
        if period is not self._ended[-1]:
            sentences.insert(0, f"The period from {self._ended[-1].day} tells nothing. Before it:")
        return " ".join(sentences)

    def _about_the_latest(self) -> Iterator[Notice]:
        if not self._ended:
            return
        period, result = self._ended[-1], self._ended[-1].result

        def notice(reason: str, words: str) -> Notice:
            return Notice(reason, period.day, f"In the period from {period.day}: {words}")

        if period.why:
            yield notice("not_judged", period.why)
        if not result:
            return
        if result.n_scored < _NEARLY_ALL * result.n_targets:
            part = share(result.n_scored, result.n_targets)
            yield notice("targets_without_score", f"the model scored only {part} of the targets.")
        for name, scored in result.missing.items():
            if scored is not None:
                yield notice(
                    "reference_not_judged",
                    f"{name} has a score for only {percent(scored)} of the targets, so it is left "
                    "out. Check its ids, and that its scores are dated no later than the targets.",
                )
        if result.contact == "contacted":
            yield notice(
                "contacted",
                "a list was sent, and too few of those on it were left alone, so the period cannot "
                "raise the alarm. Hold back a control group, and send one list in each horizon.",
            )
            return
        if _has_fallen(result, self._graded):
            assert result.level
            level = with_interval(result.level.value, result.level.ci95)
            yield notice(
                "level_fell",
                f"the model's {result.metric} is {level}, lower than in its report. Every "
                "scorer's level moves with the population, so that alone is no alarm.",
            )
        for each in result.challengers:
            if each.is_proven:
                words = f"the challenger {each.name} is proven better: {each.in_words}."
                yield notice("challenger_ahead", words)
        unjudged = {
            e.name: e.criterion.reason for e in result.references if is_unjudged(e.criterion)
        }
        for name, reason in () if period.why else unjudged.items():
            why = explain(str(reason), IN_A_PERIOD)
            yield notice("reference_not_judged", f"a criterion against {name} is not judged. {why}")

    def _about_drift(self) -> Iterator[Notice]:
        latest: dict[str, Any] = {}
        for batch in self._monitor.batches.filter(status=Batch.Status.READY).order_by("created_at"):
            for each in batch.drift:
                if each["start"] >= latest.get(batch.title, each)["start"]:
                    latest[batch.title] = each
        for name, drift in latest.items():
            about, scores = f"{name} {drift['start']}", f"The latest scores of {name}"
            for each in drift["findings"]:
                yield Notice(each["name"], about, f"{scores} look wrong. {each['message']}")
            if drift["psi"] >= LARGE_PSI and not drift["findings"]:
                moved = f"are not spread as the graded ones were (PSI {drift['psi']:.2f})."
                yield Notice("scores_moved", about, f"{scores} {moved}")

    def _about_unread_files(self) -> Iterator[Notice]:
        """Those that it took up by itself. Whoever adds one is told at once."""
        for batch in self._monitor.batches.filter(status=Batch.Status.FAILED, key=""):
            why = (batch.failure or {})["message"]
            yield Notice("file_not_read", batch.id, f"{batch.id} is left out. {why}")

    def _overdue(self, last_scored: datetime) -> Iterator[Notice]:
        length = self._monitor.length
        gaps = [later.origin - each.origin for each, later in pairwise(self._periods)]
        expected = last_scored + max(length, median_low(gaps or [timedelta(0)]))
        if self._has_passed(expected + SLACK * length):
            words = f"The model's next scores were expected by {day_of(expected)}."
            yield Notice("scores_overdue", day_of(expected), words)
        for period in self._periods:
            if period.status != Period.Status.AWAITED or not self._has_passed(period.matures_at):
                continue
            # Where the label does not say how long outcomes take, they get a period.
            wait = SLACK * length if self._monitor.label.days_until_known else length * (1 + SLACK)
            if self._has_passed(period.matures_at + wait):
                words = f"The outcomes of the period from {period.day} are overdue. {period.why}"
                yield Notice("outcomes_overdue", period.day, words.strip())

    def _about_the_budget(self) -> Iterator[Notice]:
        looks, spent = self._monitor.looks, self._judged
        if budgets := len(spent) // looks:
            yield Notice(
                "new_budget",
                str(budgets),
                f"The last of {looks:,} looks went to {spent[budgets * looks - 1].day}. "
                "Later periods share a new budget, with another 5% chance of a false alarm.",
            )

    def _has_passed(self, deadline: datetime) -> bool:
        self._deadlines.append(deadline)
        return deadline <= self._now


def _has_fallen(result: PeriodResult, graded: ArmLabel) -> bool:
    before = (graded.metrics or {}).get(result.metric)
    return bool(before and result.level and result.level.ci95[1] < before.ci95[0])
