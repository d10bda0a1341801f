"""The job that grades an evaluation."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO

import msgspec
from django.db import transaction

from evaluations.erasure import inputs_as_requested
from evaluations.models import Artifact, Evaluation, Model, Run
from evaluations.report.assembly import build_report
from evaluations.report.deletions import flag_if_it_names_the_deleted
from evaluations.report.schema import ModelReport
from evaluations.runtime import meter
from metrics_core.blocks import Block
from tessera_core.canonical import fingerprint
from tessera_core.entities.coordination import after_erasures
from tessera_core.jobs.runner import Attempt
from tessera_core.projects.access import Actor
from tessera_core.uploads import storage


@after_erasures
def evaluate(evaluation: Evaluation, attempt: Attempt) -> None:
    started = time.monotonic()
    inputs = inputs_as_requested(evaluation, lambda each: each.report_id)
    report, fitted = build_report(inputs, report_progress=attempt.report_progress)
    overall = report.verdict.overall if report.verdict else ""
    gate = report.gates[0].status if isinstance(report, ModelReport) else ""
    with storage.drafts(evaluation) as files:
        stored = [
            files.store(BytesIO(data), prefix=f"baseline/{label_id}/{check}/")
            for (label_id, check), data in fitted.items()
        ]
        with succeeding(evaluation, attempt, report, overall=overall, gate=gate):
            Artifact.objects.bulk_create(
                Artifact(evaluation=evaluation, storage_key=each.key, fingerprint=each.fingerprint)
                for each in stored
            )
            # A model whose promotion waited on this evaluation is promoted by its gate alone.
            if gate == "passed":
                for model in Model.objects.filter(promotion=evaluation):
                    Actor.automatic(model.environment).audit("model.promoted", model.id)
            meter(evaluation, wall_seconds=time.monotonic() - started)


@contextmanager
def succeeding(run: Run, attempt: Attempt, report: Block, **outcome: str) -> Iterator[None]:
    """The transaction that stores a report."""
    outcome["fingerprint"] = fingerprint(msgspec.to_builtins(report))  # Refuses NaN, as it should.
    text = msgspec.json.encode(report).decode()
    with transaction.atomic():
        attempt.succeed(status=Run.Status.SUCCEEDED, report_json=text, **outcome)
        flag_if_it_names_the_deleted(run, text)
        yield
