"""The job that grades an evaluation."""

import time
from io import BytesIO

import msgspec
from django.db import transaction

from evaluations.erasure import erased_input
from evaluations.inputs import Inputs
from evaluations.models import Artifact, Evaluation
from evaluations.promotion import audit_pending_promotion
from evaluations.report.assembly import build_report
from evaluations.report.schema import ModelReport
from evaluations.runtime import meter
from foundation.canonical import fingerprint
from foundation.entities.turns import after_erasures
from foundation.jobs.failures import JobFailure
from foundation.jobs.runner import Attempt
from foundation.uploads import storage


@after_erasures
def evaluate(evaluation: Evaluation, attempt: Attempt) -> None:
    started = time.monotonic()
    inputs = Inputs.of(evaluation)
    if erased := erased_input(evaluation, inputs):
        noun, record_id = erased
        raise JobFailure(
            f"{noun}_rewritten_by_erasure",
            f"A deletion rewrote the {noun} {record_id} after this evaluation was requested. "
            "Request it again, to grade what remains under a new report id.",
            details={f"{noun}_id": record_id},
        )
    if inputs.report_id != evaluation.id:
        raise JobFailure(
            "inputs_changed",
            "An input or the engine changed after this evaluation was requested. Request it again.",
        )
    fitted: dict[str, bytes] = {}
    report = build_report(inputs, report_progress=attempt.report_progress, keep=fitted.__setitem__)
    with storage.drafts(evaluation) as files:
        stored = [
            files.store(BytesIO(data), prefix=f"baseline/{name}/") for name, data in fitted.items()
        ]
        result = {
            "overall": report.verdict.overall if report.verdict else "",
            "gate": report.gates[0].status if isinstance(report, ModelReport) else "",
            "fingerprint": fingerprint(msgspec.to_builtins(report)),  # Refuses NaN, as it should.
            "report_json": msgspec.json.encode(report).decode(),
        }
        with transaction.atomic():
            attempt.succeed(status=Evaluation.Status.SUCCEEDED, **result)
            Artifact.objects.bulk_create(
                Artifact(evaluation=evaluation, storage_key=each.key, fingerprint=each.fingerprint)
                for each in stored
            )
            audit_pending_promotion(evaluation)
            meter(evaluation, wall_seconds=time.monotonic() - started)
