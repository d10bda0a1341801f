"""The job that runs a bake-off, or its preflight."""

from collections.abc import Callable

from evaluations.bakeoffs.models import Bakeoff
from evaluations.bakeoffs.preflight import preflight
from evaluations.bakeoffs.records import settled
from evaluations.bakeoffs.sequence import Sequence
from evaluations.models import Evaluation
from evaluations.services import request_evaluation
from foundation.entities.turns import after_erasures
from foundation.errors import Refusal
from foundation.jobs.failures import JobFailure
from foundation.jobs.runner import Attempt
from foundation.projects.access import Actor
from foundation.projects.models import Role


@after_erasures
def run_bakeoff(bakeoff: Bakeoff, attempt: Attempt) -> None:
    actor = Actor(bakeoff.requested_by, bakeoff.environment, Role.ANALYST)
    sequence = Sequence(actor, bakeoff.request)

    def step(fraction: float) -> None:
        """Saves the choices as it goes: they often explain a failure."""
        attempt.report_progress(fraction, choices=sequence.chooser.choices)

    try:
        if bakeoff.is_check:
            findings = preflight(sequence, step)
            attempt.succeed(status=Bakeoff.Status.SUCCEEDED, findings=findings)
        else:
            evaluation = _evaluate(actor, sequence, bakeoff.request["seed"], step)
            attempt.succeed(status=Bakeoff.Status.SUCCEEDED, evaluation=evaluation)
    except Refusal as refusal:
        raise JobFailure.of(refusal) from None


def _evaluate(
    actor: Actor, sequence: Sequence, seed: int, step: Callable[[float], None]
) -> Evaluation:
    sequence.chooser.choose_columns()
    step(0.1)
    labels = sequence.labels()
    step(0.25)
    # All are registered before any is waited for, so that workers can validate them together.
    registered = {file: sequence.score_file(file, labels) for file in sequence.files.scores}
    scores = {file: sequence.validated(file, each) for file, each in registered.items()}
    protocol = sequence.protocol(labels, scores)
    step(0.45)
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
