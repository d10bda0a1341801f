"""Making a monitor, adding to it, and running its job when that is due."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Unpack

from django.db import transaction
from django.db.models import QuerySet
from django.dispatch import receiver
from django.utils import timezone

from comparators.models import Comparator, ScoreFile
from evaluations.models import Evaluation
from evaluations.services import require_scores_for
from protocols.criteria import MODEL_ARM
from tessera_core.canonical import fingerprint
from tessera_core.datasets import services as datasets
from tessera_core.datasets.models import Source
from tessera_core.entities.versions import original_fingerprint
from tessera_core.errors import FailedPrecondition, InvalidArgument
from tessera_core.jobs.models import Job
from tessera_core.jobs.queue import enqueue
from tessera_core.jobs.relay import upkeep
from tessera_core.projects.access import Actor
from tessera_core.projects.archiving import bring_back, require_unpurged
from tessera_core.projects.models import Role
from tessera_core.tables.columns import column_key
from tessera_core.tables.options import READING_OPTIONS
from tessera_core.uploads.models import Upload
from tessera_flows.deliveries.declarations import FreshFile
from tessera_flows.deliveries.fresh import NewerFile, register_fresh_scores
from tessera_flows.deliveries.models import Delivery
from tessera_flows.deliveries.promotion import labels_like
from tessera_flows.deliveries.services import only_label, require_class
from tessera_flows.monitors.declarations import (
    GRACE_HOURS,
    LOOKS,
    NamedScores,
    NewBatches,
    NewerEvents,
    NewerOutcomes,
)
from tessera_flows.monitors.models import Batch, Monitor

_RETRY_AFTER = timedelta(hours=1)
_NOT_A_SCORE_TRAIT = (*READING_OPTIONS, "as_of_value")


@transaction.atomic
def create_monitor(
    actor: Actor,
    *,
    report_id: str,
    name: str = "",
    label_id: str | None = None,
    of_class: str = "",
    every: str = "",
    looks: int = LOOKS,
    grace_hours: int = GRACE_HOURS,
) -> Monitor:
    actor.require(Role.ANALYST)
    evaluation = actor.get(Evaluation.objects.defer("report_json"), report_id)
    model = evaluation.model
    if not (model and evaluation.protocol and evaluation.status == Evaluation.Status.SUCCEEDED):
        raise FailedPrecondition(
            "verdict_required",
            "A monitor keeps testing a verdict. Name a model's report under a protocol.",
        )
    require_unpurged(evaluation.dataset)
    for each in (model, *comparators_of(evaluation)):
        require_unpurged(each)
    files = evaluation.target_files.select_related("label").order_by("label_id")
    label = only_label([each.label for each in files], label_id)
    require_class(model, label, of_class)
    monitor = Monitor.objects.create(
        environment=actor.environment,
        name=name or f"{model.name} on {label.name}"[:200],
        evaluation=evaluation,
        model=model,
        label=label,
        of_class=of_class,
        every=every,
        looks=looks,
        grace_hours=grace_hours,
    )
    _run_job(monitor)
    actor.audit("monitor.created", monitor.id)
    return monitor


@transaction.atomic
def add_batches(actor: Actor, monitor_id: str, **files: Unpack[NewBatches]) -> list[Batch]:
    """One for each file. A file that the monitor has already gives the batch that holds it."""
    actor.require(Role.ANALYST)
    monitor = actor.get(Monitor.objects.select_for_update(no_key=True), monitor_id)
    require_unpurged(monitor)
    adding = _Adding(actor, monitor, files.get("as_of"))
    batches = [
        *([adding.of_the_model(files["model"])] if "model" in files else []),
        *map(adding.of_a_comparator, files.get("comparators", ())),
        *map(adding.of_a_challenger, files.get("challengers", ())),
        *([adding.of_outcomes(files["labels"])] if "labels" in files else []),
        *map(adding.of_events, files.get("events", ())),
    ]
    if not batches:
        raise InvalidArgument("invalid_value", "Give a file of scores, outcomes or events.")
    if len(arms := [each.arm for each in batches if each.scores_id]) > len(set(arms)):
        raise InvalidArgument("given_twice", "Two files have one name. Add them one at a time.")
    bring_back(actor, monitor)
    _run_job(monitor)
    actor.audit("monitor.added_to", monitor.id)
    return batches


@transaction.atomic
def withdraw_batch(actor: Actor, batch_id: str) -> Batch:
    """Its periods are graded again without it."""
    actor.require(Role.ANALYST)
    monitor_id = actor.get(Batch.objects.all(), batch_id).monitor_id
    monitor = Monitor.objects.select_for_update(no_key=True).get(id=monitor_id)
    require_unpurged(monitor)
    batch = monitor.batches.get(id=batch_id)
    if batch.role == Batch.Role.EVENTS and batch.status != Batch.Status.FAILED:
        datasets.withdraw_upload(actor, str(batch.upload_id))
    batch.status, batch.withdrawn_at = Batch.Status.WITHDRAWN, batch.withdrawn_at or timezone.now()
    batch.save(update_fields=["status", "withdrawn_at"])
    _run_job(monitor)
    actor.audit("batch.withdrawn", batch.id)
    return batch


def lists_about(monitor: Monitor) -> QuerySet[Delivery]:
    """Any model's list changes the label's outcomes."""
    return Delivery.objects.filter(
        label__in=labels_like(monitor.label), status=Delivery.Status.READY, withdrawn_at=None
    )


def what_there_is(monitor: Monitor) -> str:
    """It changes whenever the monitor's job has something new to look at."""
    sources = [monitor.label.source_id, *monitor.event_source_ids]
    files = Upload.objects.filter(source_id__in=sources, status=Upload.Status.SYNCED)
    batches = monitor.batches.exclude(status=Batch.Status.WITHDRAWN)
    rows = (
        files.values_list("id", "exported_at"),
        lists_about(monitor).values_list("id"),
        batches.exclude(key="").values_list("id", "upload__status"),
        monitor.batches.filter(status=Batch.Status.WITHDRAWN).values_list("id"),
    )
    return fingerprint([sorted(map(str, each)) for each in rows])


