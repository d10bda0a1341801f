"""The job that grades an evaluation."""

import time
from io import BytesIO

import msgspec
from django.db import transaction

from evaluations.erasure import require_as_requested
from evaluations.inputs import Inputs
from evaluations.models import Artifact, Evaluation, Model
from evaluations.report.assembly import build_report
from evaluations.report.deletions import flag_if_it_names_the_deleted
from evaluations.report.schema import ModelReport
from evaluations.runtime import meter
from tessera_core.canonical import fingerprint
from tessera_core.entities.coordination import after_erasures
from tessera_core.jobs.runner import Attempt
from tessera_core.projects.access import Actor
from tessera_core.uploads import storage


@after_erasures
def evaluate(evaluation: Evaluation, attempt: Attempt) -> None:
    started = time.monotonic()
    inputs = Inputs.of(evaluation)
    require_as_requested(evaluation, inputs, current_id=inputs.report_id)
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
            flag_if_it_names_the_deleted(evaluation, result["report_json"])
            _audit_pending_promotion(evaluation)
            meter(evaluation, wall_seconds=time.monotonic() - started)


def _audit_pending_promotion(evaluation: Evaluation) -> None:
    """A model whose promotion waited on this evaluation is promoted by its gate alone."""
    for model in Model.objects.filter(promotion=evaluation, promotion__gate=Evaluation.Gate.PASSED):
        Actor.automatic(model.environment).audit("model.promoted", model.id)
