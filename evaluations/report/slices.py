"""The protocol's metrics against its references, in each slice of one label."""

from evaluations.grading import GradedLabel
from evaluations.inputs import Inputs
from evaluations.report import worth_schema as schema
from evaluations.report.measurements import estimate_of
from metrics_core.slices import SlicedColumn, SliceDifference
from protocols.criteria import MODEL_ARM

_LONGEST_VALUE = 200


def label_slices(inputs: Inputs, graded: GradedLabel) -> schema.LabelSlices:
    assert inputs.protocol
    required = inputs.requirements(graded.label_id)
    graded_metrics = {metric.name for metric in graded.metrics}
    found = graded.grading.slices(
        MODEL_ARM,
        [each.arm for each in required if each.arm in graded.arms],
        metrics=[each.metric for each in required if each.metric in graded_metrics],
        # The chance of a false flag is shared among the labels too.
        families=sum(
            any(map(file.label.has_slice_column, inputs.protocol.slices))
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
    values = graded.slice_values[name]
    slices = [
        schema.SliceResult(
            value=_shortened(values[int(each.value or 0)]),
            n_targets=each.n_targets,
            n_entities=each.n_entities,
            differences=list(map(_difference, each.differences)),
        )
        for each in column.slices
    ]
    return schema.SliceColumn(name, slices, column.n_withheld_slices, column.n_withheld_targets)


def _shortened(value: str | None) -> str | None:
    return f"{value[:_LONGEST_VALUE]}…" if value and len(value) > _LONGEST_VALUE else value


def _difference(found: SliceDifference) -> schema.SliceDifference:
    difference = found.difference
    entry = schema.SliceDifference(
        metric=found.metric,
        of_class=None if found.of_class is None else str(found.of_class),
        arm=found.reference,
        worse=found.worse,
        reason=difference.withheld,
    )
    # Among many slices, a striking figure on too little evidence is all but certain.
    if not difference.withheld and (delta := estimate_of(difference)):
        entry.model_value, entry.arm_value = difference.first.value, difference.second.value
        entry.delta, entry.delta_ci95 = delta.value, delta.ci95
    return entry
