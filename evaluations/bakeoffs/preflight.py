"""What would stand in the way of a verdict. Scores and outcomes never meet here, so none shows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from django.db import transaction

from comparators.models import ScoreFile
from comparators.scores import read_scores
from evaluations.arms import HoldOut
from evaluations.bakeoffs import findings
from evaluations.bakeoffs.files import File
from evaluations.bakeoffs.sequence import Sequence
from foundation.datasets.snapshots import Snapshot, in_split, own_features
from foundation.errors import Refusal
from foundation.jobs.failures import JobFailure
from protocols.criteria import comparators_apply


def preflight(sequence: Sequence, step: Callable[[float], None]) -> list[dict[str, Any]]:
    """A fault in one file is a finding, and the others are still looked at."""
    found: list[findings.Finding] = []

    @contextmanager
    def noting_faults() -> Iterator[None]:
        try:
            yield
        except (JobFailure, Refusal) as error:
            found.append(findings.fault(JobFailure.of(error)))

    with noting_faults():
        sequence.chooser.choose_columns()
        labels = sequence.labels()
        step(0.3)
        registered, scores = {}, {}
        for file in sequence.files.scores:
            with noting_faults():
                registered[file] = sequence.score_file(file, labels)
                scores[file] = sequence.validated(file, registered[file])
        # Declared only to be checked: a protocol must not be on record as older than it is.
        with transaction.atomic():
            protocol = sequence.protocol(labels, registered)
            transaction.set_rollback(True)
        dataset = sequence.dataset(labels, None)
        step(0.7)

        snapshot = Snapshot(dataset)
        target_files = dataset.target_files_by_label()
        read = {file: read_scores(each) for file, each in scores.items()}
        for counts in (dataset.manifest or {})["labels"]:
            target_file = target_files[counts["label"]]
            targets = snapshot.all_targets(target_file)
            hold_out = HoldOut.of(target_file, in_split(targets, "test"), protocol)
            about = findings.LabelChecks(hold_out, protocol)
            found += about.targets(
                counts, has_features=bool(dataset.features_key or own_features(targets))
            )
            found += about.score_files(
                [
                    (file, each, read[file])
                    for file, each in scores.items()
                    if _is_graded(file, each, hold_out)
                ],
                targets["entity"].unique(),
            )
    step(1.0)
    return [finding.as_json() for finding in found]


def _is_graded(file: File, score_file: ScoreFile, hold_out: HoldOut) -> bool:
    applies = file.part == "model" or comparators_apply(hold_out.task)
    return applies and score_file.columns_for(hold_out.label.id) is not None
