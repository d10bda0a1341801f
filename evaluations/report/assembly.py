"""From inputs to a report. A stage that fails becomes a typed block, and the rest go on."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, cast

import msgspec
from django.db import DatabaseError

from comparators.models import Comparator
from evaluations.arms import Arm, HoldOut, UnfitScores, align, require_full_coverage
from evaluations.grading import grade_label
from evaluations.inputs import MODEL_ARM, RESAMPLES, Inputs
from evaluations.report import measurements, schema
from evaluations.report.criteria import compare_all
from evaluations.report.verdict import verdict
from evaluations.report.warnings import label_warnings
from evaluations.report.wording import explain
from foundation.datasets.target_sets import load_test_targets
from foundation.jobs.failures import JobFailure
from foundation.tables.violations import UnusableFile
from metrics_core import ENGINE_VERSION
from protocols.criteria import comparators_apply

logger = logging.getLogger(__name__)

INTERNAL_ERROR = "internal_error"
POINT_IN_TIME = (
    "Each target took its entity's latest score with an as_of no later than itself. "
    "as_of is the uploader's word: Tessera cannot see when a score was really computed."
)


@dataclass
class LabelBlocks:
    """All that the report says of one label. It starts out as a failure."""

    arms: dict[str, schema.ArmLabel]
    decisions: list[schema.DecisionLabel]
    compared: list[schema.Criterion] = field(default_factory=list)
    warnings: list[schema.Warning] = field(default_factory=list)


def build_report(inputs: Inputs, report_progress: Callable[[float], None]) -> schema.BaselineReport:
    hold_outs = [HoldOut(file.label, load_test_targets(file)) for file in inputs.target_files]
    arms, failures = _align_all(inputs, hold_outs)
    labels: dict[str, LabelBlocks] = {}
    for done, hold_out in enumerate(hold_outs, start=1):
        report_progress(done / (len(hold_outs) + 1))
        label_id = hold_out.label.id
        present = {
            key: by_label[label_id] for key, by_label in arms.items() if label_id in by_label
        }
        labels[label_id] = _label_blocks(inputs, hold_out, present)

    protocol = inputs.protocol
    comparators = [_comparator(each, labels, failures.get(each.id)) for each in inputs.comparators]
    compared = [criterion for blocks in labels.values() for criterion in blocks.compared]
    report = schema.BaselineReport(
        report_id=inputs.report_id,
        project_id=protocol.environment.project_id,
        environment=cast(Any, protocol.environment.name),
        verdict=verdict(inputs, compared, comparators),
        warnings=[warning for blocks in labels.values() for warning in blocks.warnings],
        evaluation_basis=_basis(inputs, hold_outs),
        banding_policy=protocol.banding_policy,
        banding_policy_fingerprint=protocol.banding_policy_fingerprint,
        baselines=[],
        comparators=comparators,
        decision_metrics=schema.DecisionMetrics(
            decision_unit="entity_latest_target",
            labels=[entry for blocks in labels.values() for entry in blocks.decisions],
        ),
    )
    if inputs.model is None:
        return report
    return schema.ModelReport(
        **msgspec.structs.asdict(report),
        model_id=inputs.model.id,
        model=schema.ModelBlock(
            name=inputs.model.name,
            fingerprint=inputs.model.fingerprint,
            labels=[blocks.arms[MODEL_ARM] for blocks in labels.values()],
        ),
        beats_baseline_at_margin=[each for each in compared if each.delta is not None],
        gates=[],
    )


def _align_all(
    inputs: Inputs, hold_outs: list[HoldOut]
) -> tuple[dict[str, dict[str, Arm]], dict[str, JobFailure]]:
    """Each arm by label, and why each comparator that has none failed."""
    arms = {}
    failures: dict[str, JobFailure] = {}
    if inputs.model:
        arms[MODEL_ARM] = align(inputs.model, hold_outs)
        for hold_out in hold_outs:
            require_full_coverage(inputs.model, arms[MODEL_ARM][hold_out.label.id], hold_out)
    comparable = [each for each in hold_outs if comparators_apply(each.task)]
    for comparator in inputs.comparators:
        with _contained(f"reading {comparator.id}"):
            try:
                arms[comparator.id] = align(comparator, comparable)
            except UnfitScores as failure:
                failures[comparator.id] = failure
            except UnusableFile as error:
                raise JobFailure.of_file(error, details={"id": comparator.id}) from None
        if comparator.id not in arms:
            failures.setdefault(comparator.id, JobFailure(INTERNAL_ERROR, explain(INTERNAL_ERROR)))
    return arms, failures


def _label_blocks(inputs: Inputs, hold_out: HoldOut, arms: dict[str, Arm]) -> LabelBlocks:
    failed: dict[str, Any] = {
        "label": hold_out.label.id,
        "status": "failed",
        "reason": INTERNAL_ERROR,
    }
    blocks = LabelBlocks(
        arms=dict.fromkeys(arms, schema.ArmLabel(**failed)),
        decisions=[schema.DecisionLabel(**failed)],
    )
    with _contained(f"grading {hold_out.label.id}"):
        graded = grade_label(hold_out, arms, inputs.protocol, seed=inputs.seed)
        blocks.arms = {key: measurements.arm_label(graded, key) for key in arms}
        with _contained(f"the decision metrics of {hold_out.label.id}"):
            blocks.decisions = measurements.decision_labels(graded)
        # Together or not at all: a win must never stand without its warnings.
        blocks.warnings, blocks.compared = (
            label_warnings(graded, inputs.protocol),
            compare_all(inputs, graded),
        )
    return blocks


@contextmanager
def _contained(stage: str) -> Iterator[None]:
    """Keeps a fault in one stage from stopping the others.

    A fault of the machine or of a stored file still fails the run, which can be launched again,
    whereas a report is for ever.
    """
    try:
        yield
    except (JobFailure, OSError, MemoryError, DatabaseError):
        raise
    except Exception:
        logger.exception("A report's stage failed: %s.", stage)


def _comparator(
    comparator: Comparator, labels: dict[str, LabelBlocks], failure: JobFailure | None
) -> schema.ComparatorBlock:
    facts = failure.record if failure else {}
    return schema.ComparatorBlock(
        arm=comparator.id,
        name=comparator.name,
        fingerprint=comparator.fingerprint,
        status="failed" if failure else "graded",
        reason=facts.get("reason"),
        message=facts.get("message"),
        violations=[schema.LeakedRow(**row) for row in facts.get("violations", [])],
        violation_count=facts.get("violation_count", 0),
        labels=[
            blocks.arms.get(comparator.id)
            or schema.ArmLabel(label=label_id, status="skipped", reason="not_applicable")
            for label_id, blocks in labels.items()
            if not failure
        ],
    )


def _basis(inputs: Inputs, hold_outs: list[HoldOut]) -> schema.Basis:
    return schema.Basis(
        basis=cast(Any, inputs.basis.value),
        protocol_id=inputs.protocol.id,
        protocol_name=inputs.protocol.name,
        protocol_fingerprint=inputs.protocol.fingerprint,
        dataset_id=inputs.dataset.id,
        dataset_fingerprint=inputs.dataset.fingerprint,
        target_set_fingerprint=inputs.target_set_fingerprint,
        labels=[measurements.label_basis(hold_out) for hold_out in hold_outs],
        resamples=RESAMPLES,
        engine_version=ENGINE_VERSION,
        point_in_time=POINT_IN_TIME,
    )
