"""From inputs to a report. A stage that fails becomes a typed block, and the rest go on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from evaluations.arms import Arm, HoldOut
from evaluations.checks import Keep, Trainer
from evaluations.grading import grade_label
from evaluations.inputs import Inputs
from evaluations.report import gate, measurements, schema
from evaluations.report.basis import align_all, basis_of, comparator_block, isolated, remedies_for
from evaluations.report.criteria import Measured, compare_all, measure_requirements
from evaluations.report.gate import g1
from evaluations.report.measurements import label_slices, worth_blocks
from evaluations.report.schema import LabelSlices, Money, Worth
from evaluations.report.verdict import verdict
from evaluations.report.warnings import label_warnings, slice_warnings
from protocols.criteria import GATE_REFERENCE, MODEL_ARM, NOT_APPLICABLE
from tessera_core.datasets.snapshots import Snapshot
from tessera_core.jobs.parallel import in_parallel
from tessera_core.learners.outcomes import Skip
from tessera_core.wording import INTERNAL_ERROR


@dataclass
class LabelBlocks:
    """All that a report says of one label. Each starts out failed, until its stage ends well."""

    files: dict[str, schema.ArmLabel]
    checks: dict[str, schema.CheckLabel]
    decisions: list[schema.DecisionLabel]
    gate: schema.GateLabel
    compared: list[schema.Criterion] = field(default_factory=list)
    measured: Measured = field(default_factory=dict)
    warnings: list[schema.Warning] = field(default_factory=list)
    worth: list[Worth] = field(default_factory=list)
    slices: list[LabelSlices] = field(default_factory=list)


def build_report(
    inputs: Inputs, *, report_progress: Callable[[float], None], keep: Keep
) -> schema.Report:
    """`keep` stores each fitted check."""
    snapshot = Snapshot(inputs.dataset)
    hold_outs = [
        HoldOut.of(file, snapshot.targets(file, "test"), inputs.protocol)
        for file in inputs.target_files
    ]
    arms, failures = align_all(inputs, hold_outs)

    def blocks_of(hold_out: HoldOut) -> LabelBlocks:
        label_id = hold_out.label.id
        present = {key: each[label_id] for key, each in arms.items() if label_id in each}
        trainer = Trainer(snapshot, hold_out, keep=keep, fits=inputs.fits)
        return label_blocks(inputs, hold_out, present, trainer)

    graded = in_parallel(
        blocks_of, hold_outs, lambda done: report_progress(len(done) / len(hold_outs))
    )
    labels = {each.label.id: blocks for each, blocks in zip(hold_outs, graded, strict=True)}

    environment = inputs.dataset.environment
    baselines = [_baseline(name, labels) for name in inputs.checks]
    compared = [criterion for blocks in labels.values() for criterion in blocks.compared]
    fields: dict[str, Any] = {
        "report_id": inputs.report_id,
        "project_id": environment.project_id,
        "environment": environment.name,
        "warnings": [warning for blocks in labels.values() for warning in blocks.warnings],
        "evaluation_basis": basis_of(inputs, hold_outs),
        "baselines": baselines,
    }
    if protocol := inputs.protocol:
        comparators = [
            comparator_block(inputs, each, failures.get(each.id), _labels_of(each.id, labels))
            for each in inputs.comparators
        ]
        measured = {
            key: each for blocks in labels.values() for key, each in blocks.measured.items()
        }
        decided = verdict(inputs, protocol, measured, baselines, comparators)
        fields |= {
            "verdict": decided,
            "banding_policy": protocol.terms["banding_policy"],
            "banding_policy_fingerprint": protocol.banding_policy_fingerprint,
            "comparators": comparators,
            "value_model": Money(**protocol.terms["value_model"])
            if protocol.terms.get("value_model")
            else None,
            "worth": [entry for blocks in labels.values() for entry in blocks.worth],
            "decision_metrics": schema.DecisionMetrics(
                decision_unit="entity_latest_target",
                labels=[entry for blocks in labels.values() for entry in blocks.decisions],
            ),
        }
    criteria = decided.criteria if inputs.protocol else []
    fields["remedies"] = remedies_for(criteria, arms, failures)
    if inputs.model is None:
        return schema.BaselineReport(**fields)
    return schema.ModelReport(
        **fields,
        model_id=inputs.model.id,
        model=schema.ModelBlock(
            name=inputs.model.name,
            fingerprint=inputs.model.fingerprint,
            labels=[blocks.files[MODEL_ARM] for blocks in labels.values()],
        ),
        beats_baseline_at_margin=[each for each in compared if each.delta is not None],
        slices=[entry for blocks in labels.values() for entry in blocks.slices],
        gates=[g1([blocks.gate for label, blocks in labels.items() if inputs.gates_on(label)])],
    )


def _baseline(name: str, labels: dict[str, LabelBlocks]) -> schema.BaselineBlock:
    entries = [blocks.checks[name] for blocks in labels.values()]
    telling = min(entries, key=lambda each: ("failed", "graded", "skipped").index(each.status))
    return schema.BaselineBlock(
        arm=name, status=telling.status, reason=telling.reason, labels=entries
    )


def _labels_of(comparator_id: str, labels: dict[str, LabelBlocks]) -> list[schema.ArmLabel]:
    return [
        blocks.files.get(comparator_id)
        or schema.ArmLabel(label=label_id, status="skipped", reason=NOT_APPLICABLE)
        for label_id, blocks in labels.items()
    ]


def label_blocks(
    inputs: Inputs, hold_out: HoldOut, file_arms: dict[str, Arm], trainer: Trainer
) -> LabelBlocks:
    label_id = hold_out.label.id
    failed: dict[str, Any] = {"label": label_id, "status": "failed", "reason": INTERNAL_ERROR}
    checks: dict[str, schema.CheckLabel] = dict.fromkeys(inputs.checks, schema.CheckLabel(**failed))
    check_arms: dict[str, Arm] = {}
    for name in inputs.checks:
        with isolated(f"the {name} check on {label_id}"):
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
    with isolated(f"grading {label_id}"):
        graded = grade_label(inputs, hold_out, file_arms | check_arms)
        if MODEL_ARM in file_arms and GATE_REFERENCE in check_arms:
            blocks.gate = gate.gate_label(graded)
        for key in check_arms:
            checks[key] = measurements.check_label(graded, key, n_train=len(trainer.train.outcomes))
        blocks.files = {key: measurements.arm_label(graded, key) for key in file_arms}
        with isolated(f"the decision metrics of {label_id}"):
            blocks.decisions = measurements.decision_labels(graded)
        # Together or not at all: a win must never stand without its warnings.
        blocks.warnings, blocks.compared, blocks.measured = (
            label_warnings(inputs, graded),
            compare_all(inputs, graded),
            measure_requirements(inputs, graded),
        )
        if blocks.worth:
            with isolated(f"the figures of {label_id}"):
                blocks.worth = worth_blocks(inputs, graded)
        if blocks.slices:
            with isolated(f"the slices of {label_id}"):
                sliced = label_slices(inputs, graded)
                blocks.warnings += slice_warnings(graded, sliced)
                blocks.slices = [sliced]
    return blocks
