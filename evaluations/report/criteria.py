"""Each reference's value on each metric, and how the model fares against it under a rule."""

from collections.abc import Iterator, Mapping
from itertools import product

from msgspec.structs import replace

from evaluations.grading import GradedLabel
from evaluations.inputs import Inputs
from evaluations.report.schema import Criterion, PassCondition
from metrics_core.blocks import Measurement
from metrics_core.decisions import Kind
from metrics_core.power import power_of
from metrics_core.registry import THEIR_LIST, find_metric
from metrics_core.results import Difference, Estimate
from protocols.criteria import MODEL_ARM, NOT_APPLICABLE, criterion_applies
from protocols.rules import Requirement
from tessera_core.datasets.models import Label
from tessera_core.wording import INTERNAL_ERROR

_NOT_SELECTED = "comparator_not_selected"
# Where higher is better, and where lower is.
_CONDITIONS: dict[Kind, tuple[PassCondition, PassCondition]] = {
    "superiority": ("paired_delta_ci_lower_gt_margin", "paired_delta_ci_upper_lt_minus_margin"),
    "non_inferiority": ("paired_delta_ci_lower_ge_minus_margin", "paired_delta_ci_upper_le_margin"),
    "equivalence": ("paired_delta_ci_within_margins", "paired_delta_ci_within_margins"),
}


def compare_all(inputs: Inputs, graded: GradedLabel) -> Iterator[Criterion]:
    """Every metric against every reference by the default rule, be it a criterion or not."""
    references = [arm for arm in graded.arms if arm != MODEL_ARM]
    for metric in graded.metrics:
        rule = inputs.default_rule(metric.name)
        for of_class, arm in product(graded.classes_of(metric), references):
            yield _measure(inputs, graded, Requirement(graded.label_id, arm, rule), of_class)


def criteria_of(
    inputs: Inputs, label: Label, graded: GradedLabel | None, absent: Mapping[str, str]
) -> list[Criterion]:
    """All of the label's, and the safeguards that were graded. `absent` says why an arm is not."""
    criteria = []
    for each in [*inputs.requirements(label.id), *inputs.safeguards(label)]:
        if graded and _is_graded(each, graded):
            with_power = each.rule.safeguard != "no_loss"
            for of_class in graded.classes_of(find_metric(each.metric)):
                criteria.append(_measure(inputs, graded, each, of_class, with_power=with_power))
        elif not each.rule.safeguard:
            is_selected = each.arm in (*inputs.comparator_ids, *inputs.checks)
            reason = absent.get(each.arm, INTERNAL_ERROR if is_selected else _NOT_SELECTED)
            applies = criterion_applies(label.task, each.metric, each.arm)
            criteria.append(blank(inputs, each, reason=reason if applies else NOT_APPLICABLE))
    return criteria


def _is_graded(requirement: Requirement, graded: GradedLabel) -> bool:
    if not (arm := graded.arms.get(requirement.arm)):
        return False
    is_a_list = requirement.metric == THEIR_LIST and arm.is_yes_or_no
    return is_a_list or graded.has(requirement.metric)


def _measure(
    inputs: Inputs,
    graded: GradedLabel,
    requirement: Requirement,
    of_class: str | None,
    *,
    with_power: bool = False,
) -> Criterion:
    criterion = blank(inputs, requirement, of_class=of_class)
    arm, metric, part = criterion.arm, criterion.metric, criterion.slice
    if part and part.column not in graded.hold_out.slices:
        return replace(criterion, reason="slice_not_measured")
    if not (grading := graded.within(part, metric)):
        return replace(criterion, reason="slice_too_thin")
    if not inputs.model:
        for doubt in graded.arms[arm].doubts:
            return replace(criterion, reason=doubt.reason)
        return as_bar(criterion, grading.metric(arm, metric, of_class=of_class))
    difference = grading.difference(MODEL_ARM, arm, metric, of_class=of_class)
    # A loss that stands in the way of a pass must get no harder to prove.
    if graded.contest and criterion.safeguard != "no_loss":
        criterion.allowance = graded.contest.allowance(arm, metric, of_class, part)
        difference = difference.stretched(criterion.allowance)
    criterion = judged(criterion, difference)
    if with_power and criterion.decision:
        criterion.power = power_of(difference, criterion.margin, criterion.kind)
    return criterion


def blank(
    inputs: Inputs,
    requirement: Requirement,
    *,
    of_class: str | None = None,
    reason: str | None = None,
) -> Criterion:
    rule = requirement.rule
    if_higher, if_lower = _CONDITIONS[rule.kind]
    return Criterion(
        label=requirement.label,
        of_class=of_class,
        metric=rule.metric,
        arm=requirement.arm,
        slot=inputs.slot_of(requirement.arm),
        slice=rule.slice,
        margin=rule.margin,
        rule=if_higher if find_metric(rule.metric).higher_is_better else if_lower,
        rule_id=rule.id,
        safeguard=rule.safeguard,
        kind=rule.kind,
        model=None if inputs.model else "absent",
        reason=reason,
    )


def as_bar(criterion: Criterion, result: Estimate) -> Criterion:
    if arm := Measurement.of(result):
        return replace(criterion, arm_value=arm.value, arm_ci95=arm.ci95)
    return replace(criterion, reason=result.reason)


def judged(criterion: Criterion, difference: Difference) -> Criterion:
    decision = difference.decide(criterion.margin, criterion.kind)
    delta, model, arm = map(Measurement.of, (difference, difference.first, difference.second))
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
        is_loss=bool(criterion.safeguard) and difference.is_worse(),
        decision=decision.outcome,
        reason=decision.reason,
    )
