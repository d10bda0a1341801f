"""The job that runs a bake-off, or its preflight."""

from collections.abc import Callable
from typing import Any

from evaluations.models import Evaluation
from evaluations.services import request_evaluation
from tessera_core.entities.coordination import after_erasures, await_begun_deletions
from tessera_core.jobs.failures import JobFailure
from tessera_core.jobs.runner import Attempt
from tessera_core.projects.access import Actor
from tessera_core.projects.models import Role
from tessera_core.uploads.models import Upload
from tessera_flows.bakeoffs.models import Bakeoff
from tessera_flows.bakeoffs.preflight import preflight
from tessera_flows.bakeoffs.records import settled
from tessera_flows.bakeoffs.sequence import Sequence


@after_erasures
def run_bakeoff(bakeoff: Bakeoff, attempt: Attempt) -> None:
    actor = Actor(bakeoff.requested_by, bakeoff.environment, Role.ANALYST)

    def step(fraction: float) -> None:
        """Saves the choices as it goes: they often explain a failure."""
        await_begun_deletions(bakeoff.environment_id, attempt)
        attempt.report_progress(fraction, choices=sequence.chooser.choices)

    while True:
        sequence = Sequence(actor, bakeoff.request)
        if bakeoff.is_check:
            result: dict[str, Any] = {"findings": preflight(sequence, step)}
        else:
            with sequence.noting_faults():
                result = {"evaluation": _evaluate(actor, sequence, bakeoff.request["seed"], step)}
        if not _lost_a_file_meanwhile(sequence):
            break
    if sequence.faults and not bakeoff.is_check:
        raise JobFailure.together(sequence.faults)
    attempt.succeed(status=Bakeoff.Status.SUCCEEDED, **result)


def _lost_a_file_meanwhile(sequence: Sequence) -> bool:
    """Another bake-off or a deletion may have given an upload a new file under this one."""
    if not any(each.record["reason"] == "file_missing" for each in sequence.faults):
        return False
    keys = {upload.id: upload.storage_key for file in sequence.files for upload in file.uploads}
    return keys != dict(Upload.objects.filter(id__in=keys).values_list("id", "storage_key"))


def _evaluate(
    actor: Actor, sequence: Sequence, seed: int, step: Callable[[float], None]
) -> Evaluation | None:
    labels, scores = sequence.read_files(step)
    if sequence.faults:
        if labels:  # The rows of the outcomes are first read by a build, and may have needs too.
            sequence.dataset(labels, None)
        return None
    protocol = sequence.protocol(labels, scores)
    dataset = sequence.dataset(labels, protocol)
    step(0.65)
    model_id = scores[sequence.files.model].id if sequence.files.model else None
    return settled(
        request_evaluation(
            actor,
            protocol_id=protocol.id,
            dataset_id=dataset.id,
            model_id=model_id,
            slots=sequence.slots(scores),
            seed=seed,
        )
    )
