from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

import msgspec
from django.db import models

from comparators.models import ScoreFile
from evaluations.models import Evaluation, Model
from tessera_core.datasets.models import Label, Source
from tessera_core.jobs.models import JobSubject
from tessera_core.projects.archivable import Archivable
from tessera_core.projects.models import ScopedRecord
from tessera_core.uploads.models import Upload
from tessera_flows.deliveries.models import Delivery
from tessera_flows.monitors.declarations import PeriodResult

DAYS = {"day": 1, "week": 7, "month": 31, "quarter": 92}


class Monitor(JobSubject, Archivable):
    """One label of one report. Archiving it stops it."""

    class Status(models.TextChoices):
        RUNNING = "running"
        READY = "ready"
        FAILED = "failed"

    class State(models.TextChoices):
        COLLECTING = "collecting"
        HOLDING = "holding"
        DEGRADED = "degraded"

    id_prefix = "mon"
    stands_on = ("evaluation", "batches__delivery", "batches__source")
    owns = ("batches__scores",)

    name = models.CharField(max_length=200)
    evaluation = models.ForeignKey(Evaluation, models.PROTECT, related_name="monitors")
    model = models.ForeignKey(Model, models.PROTECT, related_name="monitors")
    label = models.ForeignKey(Label, models.PROTECT, related_name="+")
    of_class = models.CharField(max_length=200, blank=True)
    looks = models.PositiveIntegerField()
    grace_hours = models.PositiveIntegerField()
    # Its first job settles these two from the report's targets.
    every = models.CharField(max_length=8, blank=True)
    tested_until = models.DateTimeField(null=True)
    status = models.CharField(max_length=16, choices=Status, default=Status.RUNNING)
    state = models.CharField(max_length=16, choices=State, default=State.COLLECTING)
    headline = models.TextField(blank=True)
    notices = models.JSONField(default=list)
    # Its job runs again at that time, or once what it has seen has changed.
    due_at = models.DateTimeField(null=True)
    seen = models.CharField(max_length=64, blank=True)

    @property
    def length(self) -> timedelta:
        return timedelta(DAYS[self.every])

    @property
    def event_source_ids(self) -> list[str]:
        """That of its outcomes first, and then those that the reference checks learn from."""
        own = [self.label.source_id] if self.label.is_derived else []
        return list(dict.fromkeys([*own, *self.evaluation.dataset.event_source_ids]))


class Batch(ScopedRecord):
    """A file of scores or outcomes. Where two have the same entity and time, the later holds."""

    class Role(models.TextChoices):
        MODEL = "model"
        COMPARATOR = "comparator"
        CHALLENGER = "challenger"
        LABELS = "labels"
        EVENTS = "events"

    class Status(models.TextChoices):
        PENDING = "pending"
        READY = "ready"
        FAILED = "failed"
        WITHDRAWN = "withdrawn"

    id_prefix = "bat"

    monitor = models.ForeignKey(Monitor, models.PROTECT, related_name="batches")
    role = models.CharField(max_length=16, choices=Role)
    arm = models.CharField(max_length=220)  # The batches of one make one history.
    name = models.CharField(max_length=200)
    key = models.CharField(max_length=64, blank=True)  # The same for the same file, read alike.
    scores = models.ForeignKey(ScoreFile, models.PROTECT, null=True, related_name="+")
    delivery = models.ForeignKey(Delivery, models.PROTECT, null=True, related_name="+")
    source = models.ForeignKey(Source, models.PROTECT, null=True, related_name="+")
    upload = models.ForeignKey(Upload, models.PROTECT, null=True, related_name="+")
    definition = models.JSONField(null=True)  # The label's, as it applies to this file.
    status = models.CharField(max_length=16, choices=Status, default=Status.PENDING)
    failure = models.JSONField(null=True)
    # For each day that it has rows on: their first and last times, and a digest of them.
    days = models.JSONField(default=list)
    drift = models.JSONField(default=list)
    withdrawn_at = models.DateTimeField(null=True)

    class Meta(ScopedRecord.Meta):
        verbose_name_plural = "batches"

    @property
    def title(self) -> str:
        return self.monitor.model.name if self.role == self.Role.MODEL else self.name


class Period(ScopedRecord):
    """The scores that the model gave in one day, week, month or quarter, and how they fared."""

    class Status(models.TextChoices):
        AWAITED = "awaiting_outcomes"
        GRADED = "graded"
        NOT_JUDGED = "not_judged"

    id_prefix = "mpd"

    monitor = models.ForeignKey(Monitor, models.PROTECT, related_name="periods")
    start = models.DateTimeField()
    origin = models.DateTimeField()  # The time of its first scores.
    matures_at = models.DateTimeField()
    status = models.CharField(max_length=24, choices=Status, default=Status.AWAITED)
    why = models.TextField(blank=True)
    is_sealed = models.BooleanField(default=False)
    # What it was graded from: the records, and then their contents.
    signature = models.CharField(max_length=64, blank=True)
    digest = models.CharField(max_length=64, blank=True)
    times_graded = models.PositiveIntegerField(default=0)
    result_json = models.TextField(blank=True)

    class Meta(ScopedRecord.Meta):
        ordering = ["start"]
        constraints = [models.UniqueConstraint(fields=["monitor", "start"], name="one_look")]

    @cached_property
    def result(self) -> PeriodResult | None:
        return msgspec.json.decode(self.result_json or "null", type=PeriodResult | None)

    @property
    def day(self) -> str:
        return day_of(self.origin)

    @property
    def title(self) -> str:
        return f"the period from {self.day}, which is {'' if self.is_sealed else 'not '}sealed"

    @property
    def plain_result(self) -> Any:
        return msgspec.to_builtins(self.result)


def day_of(moment: datetime) -> str:
    return moment.date().isoformat()
