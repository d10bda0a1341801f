"""The blocks that hold one label's numbers."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import combinations

import numpy as np
from msgspec import convert
from msgspec.structs import replace

from evaluations.arms import Arm, HoldOut
from evaluations.grading import GradedLabel
from evaluations.inputs import Inputs
from evaluations.report import schema
from evaluations.slicing import SliceCells
from metrics_core.blocks import GroupComparison, Measurement
from metrics_core.groups import LARGEST
from metrics_core.registry import Metric, find_metric, primary_metric
from metrics_core.resampling import groups_for
from metrics_core.results import ListEnd
from metrics_core.slices import SliceComparison, SlicedColumn, SliceValue
from metrics_core.tails import effective_count
from protocols.criteria import MODEL_ARM
from tessera_core.canonical import short_rfc3339
from tessera_core.datasets.target_sets import fingerprint_columns
from tessera_core.learners import CHECKS

_EPOCH = datetime.fromtimestamp(0, UTC)
_LONGEST_VALUE = 200


def label_basis(hold_out: HoldOut) -> schema.LabelBasis:
    label, targets = hold_out.label, hold_out.targets
    n_entities = int(hold_out.is_latest.sum())
    return schema.LabelBasis(
        label=label.id,
        name=label.name,
        task=hold_out.task,
        n_targets=targets.height,
        n_entities=n_entities,
        n_positive_targets=int(targets["value"].sum()) if hold_out.task == "binary" else None,
        n_prediction_times=hold_out.n_prediction_times,
        target_set_fingerprint=hold_out.fingerprint,
        weights=weighting(hold_out),
        resampled_groups=groups_for(n_entities),
    )


def weighting(hold_out: HoldOut) -> schema.Weighting | None:
    if hold_out.weights is None:
        return None
    latest = hold_out.weights.to_numpy()[hold_out.is_latest]
    return schema.Weighting(
        column=hold_out.label.weight_column,
        weighted_entities=float(latest.sum()),
        effective_entities=effective_count(latest),
    )


def coverage_of(arm: Arm, label_id: str) -> schema.ArmLabel:
    return schema.ArmLabel(
        label=label_id,
        status="graded",
        n_targets=arm.keys.height,
        n_covered=int(arm.covered.sum()),
        median_score_age_seconds=arm.median_age_seconds,
        n_rows_without_target=arm.n_rows_without_target,
        n_rows_set_aside=arm.n_rows_set_aside,
        n_rows_unused=arm.n_rows_unused,
    )


def arm_label(graded: GradedLabel, key: str) -> schema.ArmLabel:
    arm, targets = graded.arms[key], graded.hold_out.targets
    metrics, undefined = _measure_arm(graded, key, graded.target_metrics)
    return replace(
        coverage_of(arm, graded.label_id),
        covered_target_set_fingerprint=graded.hold_out.fingerprint
        if arm.covered.all()
        else fingerprint_columns(targets.filter(arm.covered)),
        distinct_scores=None
        if isinstance(arm.scores, dict)
        else len(np.unique(arm.scores[arm.covered])),
        metrics=metrics,
        undefined_metrics=undefined,
        auc_by_time=_auc_by_time(graded, key) if "auc_within_time" in metrics else None,
    )


def check_label(graded: GradedLabel, key: str, n_train: int) -> schema.CheckLabel:
    name = primary_metric(graded.hold_out.task)
    metrics, undefined = _measure_arm(graded, key, graded.target_metrics)
    if name in undefined:
        return schema.CheckLabel(
            label=graded.label_id, status="skipped", skip_reason=undefined[name]
        )
    own = metrics[name]
    model = graded.grading.metric(MODEL_ARM, name).value if graded.candidate else None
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
    measured = {key: _measure_arm(graded, key, metrics, of_class) for key in graded.arms}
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
        band_counts={key: grading.band_counts(key, of_class=of_class) for key in graded.arms},
        band_matrices=[
            grading.band_matrix(*pair, of_class=of_class) for pair in combinations(graded.arms, 2)
        ],
    )


def _measure_arm(
    graded: GradedLabel, key: str, metrics: Iterable[Metric], of_class: str | None = None
) -> tuple[dict[str, Measurement], dict[str, str]]:
    """The arm's estimates, and the reason for each metric that has none."""
    defined, undefined = {}, {}
    for metric in metrics:
        result = graded.grading.metric(key, metric.name, of_class=of_class)
        if estimate := Measurement.of(result):
            defined[metric.name] = estimate
        else:
            undefined[metric.name] = str(result.reason)
    return defined, undefined


def _cut(end: ListEnd) -> schema.Cut:
    cut = convert(end, schema.Cut, from_attributes=True)
    return cut if end.tie_spans_cut else replace(cut, shared_value=None)


