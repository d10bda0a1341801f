"""All that a report says of one label. Each block starts out failed, until its stage ends well."""

from dataclasses import dataclass, field
from typing import Any

from evaluations.arms import Arm, HoldOut
from evaluations.checks import Trainer
from evaluations.grading import grade_label
from evaluations.inputs import Inputs
from evaluations.report import gate, measurements, schema
from evaluations.report.containment import INTERNAL_ERROR, contained
from evaluations.report.criteria import Measured, compare_all, measure_requirements
from evaluations.report.slices import label_slices
from evaluations.report.warnings import label_warnings, slice_warnings
from evaluations.report.worth import worth_blocks
from evaluations.report.worth_schema import LabelSlices, Worth
from protocols.criteria import GATE_REFERENCE, MODEL_ARM
from tessera_core.learners.examples import Skip


@dataclass
class LabelBlocks:
    files: dict[str, schema.ArmLabel]
    checks: dict[str, schema.CheckLabel]
    decisions: list[schema.DecisionLabel]
    gate: schema.GateLabel
    compared: list[schema.Criterion] = field(default_factory=list)
    measured: Measured = field(default_factory=dict)
    warnings: list[schema.Warning] = field(default_factory=list)
    worth: list[Worth] = field(default_factory=list)
    slices: list[LabelSlices] = field(default_factory=list)


def label_blocks(
    inputs: Inputs, hold_out: HoldOut, file_arms: dict[str, Arm], trainer: Trainer
) -> LabelBlocks:
    label_id = hold_out.label.id
    failed: dict[str, Any] = {"label": label_id, "status": "failed", "reason": INTERNAL_ERROR}
    checks: dict[str, schema.CheckLabel] = dict.fromkeys(inputs.checks, schema.CheckLabel(**failed))
    check_arms: dict[str, Arm] = {}
    for name in inputs.checks:
        with contained(f"the {name} check on {label_id}"):
            try:
                check_arms[name] = trainer.arm(name)
            except Skip as skip:
                checks[name] = schema.CheckLabel(
                    label=label_id, status="skipped", skip_reason=skip.reason
                )

    skipped = checks[GATE_REFERENCE].skip_reason if GATE_REFERENCE in checks else None
    blocks = LabelBlocks(
        files=dict.fromkeys(file_arms, schema.ArmLabel(**failed)),
        checks=checks,
        decisions=[schema.DecisionLabel(**failed)],
        gate=gate.not_evaluated(label_id, hold_out.task, skipped or INTERNAL_ERROR),
        worth=[Worth(**failed)] if inputs.protocol else [],
        slices=[LabelSlices(**failed)] if inputs.model and hold_out.slices else [],
    )
    with contained(f"grading {label_id}"):
        graded = grade_label(inputs, hold_out, file_arms | check_arms)
        if MODEL_ARM in file_arms and GATE_REFERENCE in check_arms:
            blocks.gate = gate.gate_label(graded)
        for key in check_arms:
            checks[key] = measurements.check_label(graded, key, n_train=len(trainer.train.outcomes))
        blocks.files = {key: measurements.arm_label(graded, key) for key in file_arms}
        with contained(f"the decision metrics of {label_id}"):
            blocks.decisions = measurements.decision_labels(graded)
        # Together or not at all: a win must never stand without its warnings.
        blocks.warnings, blocks.compared, blocks.measured = (
            label_warnings(inputs, graded),
            compare_all(inputs, graded),
            measure_requirements(inputs, graded),
        )
        if blocks.worth:
            with contained(f"the figures of {label_id}"):
                blocks.worth = worth_blocks(inputs, graded)
        if blocks.slices:
            with contained(f"the slices of {label_id}"):
                sliced = label_slices(inputs, graded)
                blocks.warnings += slice_warnings(graded, sliced)
                blocks.slices = [sliced]
    return blocks
