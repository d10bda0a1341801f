"""Registering case runs, and comparing them."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from django.db import transaction
from django.utils import timezone

from metrics_core import ENGINE_VERSION
from tessera_core.canonical import fingerprint
from tessera_core.datasets.declarations import Condition
from tessera_core.entities.services import require_erased
from tessera_core.errors import FailedPrecondition, InvalidArgument, NotFound
from tessera_core.jobs.queue import enqueue
from tessera_core.projects.access import Actor
from tessera_core.projects.archiving import bring_back, require_unpurged
from tessera_core.projects.ids import derived_id
from tessera_core.projects.models import Role
from tessera_core.uploads import services as uploads
from tessera_flows.suites.metrics import Catalogue
from tessera_flows.suites.models import CaseRun, Comparison
from tessera_flows.suites.naming import may_mark_errors
from tessera_flows.suites.policy import read_policy
from tessera_flows.suites.questions import agenda_of

if TYPE_CHECKING:
    import polars as pl


@transaction.atomic
def register_case_run(
    actor: Actor,
    *,
    upload_id: str,
    name: str | None = None,
    entity_type: str = "",
    id_column: str = "",
    where: Sequence[Condition] = (),
) -> CaseRun:
    """Queues the reading of an upload. The same bytes, name and options are the same run."""
    actor.require(Role.ANALYST)
    upload = uploads.lock(actor, upload_id)
    require_unpurged(upload)
    name = name or upload.file_name
    identity = [actor.environment.id, upload.fingerprint, upload.format, name, entity_type]
    reading = {"id_column": id_column, "where": list(where)}
    run_id = derived_id(CaseRun.id_prefix, fingerprint([*identity, reading, ENGINE_VERSION]))
    runs = actor.visible(CaseRun.objects.select_for_update())
    if upload.claimed_by == upload.Claimant.CASE_RUN and (run := runs.filter(id=run_id).first()):
        return run
    uploads.claim_for_case_run(upload)
    run, created = runs.get_or_create(
        id=run_id,
        environment=actor.environment,
        defaults={"name": name, "upload": upload, "entity_type": entity_type, **reading},
    )
    if not created:
        bring_back(actor, run)
        if run.status != CaseRun.Status.FAILED and not run.purged_at:
            uploads.discard_bytes(upload)
            return run
        uploads.discard_bytes(run.upload)
        run.upload, run.status, run.failure = upload, CaseRun.Status.PENDING, None
        run.where, run.updated_at, run.purged_at = list(where), timezone.now(), None
        run.erased_count = 0
        run.save()
    enqueue(run, "tessera_flows.suites.storing.read_upload")
    actor.audit("case_run.registered", run.id)
    return run


@transaction.atomic
def request_comparison(
    actor: Actor, *, candidate_run_id: str, baseline_run_id: str, policy: object
) -> Comparison:
    """Starts a comparison. Runs with the same content, under the same policy, give the same one."""
    actor.require(Role.ANALYST)
    runs = [actor.get(CaseRun.objects.all(), each) for each in (candidate_run_id, baseline_run_id)]
    declared = read_policy(policy)
    for run in runs:
        _require_ready(run)
        require_errors_known(run)
    agenda_of(declared, Catalogue(*(run.columns for run in runs)))
    pins = [run.fingerprint for run in runs]
    content = fingerprint([pins, declared.as_json(), ENGINE_VERSION])
    comparison, created = Comparison.objects.select_for_update().get_or_create(
        id=derived_id(Comparison.id_prefix, fingerprint([actor.environment.id, content])),
        environment=actor.environment,
        defaults={
            "candidate": runs[0],
            "baseline": runs[1],
            "policy": declared.as_json(),
            "fingerprint": content,
            "pins": pins,
        },
    )
    has_failed = comparison.status == Comparison.Status.FAILED
    bring_back(actor, comparison)
    if has_failed or comparison.changed_by_erasure or comparison.purged_at:
        comparison.purged_at = None
        comparison.candidate, comparison.baseline = runs  # These have the content that it is of.
        if has_failed:
            comparison.status, comparison.failure = Comparison.Status.RUNNING, None
        comparison.updated_at = timezone.now()
        comparison.save()
    if created or has_failed:
        enqueue(comparison, "tessera_flows.suites.comparing.compare")
        actor.audit("comparison.launched" if created else "comparison.relaunched", comparison.id)
    return comparison


def find_comparison(actor: Actor, reference: str) -> Comparison:
    """By its id, or by its fingerprint as `tessera compare` prints it."""
    if not reference.startswith("sha256:"):
        return actor.get(Comparison.objects.all(), reference)
    found = actor.visible(Comparison.objects.filter(fingerprint=reference.removeprefix("sha256:")))
    if (comparison := found.first()) is None:
        raise NotFound("comparison_not_found", f"This environment has no comparison {reference}.")
    return comparison


def changed_cases(
    actor: Actor, comparison_id: str, *, metric: str | None = None
) -> Iterator["pl.DataFrame"]:
    """The cases whose result differs or is missing, for one metric or for every measured one."""
    from tessera_flows.suites.comparing import changes_of  # Loads polars.

    comparison = actor.get(Comparison.objects.all(), comparison_id)
    if comparison.result is None:
        raise FailedPrecondition(
            "no_result", f"This comparison is {comparison.status}, so it has no cases to list."
        )
    names = list(comparison.result.metrics)
    if metric is not None and metric not in names:
        raise InvalidArgument("unknown_metric", f"This comparison measured: {', '.join(names)}.")
    for run in comparison.runs:
        require_unpurged(run)
    return changes_of(comparison, names if metric is None else [metric])


def require_errors_known(run: CaseRun) -> None:
    """Engine 2 recorded no `id_column`. It knew errors only by `error`, and kept no other text."""
    columns = [
        f"`{each['name']}`"
        for each in ([] if run.id_column else run.columns)
        if each["kind"] != "empty"
        and may_mark_errors(each["name"], is_text=each["kind"] == "other")
    ]
    if columns:
        raise FailedPrecondition(
            "statuses_not_read",
            f"The case run {run.id} was stored before errors were looked for in "
            f"{', '.join(columns)}, so its errors may count as results. Give its file again, in "
            "place of the stored run.",
            run_id=run.id,
        )


def _require_ready(run: CaseRun) -> None:
    require_unpurged(run)
    require_erased("run", run)
    if run.status != CaseRun.Status.READY:
        remedy = run.failure["message"] if run.failure else "Wait until it is."
        raise FailedPrecondition(
            "run_not_ready",
            f"The case run {run.id} is {run.status}, not ready. {remedy}",
            run_id=run.id,
            status=run.status,
        )
