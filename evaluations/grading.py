"""Hands one label's targets and arms to `metrics_core`."""

from dataclasses import dataclass

from evaluations.arms import Arm, HoldOut
from evaluations.inputs import RESAMPLES
from metrics_core import Grading, grade
from metrics_core.registry import MAX_PREDICTION_TIMES, Metric, find_metric, standard_metrics
from protocols.banding import banding_policy
from protocols.models import Protocol


@dataclass(frozen=True)
class GradedLabel:
    hold_out: HoldOut
    arms: dict[str, Arm]
    metrics: list[Metric]
    grading: Grading

    @property
    def label_id(self) -> str:
        return self.hold_out.label.id

    @property
    def decision_metrics(self) -> list[Metric]:
        return [metric for metric in self.metrics if metric.is_decision]

    @property
    def ranked_classes(self) -> list[str | None]:
        """What a list can be drawn up for: each class, or the binary label itself (None)."""
        return [str(name) for name in self.grading.classes] or [None]

    def classes_of(self, metric: Metric) -> list[str | None]:
        return self.ranked_classes if metric.is_decision else [None]


def grade_label(
    hold_out: HoldOut, arms: dict[str, Arm], protocol: Protocol, *, seed: int
) -> GradedLabel:
    targets, task = hold_out.targets, hold_out.task
    names = [*standard_metrics(task), *sorted({*protocol.metrics, *protocol.margins})]
    if 1 < targets["time"].n_unique() <= MAX_PREDICTION_TIMES:
        names.insert(1, "auc_within_time")
    metrics = [metric for metric in map(find_metric, dict.fromkeys(names)) if task in metric.tasks]
    grading = grade(
        targets["value"].to_numpy(),
        {key: arm.scores for key, arm in arms.items()},
        entities=targets["entity"].rle_id().to_numpy(),
        times=targets["time"].dt.epoch("us").to_numpy(),
        task=task,
        metrics=[metric.name for metric in metrics],
        resamples=RESAMPLES,
        seed=seed,
        policy=banding_policy(protocol.banding_policy),
        min_coverage=protocol.min_coverage,
        declared_direction=[key for key, arm in arms.items() if arm.direction_declared],
    )
    return GradedLabel(hold_out, arms, metrics, grading)
