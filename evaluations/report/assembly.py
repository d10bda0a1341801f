"""From inputs to a report. A stage that fails becomes a typed block, and the rest go on."""

from collections.abc import Callable
from typing import Any

from evaluations.arms import HoldOut
from evaluations.checks import Keep, Trainer
from evaluations.inputs import Inputs
from evaluations.report import schema
from evaluations.report.basis import align_all, basis_of, comparator_block, remedies_for
from evaluations.report.gate import g1
from evaluations.report.labels import LabelBlocks, label_blocks
from evaluations.report.verdict import verdict
from evaluations.report.worth_schema import Money
from protocols.criteria import MODEL_ARM, NOT_APPLICABLE
from tessera_core.datasets.snapshots import Snapshot
from tessera_core.jobs.parallel import in_parallel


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
            "banding_policy": protocol.banding_policy,
            "banding_policy_fingerprint": protocol.banding_policy_fingerprint,
            "comparators": comparators,
            "value_model": Money(**protocol.value_model) if protocol.value_model else None,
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
