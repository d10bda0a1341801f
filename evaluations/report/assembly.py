"""From inputs to a report. A stage that fails becomes a typed block, and the rest go on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from evaluations.arms import Arm, HoldOut
from evaluations.checks import Artifacts, Trainer
from evaluations.grading import grade_label
from evaluations.inputs import Inputs
from evaluations.report import gate, measurements, schema
from evaluations.report.basis import AlignedFiles, basis_of, isolated
from evaluations.report.criteria import compare_all, criteria_of
from evaluations.report.measurements import label_slices, worth_blocks
from evaluations.report.verdict import verdict
from evaluations.report.warnings import label_warnings, slice_warnings
from protocols.criteria import GATE_REFERENCE, MODEL_ARM, NOT_APPLICABLE
from tessera_core.datasets.snapshots import Snapshot
from tessera_core.jobs.parallel import in_parallel
from tessera_core.wording import INTERNAL_ERROR


@dataclass
class LabelBlocks:
    """All that a report says of one label. Each starts out failed, until its stage ends well."""

    label: str
    artifacts: Artifacts
    files: dict[str, schema.ArmLabel]
    checks: dict[str, schema.CheckLabel]
    decisions: list[schema.DecisionLabel]
    gate: schema.GateLabel
    criteria: list[schema.Criterion]
    worth: list[schema.Worth]
    slices: list[schema.LabelSlices]
    compared: list[schema.Criterion] = field(default_factory=list)
    warnings: list[schema.Warning] = field(default_factory=list)

    def of_file(self, key: str) -> schema.ArmLabel:
        skipped = schema.ArmLabel(label=self.label, status="skipped", reason=NOT_APPLICABLE)
        return self.files.get(key, skipped)


def build_report(
    inputs: Inputs, *, report_progress: Callable[[float], None]
) -> tuple[schema.Report, Artifacts]:
    """The report, and the checks that were fitted for it."""
    snapshot, environment = Snapshot(inputs.dataset), inputs.dataset.environment
    hold_outs = [
        HoldOut.of(file, snapshot.targets(file, "test"), inputs.protocol)
        for file in inputs.target_files
    ]
    files = AlignedFiles(inputs, hold_outs)
    labels = in_parallel(
        lambda hold_out: _label_blocks(inputs, snapshot, hold_out, files),
        hold_outs,
        lambda done: report_progress(len(done) / len(hold_outs)),
    )
    artifacts = {key: each for label in labels for key, each in label.artifacts.items()}
    criteria = [each for label in labels for each in label.criteria]
    fields: dict[str, Any] = {
        "report_id": inputs.report_id,
        "project_id": environment.project_id,
        "environment": environment.name,
        "warnings": [each for label in labels for each in label.warnings],
        "evaluation_basis": basis_of(inputs, hold_outs),
        "baselines": [_baseline(name, labels) for name in inputs.checks],
        "remedies": files.remedies([]),
    }
    if protocol := inputs.protocol:
        comparators = [*files.comparator_blocks(lambda key: [each.of_file(key) for each in labels])]
        decided = verdict(inputs, protocol, criteria, comparators)
        money = protocol.terms.get("value_model")
        decisions = [each for label in labels for each in label.decisions]
        fields |= {
            "verdict": decided,
            "remedies": files.remedies(decided.criteria),
            "banding_policy": protocol.terms["banding_policy"],
            "banding_policy_fingerprint": protocol.banding_policy_fingerprint,
            "comparators": comparators,
            "value_model": schema.Money(**money) if money else None,
            "worth": [each for label in labels for each in label.worth],
            "decision_metrics": schema.DecisionMetrics("entity_latest_target", decisions),
        }
    if inputs.model is None:
        return schema.BaselineReport(**fields), artifacts
    report = schema.ModelReport(
        **fields,
        model_id=inputs.model.id,
        model=schema.ModelBlock(
            name=inputs.model.name,
            fingerprint=inputs.model.fingerprint,
            labels=[label.files[MODEL_ARM] for label in labels],
        ),
        beats_baseline_at_margin=[each for label in labels for each in label.compared],
        slices=[each for label in labels for each in label.slices],
        gates=[gate.g1([each.gate for each in labels if inputs.gates_on(each.label)])],
    )
    return report, artifacts


def _baseline(name: str, labels: list[LabelBlocks]) -> schema.BaselineBlock:
    entries = [label.checks[name] for label in labels]
    telling = min(entries, key=lambda each: ("failed", "graded", "skipped").index(each.status))
    return schema.BaselineBlock(
        arm=name, status=telling.status, reason=telling.reason, labels=entries
    )


def _label_blocks(
    inputs: Inputs, snapshot: Snapshot, hold_out: HoldOut, files: AlignedFiles
) -> LabelBlocks:
    label_id, trainer = hold_out.label.id, Trainer(snapshot, hold_out, inputs.fits)
    file_arms = files.on(label_id)
    check_arms: dict[str, Arm] = {}
    for name in inputs.checks:
        with isolated(f"the {name} check on {label_id}"):
            check_arms |= trainer.arms([name])

    absent = files.absent | trainer.skipped
    failed: dict[str, Any] = {"label": label_id, "status": "failed", "reason": INTERNAL_ERROR}
    blocks = LabelBlocks(
        label=label_id,
        artifacts=trainer.artifacts,
        files=dict.fromkeys(file_arms, schema.ArmLabel(**failed)),
        checks=dict.fromkeys(inputs.checks, schema.CheckLabel(**failed)),
        decisions=[schema.DecisionLabel(**failed)],
        gate=gate.not_evaluated(hold_out, absent.get(GATE_REFERENCE, INTERNAL_ERROR)),
        criteria=criteria_of(inputs, hold_out.label, None, absent),
        worth=[schema.Worth(**failed)] if inputs.protocol else [],
        slices=[schema.LabelSlices(**failed)] if inputs.model and hold_out.slices else [],
    )
    for key, reason in trainer.skipped.items():
        blocks.checks[key] = schema.CheckLabel(label=label_id, status="skipped", skip_reason=reason)
    with isolated(f"grading {label_id}"):
        graded = grade_label(inputs, hold_out, file_arms | check_arms)
        if MODEL_ARM in file_arms and GATE_REFERENCE in check_arms:
            blocks.gate = gate.gate_label(graded)
        for key in check_arms:
            blocks.checks[key] = measurements.check_label(graded, key, len(trainer.train.outcomes))
        blocks.files = {key: measurements.arm_label(graded, key) for key in file_arms}
        with isolated(f"the decision metrics of {label_id}"):
            blocks.decisions = measurements.decision_labels(graded)
        # Together or not at all: a win must never stand without its warnings.
        blocks.warnings, blocks.compared, blocks.criteria = (
            label_warnings(inputs, graded),
            [each for each in compare_all(inputs, graded) if each.delta is not None],
            criteria_of(inputs, hold_out.label, graded, absent),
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
