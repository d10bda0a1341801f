"""Case runs' part in a deletion. A case may be a person, and so may a group of cases."""

from typing import Any

from django.dispatch import receiver

from tessera_core.entities.holders import Holder, JobInputs, find_holders, inputs_of
from tessera_flows.suites.models import CaseRun, Comparison


@receiver(find_holders)
def case_runs(environment_id: str, **_: Any) -> list[Holder]:
    from tessera_flows.suites.storing import RunHolder  # Loads polars.

    runs = CaseRun.objects.filter(environment=environment_id)
    return [RunHolder(each) for each in runs.exclude(storage_key="", upload__storage_key="")]


@inputs_of.register
def _of_run(run: CaseRun) -> JobInputs:
    return JobInputs([])  # Its upload is never rewritten.


@inputs_of.register
def _of_comparison(comparison: Comparison) -> JobInputs:
    return JobInputs([comparison.candidate_id, comparison.baseline_id], is_pinned=True)
