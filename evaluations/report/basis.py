"""What an evaluation or a backtest is graded on: its score files as arms, and their blocks."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from itertools import groupby
from typing import Any, Self, cast

from django.db import DatabaseError
from msgspec.structs import replace

from comparators.models import ScoreFile
from evaluations.aligning import UnfitScores, align_each
from evaluations.arms import Arm, HoldOut
from evaluations.inputs import RESAMPLES, Inputs
from evaluations.report import measurements, schema
from evaluations.report.cautions import counts_of
from evaluations.score_doubts import guard_remedies
from metrics_core import ENGINE_VERSION
from protocols.criteria import MODEL_ARM
from tessera_core.jobs.failures import JobFailure
from tessera_core.remedies import Remedy, distinct
from tessera_core.tables.violations import UnusableFile
from tessera_core.uploads.reading import reading_once
from tessera_core.wording import INTERNAL_ERROR, explain

NO_TIMES = "Point in time was not checked: the files have no times, and were graded as one moment."
POINT_IN_TIME = (
    "Each target took its entity's latest score with an as_of no later than itself. "
    "as_of is the uploader's word: Tessera cannot see when a score was really computed."
)
logger = logging.getLogger(__name__)


class AlignedFiles:
    """The score files as arms. Raises UnfitScores if a model cannot be one."""

    def __init__(self, inputs: Inputs, hold_outs: list[HoldOut]) -> None:
        self._inputs, self._hold_outs = inputs, hold_outs
        self._arms: dict[str, dict[str, Arm]] = {}  # by file, and then by label
        self._failures: dict[str, JobFailure] = {}
        models = inputs.models
        for _, sharing in groupby(models, key=lambda model: model.upload.storage_key):
            first, *others = sharing
            with reading_once([first.upload]):  # Candidates are often columns of one table.
                for model in (first, *others):
                    self._align(model.id, model, is_model=True)
        is_unfit = bool(self._failures)
        for comparator in inputs.comparators:
            with isolated(f"reading {comparator.id}"):
                try:
                    self._align(comparator.id, comparator, is_model=False)
                except UnusableFile as error:
                    raise JobFailure.of_file(error, details={"id": comparator.id}) from None
            if comparator.id not in self._arms:
                fault = JobFailure(INTERNAL_ERROR, explain(INTERNAL_ERROR))
                self._failures.setdefault(comparator.id, fault)
        if is_unfit:
            raise UnfitScores.together(list(self._failures.values()))
        self._candidates = {model.id: self._arms.pop(model.id) for model in models}
        if inputs.model:
            self._arms = {MODEL_ARM: self._candidates[inputs.model.id]} | self._arms
        # Why a comparator has no arm.
        self.absent = {key: each.record["reason"] for key, each in self._failures.items()}

    def on(self, label_id: str) -> dict[str, Arm]:
        return {key: each[label_id] for key, each in self._arms.items() if label_id in each}

    def candidates_on(self, label_id: str) -> dict[str, Arm]:
        """By the models' ids. Empty for a model that is alone."""
        return {key: self._candidates[key][label_id] for key in self._inputs.candidate_ids}

    def about(self, model_id: str) -> Self:
        """With this candidate as the model."""
        files = copy(self)
        files._arms = self._arms | {MODEL_ARM: self._candidates[model_id]}
        return files

    def coverage(self, key: str) -> list[schema.ArmLabel]:
        return [measurements.coverage_of(arm, label) for label, arm in self._arms[key].items()]

    def comparator_blocks(
        self, labels_of: Callable[[str], list[schema.ArmLabel]]
    ) -> Iterator[schema.ComparatorBlock]:
        for comparator in self._inputs.comparators:
            failure = self._failures.get(comparator.id)
            facts = failure.record if failure else {}
            yield schema.ComparatorBlock(
                arm=comparator.id,
                slot=self._inputs.slot_of(comparator.id),
                name=comparator.name,
                fingerprint=comparator.fingerprint,
                status="failed" if failure else "graded",
                reason=facts.get("reason"),
                message=facts.get("message"),
                violations=[schema.LeakedRow(**row) for row in facts.get("violations", [])],
                violation_count=facts.get("violation_count", 0),
                labels=[] if failure else labels_of(comparator.id),
            )

    def remedies(self, criteria: Sequence[schema.Criterion]) -> list[Remedy]:
        """For the files that failed or were not judged."""
        found = [each for failure in self._failures.values() for each in failure.remedies]
        for by_label in self._arms.values():
            found += (each for arm in by_label.values() for d in arm.doubts for each in d.remedies)
        for criterion in criteria:
            if arm := self.on(criterion.label).get(criterion.arm):
                found += guard_remedies(arm, criterion.reason)
        return distinct(found)

    def _align(self, key: str, score_file: ScoreFile, *, is_model: bool) -> None:
        """A file that any label refuses has no arm at all."""
        aligned = align_each(score_file, self._hold_outs, is_model=is_model)
        if aligned.refusals:
            self._failures[key] = next(iter(aligned.refusals.values()))
        else:
            self._arms[key] = aligned.arms


def basis_of(inputs: Inputs, hold_outs: list[HoldOut]) -> schema.Basis:
    def label_basis(hold_out: HoldOut) -> schema.LabelBasis:
        masked = counts_of(inputs.dataset, hold_out.label.id)["n_masked"]
        return replace(measurements.label_basis(hold_out), n_masked=dict(sorted(masked.items())))

    protocol, is_timeless = inputs.protocol, all(each.label.is_timeless for each in hold_outs)
    return schema.Basis(
        basis=cast(Any, inputs.basis.value),
        protocol_id=protocol.id if protocol else None,
        protocol_name=protocol.name if protocol else None,
        protocol_fingerprint=protocol.fingerprint if protocol else None,
        dataset_id=inputs.dataset.id,
        dataset_fingerprint=inputs.dataset.fingerprint,
        target_set_fingerprint=inputs.target_set_fingerprint,
        labels=list(map(label_basis, hold_outs)),
        resamples=RESAMPLES,
        engine_version=ENGINE_VERSION,
        point_in_time=NO_TIMES if is_timeless else POINT_IN_TIME,
    )


@contextmanager
def isolated(stage: str) -> Iterator[None]:
    """Keeps a fault in one stage of a report from stopping the others.

    A fault of the machine or of a stored file still fails the run, which can be launched again,
    whereas a report is for ever.
    """
    try:
        yield
    except (JobFailure, OSError, MemoryError, DatabaseError):
        raise
    except Exception:
        logger.exception("A report's stage failed: %s.", stage)
