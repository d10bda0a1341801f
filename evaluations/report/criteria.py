"""Each reference's value on each metric, and whether the model beats it."""

from msgspec.structs import replace

from evaluations.grading import GradedLabel
from evaluations.inputs import MODEL_ARM, Inputs
from evaluations.report.measurements import estimate_of
from evaluations.report.schema import Criterion
from metrics_core.registry import find_metric


def compare_all(inputs: Inputs, graded: GradedLabel) -> list[Criterion]:
    """Every metric against every reference, whether or not the protocol makes it a criterion."""
    measure = _against_model if inputs.model else _bar
    return [
        measure(graded, blank(inputs, graded.label_id, metric.name, reference, of_class=of_class))
        for metric in graded.metrics
        for of_class in graded.classes_of(metric)
        for reference in graded.arms
        if reference != MODEL_ARM
    ]


def blank(
    inputs: Inputs,
    label_id: str,
    metric: str,
    reference: str,
    *,
    of_class: str | None = None,
    reason: str | None = None,
) -> Criterion:
    return Criterion(
        label=label_id,
        of_class=of_class,
        metric=metric,
        arm=reference,
        margin=inputs.margin(metric),
        rule="paired_delta_ci_lower_gt_margin"
        if find_metric(metric).higher_is_better
        else "paired_delta_ci_upper_lt_minus_margin",
        model=None if inputs.model else "absent",
        reason=reason,
    )


def _bar(graded: GradedLabel, criterion: Criterion) -> Criterion:
    result = graded.grading.metric(criterion.arm, criterion.metric, of_class=criterion.of_class)
    if arm := estimate_of(result):
        return replace(criterion, arm_value=arm.value, arm_ci95=arm.ci95)
    return replace(criterion, reason=result.reason)


def _against_model(graded: GradedLabel, criterion: Criterion) -> Criterion:
    difference = graded.grading.difference(
        MODEL_ARM, criterion.arm, criterion.metric, of_class=criterion.of_class
    )
    decision = difference.decide(criterion.margin)
    delta, model, arm = map(estimate_of, (difference, difference.first, difference.second))
    if not (delta and model and arm):
        return replace(criterion, reason=decision.reason)
    return replace(
        criterion,
        arm_value=arm.value,
        arm_ci95=arm.ci95,
        model=model,
        delta=delta.value,
        delta_ci95=delta.ci95,
        beats_at_margin=difference.beats(criterion.margin),
        decision=decision.outcome,
        reason=decision.reason,
    )
