"""What an evaluation or a backtest is graded on: its score files as arms, and their blocks."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, cast

from django.db import DatabaseError
from msgspec.structs import replace

from comparators.models import Comparator
from evaluations.aligning import UnfitScores, align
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
from tessera_core.wording import INTERNAL_ERROR, explain

NO_TIMES = "Point in time was not checked: the files have no times, and were graded as one moment."
POINT_IN_TIME = (
    "Each target took its entity's latest score with an as_of no later than itself. "
    "as_of is the uploader's word: Tessera cannot see when a score was really computed."
)
logger = logging.getLogger(__name__)


def align_all(
    inputs: Inputs, hold_outs: list[HoldOut]
) -> tuple[dict[str, dict[str, Arm]], dict[str, JobFailure]]:
    """Each file's arm by label, and why each comparator that has none failed."""
    arms = {}
    failures: dict[str, JobFailure] = {}
    if inputs.model:
        try:
            arms[MODEL_ARM] = align(inputs.model, hold_outs, is_model=True)
        except UnfitScores as failure:
            failures[MODEL_ARM] = failure
    for comparator in inputs.comparators:
        with isolated(f"reading {comparator.id}"):
            try:
                arms[comparator.id] = align(comparator, hold_outs, is_model=False)
            except UnfitScores as failure:
                failures[comparator.id] = failure
            except UnusableFile as error:
                raise JobFailure.of_file(error, details={"id": comparator.id}) from None
        if comparator.id not in arms:
            failures.setdefault(comparator.id, JobFailure(INTERNAL_ERROR, explain(INTERNAL_ERROR)))
    if MODEL_ARM in failures:
        raise UnfitScores.together(list(failures.values()))
    return arms, failures


def comparator_block(
    inputs: Inputs,
    comparator: Comparator,
    failure: JobFailure | None,
    labels: list[schema.ArmLabel],
) -> schema.ComparatorBlock:
    facts = failure.record if failure else {}
    return schema.ComparatorBlock(
        arm=comparator.id,
        slot=inputs.slot_of(comparator.id),
        name=comparator.name,
        fingerprint=comparator.fingerprint,
        status="failed" if failure else "graded",
        reason=facts.get("reason"),
        message=facts.get("message"),
        violations=[schema.LeakedRow(**row) for row in facts.get("violations", [])],
        violation_count=facts.get("violation_count", 0),
        labels=[] if failure else labels,
    )


def remedies_for(
    criteria: Sequence[schema.Criterion],
    arms: Mapping[str, Mapping[str, Arm]],
    failures: Mapping[str, JobFailure],
) -> list[Remedy]:
    """For the files that failed or were not judged. `arms` has each one's by label."""
    found = [each for failure in failures.values() for each in failure.remedies]
    for by_label in arms.values():
        found += (each for arm in by_label.values() for d in arm.doubts for each in d.remedies)
    for criterion in criteria:
        if arm := arms.get(criterion.arm, {}).get(criterion.label):
            found += guard_remedies(arm, criterion.reason)
    return distinct(found)


def basis_of(inputs: Inputs, hold_outs: list[HoldOut]) -> schema.Basis:
    protocol = inputs.protocol
    return schema.Basis(
        basis=cast(Any, inputs.basis.value),
        protocol_id=protocol.id if protocol else None,
        protocol_name=protocol.name if protocol else None,
        protocol_fingerprint=protocol.fingerprint if protocol else None,
        dataset_id=inputs.dataset.id,
        dataset_fingerprint=inputs.dataset.fingerprint,
        target_set_fingerprint=inputs.target_set_fingerprint,
        labels=[
            replace(
                measurements.label_basis(each),
                n_masked=dict(sorted(counts_of(inputs.dataset, each.label.id)["n_masked"].items())),
            )
            for each in hold_outs
        ],
        resamples=RESAMPLES,
        engine_version=ENGINE_VERSION,
        point_in_time=NO_TIMES
        if all(each.label.is_timeless for each in hold_outs)
        else POINT_IN_TIME,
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
