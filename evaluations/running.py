"""The job that grades an evaluation."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO

import msgspec
from django.db import transaction

from evaluations.announcing import announce_verdict
from evaluations.erasure import inputs_as_requested
from evaluations.inputs import Inputs
from evaluations.models import Artifact, Evaluation, Run, report_stored
from evaluations.report.assembly import build_reports
from evaluations.report.deletions import flag_if_it_names_the_deleted
from evaluations.report.schema import ModelReport, Report
from evaluations.runtime import Workload, meter
from evaluations.services import fields_of_run
from metrics_core.blocks import Block
from tessera_core.canonical import fingerprint
from tessera_core.entities.coordination import after_erasures
from tessera_core.jobs.runner import Attempt
from tessera_core.uploads import storage


@after_erasures
def evaluate(evaluation: Evaluation, attempt: Attempt) -> None:
    started = time.monotonic()
    inputs = inputs_as_requested(evaluation, lambda each: each.report_id)
    reports = build_reports(inputs, report_progress=attempt.report_progress)
    outcome = _outcome(reports.asked)
    with storage.drafts(evaluation) as files:
        stored = [
            files.store(BytesIO(data), prefix=f"baseline/{label_id}/{check}/")
            for (label_id, check), data in reports.artifacts.items()
        ]
        others = [
            _graded_beside(inputs.about(model), report)
            for model in inputs.candidates
            if (report := reports.of_candidates[model.id]).report_id != evaluation.id
        ]
        with succeeding(evaluation, attempt, reports.asked, **outcome):
            Artifact.objects.bulk_create(
                Artifact(evaluation=run, storage_key=each.key, fingerprint=each.fingerprint)
                for run in [evaluation, *_store_missing(others, inputs)]
                for each in stored
            )
            report_stored.send(Evaluation, evaluation=evaluation)
            meter(evaluation, wall_seconds=time.monotonic() - started)


def _outcome(report: Report) -> dict[str, str]:
    return {
        "overall": report.verdict.overall if report.verdict else "",
        "gate": report.gates[0].status if isinstance(report, ModelReport) else "",
    }


def _graded_beside(inputs: Inputs, report: ModelReport) -> Evaluation:
    """Another candidate's evaluation, which needs no job of its own."""
    return Evaluation(
        id=report.report_id,
        environment_id=inputs.dataset.environment_id,
        **fields_of_run(inputs, Workload.of(inputs)) | _outcome(report) | _with_report(report),
    )


def _store_missing(evaluations: list[Evaluation], inputs: Inputs) -> list[Evaluation]:
    """One that was requested by itself is left to its own job."""
    if not evaluations:
        return []
    taken = set(Evaluation.objects.filter(id__in=[e.id for e in evaluations]).values_list("id"))
    new = [each for each in evaluations if (each.id,) not in taken]
    Evaluation.objects.bulk_create(new)
    links = Evaluation.target_files.through
    links.objects.bulk_create(
        links(evaluation=each, targetfile=file) for each in new for file in inputs.target_files
    )
    for each in new:
        flag_if_it_names_the_deleted(each, each.report_json)
    return new


def _with_report(report: Block) -> dict[str, str]:
    return {
        "status": Run.Status.SUCCEEDED,
        "fingerprint": fingerprint(msgspec.to_builtins(report)),  # Refuses NaN, as it should.
        "report_json": msgspec.json.encode(report).decode(),
    }


@contextmanager
def succeeding(run: Run, attempt: Attempt, report: Block, **outcome: str) -> Iterator[None]:
    """The transaction that stores a report."""
    outcome |= _with_report(report)
    with transaction.atomic():
        attempt.succeed(**outcome)
        flag_if_it_names_the_deleted(run, outcome["report_json"])
        yield
        announce_verdict(run, report)