@receiver(upkeep)
def run_those_due(**_: Any) -> None:
    idle = Monitor.objects.filter(archived_at=None).exclude(status=Monitor.Status.RUNNING)
    for monitor in idle.select_related("label", "evaluation__dataset").defer(
        "evaluation__report_json", "evaluation__dataset__manifest"
    ):
        run_if_due(monitor)


def run_if_due(monitor: Monitor) -> None:
    """A reader calls it too, since with no server nobody else would."""
    now = timezone.now()
    if monitor.archived_at or monitor.purged_at or monitor.status == Monitor.Status.RUNNING:
        return
    if monitor.status == Monitor.Status.FAILED:
        is_due = monitor.updated_at + _RETRY_AFTER <= now
    else:
        is_due = bool(monitor.due_at and monitor.due_at <= now)
        is_due = is_due or monitor.seen != what_there_is(monitor)
    if is_due:
        with transaction.atomic():
            _run_job(Monitor.objects.select_for_update(no_key=True).get(id=monitor.id))


def _run_job(monitor: Monitor) -> None:
    """Call it with the row locked. A job that is under way looks again before it ends."""
    if not Job.objects.filter(pk=monitor.job_id or 0, state__in=Job.UNFINISHED).exists():
        monitor.status, monitor.failure = Monitor.Status.RUNNING, None
        monitor.save(update_fields=["status", "failure"])
        enqueue(monitor, "tessera_flows.monitors.running.update")


def comparators_of(evaluation: Evaluation) -> list[Comparator]:
    return list(Comparator.objects.filter(id__in=evaluation.comparator_ids).order_by("id"))


