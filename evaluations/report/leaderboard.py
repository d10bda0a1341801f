"""The order of candidates that were judged together."""

import math
from collections.abc import Sequence
from typing import cast

from msgspec.structs import replace

from evaluations.grading import Contest
from evaluations.inputs import Inputs
from evaluations.report.schema import Leaderboard, ModelReport, Report, Standing
from evaluations.report.wording import counted
from metrics_core.blocks import Measurement
from metrics_core.decisions import Overall
from metrics_core.registry import Task, find_metric, primary_metric
from protocols.criteria import MODEL_ARM

_BEST_FIRST = ("pass", "inconclusive", "fail")


class Standings:
    """By verdict, and then by the first label's first criterion."""

    def __init__(self, inputs: Inputs, contest: Contest, reports: Sequence[Report]) -> None:
        """`contest` is that of the first label."""
        label = inputs.target_files[0].label
        self._label_id, self._metric = label.id, _leading_metric(inputs, cast(Task, label.task))
        brief = {each.model_id: each for each in reports if isinstance(each, ModelReport)}
        self._standings = sorted(
            (self._standing(report, contest) for report in brief.values()), key=self._order
        )
        first, *others = self._standings
        for each in others:
            each.is_behind = contest.is_behind(each.model_id, first.model_id, self._metric)
        self.first_id = first.model_id
        self.brief = {key: self._with(report, []) for key, report in brief.items()}

    def added_to(self, report: Report) -> ModelReport:
        assert isinstance(report, ModelReport)
        return self._with(report, self._standings)

    def _with(self, report: ModelReport, standings: list[Standing]) -> ModelReport:
        ids = [each.model_id for each in self._standings]
        leaderboard = Leaderboard(
            label=self._label_id,
            metric=self._metric,
            n_candidates=len(ids),
            place=ids.index(report.model_id) + 1,
            first_report_id=self._standings[0].report_id,
            standings=standings,
        )
        return replace(report, leaderboard=leaderboard)

    def _standing(self, report: ModelReport, contest: Contest) -> Standing:
        assert report.verdict
        grading = contest.graded(report.model_id).grading
        return Standing(
            model=report.model.name,
            model_id=report.model_id,
            report_id=report.report_id,
            overall=cast(Overall, report.verdict.overall),
            value=Measurement.of(grading.metric(MODEL_ARM, self._metric)),
            is_behind=False,
            criteria=[replace(each, power=None) for each in counted(report.verdict.criteria)],
        )

    def _order(self, standing: Standing) -> tuple[int, list[float], str, str]:
        """Scores that differ only in scale tie on any ranking, and the other criteria tell."""
        measured = [
            (self._metric, standing.value),
            *((e.metric, e.model) for e in standing.criteria),
        ]
        losses = [
            (-1 if find_metric(name).higher_is_better else 1) * each.value
            if isinstance(each, Measurement)
            else math.inf
            for name, each in measured
        ]
        return _BEST_FIRST.index(standing.overall), losses, standing.model, standing.model_id


def _leading_metric(inputs: Inputs, task: Task) -> str:
    """One that is measured class by class gives no single order."""
    assert inputs.protocol
    declared = map(find_metric, inputs.protocol.terms["metrics"])
    fitting = (e for e in declared if task in e.tasks and not (task == "multiclass" and e.top))
    return next((each.name for each in fitting), primary_metric(task))
