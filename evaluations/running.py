"""The job that grades an evaluation."""

import msgspec

from evaluations.inputs import Inputs
from evaluations.models import Evaluation
from evaluations.report.assembly import build_report
from foundation.canonical import fingerprint
from foundation.jobs.failures import JobFailure
from foundation.jobs.runner import Attempt


def evaluate(evaluation: Evaluation, attempt: Attempt) -> None:
    inputs = Inputs.of(evaluation)
    if inputs.report_id != evaluation.id:
        raise JobFailure(
            "inputs_changed",
            "An input or the engine changed after this evaluation was requested. Request it again.",
        )
    report = build_report(inputs, attempt.report_progress)
    attempt.succeed(
        status=Evaluation.Status.SUCCEEDED,
        overall=report.verdict.overall,
        fingerprint=fingerprint(msgspec.to_builtins(report)),  # Refuses NaN, as it should.
        report_json=msgspec.json.encode(report).decode(),
    )
