"""A comparison's job, and the cases behind its result."""

from collections.abc import Collection, Iterable, Iterator

import msgspec
import polars as pl

from metrics_core import ENGINE_VERSION
from tessera_core.entities.coordination import after_erasures
from tessera_core.entities.services import require_erased
from tessera_core.errors import Refusal
from tessera_core.jobs.failures import JobFailure
from tessera_core.jobs.runner import Attempt
from tessera_core.uploads.frames import sorted_parts
from tessera_flows.suites.cases import Cases
from tessera_flows.suites.measuring import measure
from tessera_flows.suites.metrics import Catalogue
from tessera_flows.suites.models import Comparison
from tessera_flows.suites.pairing import SIDES, Pairs, changed_cases
from tessera_flows.suites.policy import read_policy
from tessera_flows.suites.questions import agenda_of
from tessera_flows.suites.results import Notice
from tessera_flows.suites.services import require_errors_known
from tessera_flows.suites.storing import cases_in_parts, load_cases


@after_erasures
def compare(comparison: Comparison, attempt: Attempt) -> None:
    if comparison.changed_by_erasure:
        raise JobFailure(
            "run_rewritten_by_erasure", "A deletion changed one of the runs. Compare them again."
        )
    policy = read_policy(comparison.policy)
    try:
        for run in comparison.runs:
            require_errors_known(run)
        agenda = agenda_of(policy, Catalogue(*(run.columns for run in comparison.runs)))
        _require_erased(comparison)
        pairs = _pairs(comparison, map(load_cases, comparison.runs))
        result = measure(pairs, agenda, policy.difference_method)
    except Refusal as refusal:
        raise JobFailure.of(refusal) from None
    for side, run in zip(SIDES, comparison.runs, strict=True):
        if marks := [f"`{each['name']}`" for each in run.columns if each.get("marks_errors")]:
            message = (
                f"By {' and '.join(marks)}, {run.error_count:,} of the {side}'s cases ended in an "
                "error or ran out of time. They count as missing."
            )
            result.warnings.append(Notice("errors_found", message))
        if run.erased_count:
            message = (
                f"Deletions took {run.erased_count:,} of the cases out of the {side}. If its ids "
                "are not those of people, register it with an entity type of its own."
            )
            result.warnings.append(Notice("cases_erased", message))
    attempt.succeed(
        status=Comparison.Status.SUCCEEDED,
        overall=result.overall,
        engine_version=ENGINE_VERSION,
        result_json=msgspec.json.encode(result).decode(),
    )


def changes_of(comparison: Comparison, names: Collection[str]) -> Iterator[pl.DataFrame]:
    """In parts. Read from the runs as they are now, so that an erased case is in none of them."""
    assert comparison.result
    _require_erased(comparison)
    for name, metric in comparison.result.metrics.items():
        if name in names:
            parts = (_pairs(comparison, each) for each in cases_in_parts(comparison.runs))
            yield from sorted_parts((changed_cases(each, name, metric) for each in parts), "gain")


def _pairs(comparison: Comparison, runs: Iterable[Cases]) -> Pairs:
    is_from_engine_2 = bool(comparison.result_json) and comparison.engine_version is None
    return Pairs(*runs, either_excludes=is_from_engine_2)


def _require_erased(comparison: Comparison) -> None:
    for run in comparison.runs:
        require_erased("run", run)
