"""What would stand in the way of a verdict.

The criteria go through the run's own guards. Only why one is not judged comes out, never a result.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from django.db import transaction

from comparators.models import ScoreFile
from comparators.scores import FileScores, read_scores
from evaluations.aligning import Aligner, UnfitScores
from evaluations.arms import Arm, HoldOut
from evaluations.checks import Trainer
from evaluations.grading import grade_label
from evaluations.inputs import Inputs
from evaluations.report.criteria import measure_requirements
from evaluations.report.schema import Criterion
from evaluations.report.verdict import criteria_of, with_safeguards
from evaluations.report.wording import is_unjudged
from evaluations.runtime import Workload, require_within_budget
from evaluations.services import require_scores_for
from protocols.criteria import MODEL_ARM, comparators_apply
from tessera_core.datasets.models import TargetFile
from tessera_core.datasets.snapshots import Snapshot, in_split
from tessera_core.learners.examples import Skip
from tessera_flows.bakeoffs.findings import Finding, LabelFindings, fault
from tessera_flows.bakeoffs.sequence import Sequence


def preflight(sequence: Sequence, step: Callable[[float], None]) -> list[dict[str, Any]]:
    """A fault in one file is a finding, and the others are still looked at."""
    found: list[Finding] = []
    with sequence.noting_faults():
        labels, scores = sequence.read_files(step)
        if labels:
            # Declared only to be checked: a protocol must not be on record as older than it is.
            with transaction.atomic():
                protocol = sequence.protocol(labels, scores)
                transaction.set_rollback(True)
            inputs = sequence.inputs(sequence.dataset(labels, None), protocol, scores)
            step(0.7)
            found += _findings(sequence, inputs)
    step(1.0)
    found = [replace(each, remedies=sequence.in_own_terms(each.remedies)) for each in found]
    return [finding.as_json() for finding in [*map(fault, sequence.faults), *found]]


def _findings(sequence: Sequence, inputs: Inputs) -> Iterator[Finding]:
    snapshot = Snapshot(inputs.dataset)
    read = {key: read_scores(each) for key, each in inputs.score_files.items() if not each.failure}
    with sequence.noting_faults():
        require_within_budget(Workload.of(inputs))
    for file in inputs.target_files:
        with sequence.noting_faults():
            if inputs.model:
                require_scores_for(inputs.model, file.label)
            yield from _of_label(inputs, snapshot, file, read)


def _of_label(
    inputs: Inputs,
    snapshot: Snapshot,
    file: TargetFile,
    read: Mapping[str, FileScores],
) -> Iterator[Finding]:
    assert inputs.protocol
    targets = snapshot.all_targets(file)
    hold_out = HoldOut.of(file, in_split(targets, "test"), inputs.protocol)
    graded: dict[str, ScoreFile] = {
        key: inputs.score_files[key]
        for key in read
        if key == MODEL_ARM or comparators_apply(hold_out.task)
    }
    arms: dict[str, Arm] = {}
    for key, score_file in graded.items():
        try:
            arms[key] = Aligner(score_file, read[key], hold_out, is_model=key == MODEL_ARM).arm()
        except UnfitScores as unfit:
            yield replace(fault(unfit), file=score_file.name, label=file.label.name)

    about = LabelFindings(inputs, hold_out, arms)
    known = targets["entity"].unique()
    for key, score_file in graded.items():
        yield about.overlap(score_file.name, read[key].keys["entity"].drop_nulls().unique(), known)
    yield from about.all(_unjudged(inputs, snapshot, hold_out, arms))


def _unjudged(
    inputs: Inputs, snapshot: Snapshot, hold_out: HoldOut, files: Mapping[str, Arm]
) -> list[Criterion]:
    """The criteria that the run would not judge, but for those of files that are refused."""
    assert inputs.protocol
    arms, skipped = dict(files), {}
    trainer = Trainer(snapshot, hold_out, keep=lambda *_: None)
    for name in inputs.protocol.reference_checks:
        try:
            arms[name] = trainer.arm(name)
        except Skip as skip:
            skipped[name] = skip.reason
    if inputs.model and MODEL_ARM not in arms:
        arms[MODEL_ARM] = _stand_in(hold_out)
    graded = grade_label(inputs, hold_out, arms, only=inputs.protocol.metrics)
    found = criteria_of(inputs, hold_out.label, measure_requirements(inputs, graded), skipped)
    criteria, _ = with_safeguards(inputs.protocol, found)
    return [each for each in criteria if is_unjudged(each) and each.arm in {*arms, *skipped}]


def _stand_in(hold_out: HoldOut) -> Arm:
    """For a model that is refused, so that what else stands in the way is found as well."""
    targets = hold_out.targets
    even = np.full(targets.height, 0.5)
    classes = targets["value"].unique() if hold_out.task == "multiclass" else ()
    scores = dict.fromkeys(classes, even) or even
    return Arm(MODEL_ARM, targets.select("entity", "time"), scores, direction_declared=True)
