"""The blocks that hold one label's numbers."""

from collections.abc import Iterable
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from itertools import combinations

import numpy as np

from evaluations.arms import HoldOut
from evaluations.grading import GradedLabel
from evaluations.report import schema
from metrics_core.registry import Metric, primary_metric
from metrics_core.results import Cut, Estimate
from protocols.criteria import MODEL_ARM
from tessera_core.canonical import short_rfc3339
from tessera_core.datasets.models import Label
from tessera_core.datasets.target_sets import fingerprint_columns

_EPOCH = datetime.fromtimestamp(0, UTC)


def label_basis(hold_out: HoldOut) -> schema.LabelBasis:
    label, targets = hold_out.label, hold_out.targets
    is_binary = label.task == Label.Task.BINARY
    return schema.LabelBasis(
        label=label.id,
        name=label.name,
        task=hold_out.task,
        n_targets=targets.height,
        n_entities=targets["entity"].n_unique(),
        n_positive_targets=int(targets["value"].sum()) if is_binary else None,
        n_prediction_times=targets["time"].n_unique(),
        target_set_fingerprint=fingerprint_columns(targets),
    )


def arm_label(graded: GradedLabel, key: str) -> schema.ArmLabel:
    arm, targets = graded.arms[key], graded.hold_out.targets
    metrics, undefined = measure_arm(graded, key, (m for m in graded.metrics if not m.is_decision))
    return schema.ArmLabel(
        label=graded.label_id,
        status="graded",
        n_targets=targets.height,
        n_covered=int(arm.covered.sum()),
        covered_target_set_fingerprint=fingerprint_columns(targets.filter(arm.covered)),
        median_score_age_seconds=arm.median_age_seconds,
        n_rows_without_target=arm.n_rows_without_target,
        n_rows_set_aside=arm.n_rows_set_aside,
        n_rows_unused=arm.n_rows_unused,
        distinct_scores=None
        if isinstance(arm.scores, dict)
        else len(np.unique(arm.scores[arm.covered])),
        metrics=metrics,
        undefined_metrics=undefined,
        auc_by_time=_auc_by_time(graded, key) if "auc_within_time" in metrics else None,
    )


def check_label(graded: GradedLabel, key: str, *, n_train: int) -> schema.CheckLabel:
    name = primary_metric(graded.hold_out.task)
    metrics, undefined = measure_arm(graded, key, (m for m in graded.metrics if not m.is_decision))
    if name in undefined:
        return schema.CheckLabel(
            label=graded.label_id, status="skipped", skip_reason=undefined[name]
        )
    own = metrics[name]
    model = graded.grading.metric(MODEL_ARM, name).value if MODEL_ARM in graded.arms else None
    return schema.CheckLabel(
        label=graded.label_id,
        status="graded",
        baseline_metric=schema.NamedEstimate(own.value, own.ci95, name),
        n_train_targets=n_train,
        n_test_targets=graded.hold_out.targets.height,
        model_beats_baseline=None if model is None else model > own.value,
        metrics=metrics,
    )


def decision_labels(graded: GradedLabel) -> list[schema.DecisionLabel]:
    if not graded.decision_metrics:
        return [schema.DecisionLabel(label=graded.label_id, status="not_applicable")]
    return [_decision_label(graded, of_class) for of_class in graded.ranked_classes]


def _decision_label(graded: GradedLabel, of_class: str | None) -> schema.DecisionLabel:
    grading, metrics = graded.grading, graded.decision_metrics
    support = grading.support(of_class=of_class)
    measured = {key: measure_arm(graded, key, metrics, of_class) for key in graded.arms}
    return schema.DecisionLabel(
        label=graded.label_id,
        of_class=of_class,
        status="graded",
        n_entities=support.n_entities,
        n_positive_entities=support.n_positive_entities,
        arms={key: defined for key, (defined, _) in measured.items()},
        undefined_metrics={key: undefined for key, (_, undefined) in measured.items() if undefined},
        cuts={
            key: {
                metric.name: _cut(cut)
                for metric in metrics
                if (cut := grading.cut(key, metric.name, of_class=of_class))
            }
            for key in graded.arms
        },
        band_counts={
            key: [
                schema.BandCount(**asdict(count))
                for count in grading.band_counts(key, of_class=of_class)
            ]
            for key in graded.arms
        },
        band_matrices=[
            schema.BandMatrix(
                rows, columns, **asdict(grading.band_matrix(rows, columns, of_class=of_class))
            )
            for rows, columns in combinations(graded.arms, 2)
        ],
    )


def measure_arm(
    graded: GradedLabel, key: str, metrics: Iterable[Metric], of_class: str | None = None
) -> tuple[dict[str, schema.Estimate], dict[str, str]]:
    """The arm's estimates, and the reason for each metric that has none."""
    defined, undefined = {}, {}
    for metric in metrics:
        result = graded.grading.metric(key, metric.name, of_class=of_class)
        if estimate := estimate_of(result):
            defined[metric.name] = estimate
        else:
            undefined[metric.name] = str(result.reason)
    return defined, undefined


def estimate_of(result: Estimate) -> schema.Estimate | None:
    if result.value is None or result.lower is None or result.upper is None:
        return None
    return schema.Estimate(result.value, [result.lower, result.upper])


def _cut(cut: Cut) -> schema.Cut:
    return schema.Cut(
        n_top=cut.n_top,
        positives=cut.positives,
        cut_score=cut.cut_score,
        above_cut_score=cut.above_cut_score,
        at_cut_score=cut.at_cut_score,
        shared_value=cut.shared_value if cut.tie_spans_cut else None,
    )


def _auc_by_time(graded: GradedLabel, key: str) -> dict[str, float]:
    return {
        short_rfc3339(_EPOCH + timedelta(microseconds=time)): auc
        for time, auc in graded.grading.auc_by_time(key).items()
        if auc is not None
    }