def _auc_by_time(graded: GradedLabel, key: str) -> dict[str, float]:
    return {
        short_rfc3339(_EPOCH + timedelta(microseconds=time)): auc
        for time, auc in graded.grading.auc_by_time(key).items()
        if auc is not None
    }


def worth_blocks(inputs: Inputs, graded: GradedLabel) -> list[schema.Worth]:
    required = [find_metric(each.metric) for each in inputs.requirements(graded.label_id)]
    if graded.hold_out.has_negative_outcome:
        reason = "negative_outcomes"
    elif graded.grading.classes and set(required).isdisjoint(graded.decision_metrics):
        reason = "no_list_criterion"  # Figures for every class would swamp such a report.
    else:
        return [_worth(graded, of_class) for of_class in graded.ranked_classes]
    return [schema.Worth(label=graded.label_id, status="not_applicable", reason=reason)]


def _worth(graded: GradedLabel, of_class: str | None) -> schema.Worth:
    figures = graded.grading.figures(graded.candidate, of_class=of_class)
    return schema.Worth(
        label=graded.label_id,
        of_class=of_class,
        status="graded",
        gains=figures.gains if figures.gains.arms else None,
        profit=figures.profit if figures.profit and figures.profit.arms else None,
        value_capture={
            key: defined
            for key in graded.arms
            if (defined := _measure_arm(graded, key, graded.value_captures)[0])
        },
        deciles=figures.deciles,
        calibration=figures.calibration,
        swap_sets=figures.swaps,
        groups=list(_groups(graded, of_class)),
    )


def _groups(graded: GradedLabel, of_class: str | None) -> Iterator[GroupComparison]:
    """Of the score files' lists: nobody acts on a check's."""
    hold_out, files = graded.hold_out, {key: key for key in graded.arms if key not in CHECKS}
    if hold_out.task == "regression" or not (files and hold_out.slices):
        return
    grading = graded.grading.with_arms(files)
    for column, cells in hold_out.slices.items():
        declared = hold_out.reference_groups.get(column)
        reference = LARGEST if declared is None else declared
        if not (found := grading.groups(column, reference=reference, of_class=of_class)):
            continue
        # A list that has only one group, or lacks the reference, has nothing to compare.
        found.arms = {
            key: arm
            for key, arm in found.arms.items()
            if len(arm.groups) > 1 and any(each.value == found.reference for each in arm.groups)
        }
        found.reference = _name_of(cells, found.reference)
        for group in (each for arm in found.arms.values() for each in arm.groups):
            group.value = _name_of(cells, group.value)
        if found.arms:
            yield found


def label_slices(inputs: Inputs, graded: GradedLabel) -> schema.LabelSlices:
    assert inputs.protocol
    required = inputs.requirements(graded.label_id)
    found = graded.grading.slices(
        MODEL_ARM,
        [each.arm for each in required if each.arm in graded.arms],
        metrics=[each.metric for each in required if graded.has(each.metric)],
        # The chance of a false flag is shared among the labels too.
        families=sum(
            any(map(file.label.has_slice_column, inputs.protocol.terms["slices"]))
            for file in inputs.target_files
        ),
    )
    return schema.LabelSlices(
        label=graded.label_id,
        status="exploratory",
        allowed_for=found.allowed_for,
        columns=[_column(graded, name, column) for name, column in found.columns.items()],
    )


def _column(graded: GradedLabel, name: str, column: SlicedColumn) -> schema.SliceColumn:
    slices = [
        schema.SliceResult(
            value=_name_of(graded.hold_out.slices[name], each.value),
            n_targets=each.n_targets,
            n_entities=each.n_entities,
            differences=list(map(_difference, each.differences)),
        )
        for each in column.slices
    ]
    return schema.SliceColumn(name, slices, column.n_withheld_slices, column.n_withheld_targets)


def _name_of(cells: SliceCells, place: SliceValue) -> str | None:
    """The grading knows a group by its place."""
    value = cells.groups[0][int(place or 0)]
    return f"{value[:_LONGEST_VALUE]}…" if value and len(value) > _LONGEST_VALUE else value


def _difference(found: SliceComparison) -> schema.SliceDifference:
    difference = found.difference
    entry = schema.SliceDifference(
        metric=found.metric,
        of_class=None if found.of_class is None else str(found.of_class),
        arm=found.reference,
        worse=found.worse,
        reason=difference.withheld,
    )
    # Among many slices, a striking figure on too little evidence is all but certain.
    if not difference.withheld and (delta := Measurement.of(difference)):
        entry.model_value, entry.arm_value = difference.first.value, difference.second.value
        entry.delta, entry.delta_ci95 = delta.value, delta.ci95
    return entry
