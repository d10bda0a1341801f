"""The job that grades an evaluation."""

import time
from io import BytesIO

import msgspec
from django.db import transaction

from evaluations.inputs import Inputs
from evaluations.models import Evaluation
from evaluations.promotion import audit_pending_promotion
from evaluations.report.assembly import build_report
from evaluations.report.schema import ModelReport
from evaluations.runtime import meter
from foundation.canonical import fingerprint
from foundation.jobs.failures import JobFailure
from foundation.jobs.runner import Attempt
from foundation.uploads import storage


def evaluate(evaluation: Evaluation, attempt: Attempt) -> None:
    started = time.monotonic()
    inputs = Inputs.of(evaluation)
    if inputs.report_id != evaluation.id:
        raise JobFailure(
            "inputs_changed",
            "An input or the engine changed after this evaluation was requested. Request it again.",
        )
    with storage.drafts(evaluation) as artifacts:
        report = build_report(
            inputs,
            report_progress=attempt.report_progress,
            keep=lambda name, data: artifacts.store(BytesIO(data), prefix=f"baseline/{name}/"),
        )
        result = {
            "overall": report.verdict.overall if report.verdict else "",
            "gate": report.gates[0].status if isinstance(report, ModelReport) else "",
            "fingerprint": fingerprint(msgspec.to_builtins(report)),  # Refuses NaN, as it should.
            "report_json": msgspec.json.encode(report).decode(),
        }
        with transaction.atomic():
            attempt.succeed(
                status=Evaluation.Status.SUCCEEDED, artifact_keys=artifacts.keys, **result
            )
            audit_pending_promotion(evaluation)
            meter(evaluation, wall_seconds=time.monotonic() - started)
