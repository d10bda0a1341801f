"""How long an evaluation should take, and what it did take."""

import logging
from dataclasses import asdict, dataclass
from typing import Self

from django.conf import settings

from evaluations.inputs import Inputs
from evaluations.models import Run
from tessera_core.errors import FailedPrecondition
from tessera_core.jobs.queue import DEADLINE
from tessera_core.learners import CHECKS
from tessera_core.projects.models import UsageRecord

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Workload:
    entity_count: int
    row_count: int  # an entity has a row for each of its target times
    event_count: int
    label_count: int
    arm_count: int  # of reference checks
    comparator_count: int  # Each further candidate costs as much.

    @classmethod
    def of(cls, inputs: Inputs) -> Self:
        manifest = inputs.dataset.manifest or {}
        return cls(
            entity_count=manifest["entity_count"],
            row_count=manifest["row_count"],
            event_count=manifest["event_count"],
            label_count=len(inputs.target_files),
            arm_count=len(inputs.checks),
            comparator_count=len(inputs.comparators) + len(inputs.candidates[1:]),
        )

    @property
    def estimated_seconds(self) -> float:
        """The reference time, scaled up by each way in which the work exceeds the reference."""
        data = max(
            1, self.row_count / REFERENCE.row_count, self.event_count / REFERENCE.event_count
        )
        labels = max(1, self.label_count / REFERENCE.label_count)
        arms = max(1, self._references / REFERENCE._references)
        return float(settings.TESSERA_REFERENCE_SECONDS * data * labels * arms)

    @property
    def _references(self) -> int:
        return self.arm_count + self.comparator_count


REFERENCE = Workload(100_000, 100_000, 100_000 * 1024, 5, len(CHECKS), 1)


def require_within_budget(workload: Workload) -> None:
    estimate, ceiling = workload.estimated_seconds, DEADLINE.total_seconds()
    if estimate > ceiling:
        raise FailedPrecondition(
            "runtime_budget_exceeded",
            f"This evaluation is estimated at {estimate / 3600:,.1f} hours, and a job may take "
            f"{ceiling / 3600:g}. Use fewer labels, checks or comparators, or a smaller build.",
            estimated_seconds=estimate,
            ceiling_seconds=ceiling,
            **asdict(workload),
            reference_shape=asdict(REFERENCE),
            reference_seconds=settings.TESSERA_REFERENCE_SECONDS,
        )


def meter(run: Run, *, wall_seconds: float) -> None:
    """Call it in the transaction that records the report, so that it happens exactly once."""
    cpus = settings.TESSERA_RESERVED_CPUS
    UsageRecord.objects.create(
        environment=run.environment,
        metric="build_cpu_seconds",
        quantity=wall_seconds * cpus,
        dims={"basis": run.basis, "wall_seconds": wall_seconds, "reserved_cpus": cpus},
        subject=run.id,
    )
    if wall_seconds > run.estimated_seconds:
        logger.warning(
            "The %s %s overran its estimate: %.1f s against %.1f s. Its result stands.",
            run._meta.verbose_name,
            run.id,
            wall_seconds,
            run.estimated_seconds,
        )
