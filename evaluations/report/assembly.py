"""From inputs to a report. A stage that fails becomes a typed block, and the rest go on."""

from collections.abc import Callable
from typing import Any, cast

from comparators.models import Comparator
from evaluations.arms import Arm, HoldOut, UnfitScores, align, require_full_coverage
from evaluations.checks import Keep, Trainer
from evaluations.inputs import MODEL_ARM, RESAMPLES, Inputs
from evaluations.report import measurements, schema
from evaluations.report.containment import INTERNAL_ERROR, contained
from evaluations.report.gate import g1
from evaluations.report.labels import LabelBlocks, label_blocks
from evaluations.report.verdict import verdict
from evaluations.report.wording import explain
from evaluations.report.worth_schema import Money
from foundation.datasets.snapshots import Snapshot
from foundation.jobs.failures import JobFailure
from foundation.jobs.parallel import in_parallel
from foundation.tables.violations import UnusableFile
from metrics_core import ENGINE_VERSION
from protocols.criteria import NOT_APPLICABLE, comparators_apply

NO_TIMES = "Point in time was not checked: the files have no times, and were graded as one moment."
POINT_IN_TIME = (
    "Each target took its entity's latest score with an as_of no later than itself. "
    "as_of is the uploader's word: Tessera cannot see when a score was really computed."
)


def build_report(
    inputs: Inputs, *, report_progress: Callable[[float], None], keep: Keep
) -> schema.Report:
    """`keep` stores each fitted check."""
    snapshot = Snapshot(inputs.dataset)
    hold_outs = [
        HoldOut.of(file, snapshot.targets(file, "test"), inputs.protocol)
        for file in inputs.target_files
    ]
    arms, failures = _align_all(inputs, hold_outs)

    def blocks_of(hold_out: HoldOut) -> LabelBlocks:
        label_id = hold_out.label.id
        present = {key: each[label_id] for key, each in arms.items() if label_id in each}
        trainer = Trainer(snapshot, hold_out, seed=inputs.seed, keep=keep)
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
        "evaluation_basis": _basis(inputs, hold_outs),
        "baselines": baselines,
    }
    if protocol := inputs.protocol:
        comparators = [
            _comparator(each, inputs.slot_of(each.id), labels, failures.get(each.id))
            for each in inputs.comparators
        ]
        measured = {
            key: each for blocks in labels.values() for key, each in blocks.measured.items()
        }
        fields |= {
            "verdict": verdict(inputs, protocol, measured, baselines, comparators),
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


def _align_all(
    inputs: Inputs, hold_outs: list[HoldOut]
) -> tuple[dict[str, dict[str, Arm]], dict[str, JobFailure]]:
    """Each file's arm by label, and why each comparator that has none failed."""
    arms = {}
    failures: dict[str, JobFailure] = {}
    if inputs.model:
        arms[MODEL_ARM] = align(inputs.model, hold_outs)
        for hold_out in hold_outs:
            require_full_coverage(inputs.model, arms[MODEL_ARM][hold_out.label.id], hold_out)
    comparable = [each for each in hold_outs if comparators_apply(each.task)]
    for comparator in inputs.comparators:
        with contained(f"reading {comparator.id}"):
            try:
                arms[comparator.id] = align(comparator, comparable)
            except UnfitScores as failure:
                failures[comparator.id] = failure
            except UnusableFile as error:
                raise JobFailure.of_file(error, details={"id": comparator.id}) from None
        if comparator.id not in arms:
            failures.setdefault(comparator.id, JobFailure(INTERNAL_ERROR, explain(INTERNAL_ERROR)))
    return arms, failures


def _baseline(name: str, labels: dict[str, LabelBlocks]) -> schema.BaselineBlock:
    entries = [blocks.checks[name] for blocks in labels.values()]
    telling = min(entries, key=lambda each: ("failed", "graded", "skipped").index(each.status))
    return schema.BaselineBlock(
        arm=name, status=telling.status, reason=telling.reason, labels=entries
    )


def _comparator(
    comparator: Comparator,
    slot: str | None,
    labels: dict[str, LabelBlocks],
    failure: JobFailure | None,
) -> schema.ComparatorBlock:
    facts = failure.record if failure else {}
    return schema.ComparatorBlock(
        arm=comparator.id,
        slot=slot,
        name=comparator.name,
        fingerprint=comparator.fingerprint,
        status="failed" if failure else "graded",
        reason=facts.get("reason"),
        message=facts.get("message"),
        violations=[schema.LeakedRow(**row) for row in facts.get("violations", [])],
        violation_count=facts.get("violation_count", 0),
        labels=[
            blocks.files.get(comparator.id)
            or schema.ArmLabel(label=label_id, status="skipped", reason=NOT_APPLICABLE)
            for label_id, blocks in labels.items()
            if not failure
        ],
    )


def _basis(inputs: Inputs, hold_outs: list[HoldOut]) -> schema.Basis:
    protocol = inputs.protocol
    return schema.Basis(
        basis=cast(Any, inputs.basis.value),
        protocol_id=protocol.id if protocol else None,
        protocol_name=protocol.name if protocol else None,
        protocol_fingerprint=protocol.fingerprint if protocol else None,
        dataset_id=inputs.dataset.id,
        dataset_fingerprint=inputs.dataset.fingerprint,
        target_set_fingerprint=inputs.target_set_fingerprint,
        labels=[measurements.label_basis(hold_out) for hold_out in hold_outs],
        resamples=RESAMPLES,
        engine_version=ENGINE_VERSION,
        point_in_time=NO_TIMES
        if all(each.label.is_timeless for each in hold_outs)
        else POINT_IN_TIME,
    )