class _Adding:
    def __init__(self, actor: Actor, monitor: Monitor, as_of: str | None) -> None:
        self._actor, self._monitor, self._as_of = actor, monitor, as_of

    def of_the_model(self, given: FreshFile) -> Batch:
        return self._of_scores(Batch.Role.MODEL, MODEL_ARM, "model", self._monitor.model, given)

    def of_a_comparator(self, given: NamedScores) -> Batch:
        known = comparators_of(self._monitor.evaluation)
        found = known if len(known) == 1 else _called(given.get("name", ""), known)
        if len(found) != 1:
            names = ", ".join(repr(each.name) for each in known)
            advice = f"Name one of: {names}" if known else "It has none, so add it as a challenger"
            raise InvalidArgument(
                "comparator_required", f"Which of the report's comparators is it? {advice}."
            )
        return self._of_scores(Batch.Role.COMPARATOR, found[0].id, found[0].name, found[0], given)

    def of_a_challenger(self, given: NamedScores) -> Batch:
        """It has the model's columns, but says for itself what its scores mean."""
        name, model = given.get("name", "challenger"), self._monitor.model
        like = ScoreFile(
            name=name,
            column_mapping=model.column_mapping,
            options={key: e for key, e in model.options.items() if key in _NOT_A_SCORE_TRAIT},
            entity_type=self._monitor.label.entity_type,
        )
        return self._of_scores(Batch.Role.CHALLENGER, f"challenger {name}", name, like, given)

    def of_outcomes(self, given: NewerOutcomes) -> Batch:
        label = self._monitor.label
        if label.is_derived:
            raise InvalidArgument(
                "events_required", f"{label.name!r} comes from events. Add those, and no `labels`."
            )
        batch, is_new = self._find(Batch.Role.LABELS, "labels", "labels", given)
        if is_new:
            batch.definition = self._definition(given)
            mapping = {"entity_id": batch.definition["entity_id_column"]}
            options = label.source.options | given.get("options", {})
            self._sync(batch, given["upload_id"], self._table(mapping, options).id)
        return batch

    def of_events(self, given: NewerEvents) -> Batch:
        sources = self._monitor.event_source_ids
        if not sources or (len(sources) > 1 and not self._monitor.label.is_derived):
            raise InvalidArgument(
                "labels_required",
                "The report has no one source of events. Add its outcomes as `labels`, and any "
                "events to their own sources.",
            )
        batch, is_new = self._find(Batch.Role.EVENTS, "events", "events", given)
        if is_new:
            self._sync(batch, given["upload_id"], sources[0], given.get("exported_at"))
        return batch

    def _of_scores(self, role: str, arm: str, name: str, like: ScoreFile, given: Any) -> Batch:
        batch, is_new = self._find(role, arm, name, given)
        if is_new:
            batch.scores = register_fresh_scores(
                self._actor, like, given, name=name, as_of=self._as_of
            )
            require_scores_for(batch.scores, self._monitor.label)
            batch.save()
        return batch

    def _find(self, role: str, arm: str, name: str, given: Any) -> tuple[Batch, bool]:
        upload = self._actor.get(Upload.objects.all(), given["upload_id"])
        terms = {key: each for key, each in given.items() if key not in ("upload_id", "name")}
        key = fingerprint([arm, original_fingerprint(upload), terms, self._as_of])
        in_use = (Batch.Status.PENDING, Batch.Status.READY)
        if batch := self._monitor.batches.filter(key=key, status__in=in_use).first():
            return batch, False
        place = {"environment": self._actor.environment, "monitor": self._monitor}
        return Batch(**place, role=role, arm=arm, name=name, key=key), True

    def _sync(self, batch: Batch, upload_id: str, source_id: str, date: str | None = None) -> None:
        batch.source_id = source_id
        batch.upload = datasets.complete_upload(
            self._actor, upload_id, source_id=source_id, exported_at=date
        )
        batch.save()

    def _definition(self, given: NewerOutcomes) -> dict[str, Any]:
        """Without the weights, features and slices that the file lacks."""
        label, own = self._monitor.label, given.get("column_mapping", {})
        file, known = NewerFile(self._actor, given["upload_id"], "labels"), dict(label.definition)
        known["entity_id_column"] = own.get("entity_id") or file.id_column(
            known["entity_id_column"]
        )
        [known["value_column"]] = own.get("labels", [known["value_column"]])
        graded = known.pop("observed_at_column", None)
        if column := own.get("observed_at") or file.time_column(graded, is_timeless=True):
            known["observed_at_column"] = column
        else:
            known["observed_at_value"] = file.require_time(self._as_of)
        if label.weight_column and file.lacks(label.weight_column):
            del known["weight_column"]
        for name in ("feature_columns", "slice_columns"):
            known[name] = [each for each in known.get(name, ()) if not file.lacks(each)]
        return known

    def _table(self, mapping: Any, options: Any) -> Source:
        """Not the label's own source, whose builds would refuse a corrected row."""
        own = self._monitor.batches.filter(role=Batch.Role.LABELS).exclude(key="")
        for source in Source.objects.filter(id__in=own.values("source")):
            if (source.column_mapping, source.options) == (mapping, options):
                return source
        return datasets.create_source(
            self._actor,
            name=f"Outcomes for {self._monitor.name}"[:200],
            entity_type=self._monitor.label.entity_type,
            kind="table",
            column_mapping=mapping,
            options=options,
        )


def _called(name: str, files: Sequence[Comparator]) -> list[Comparator]:
    """Those of that name or id. Failing that, `rules-april` is the file of `rules`."""
    same = [each for each in files if column_key(name) in (column_key(each.name), each.id)]
    return same or [each for each in files if column_key(each.name) in column_key(name)]
