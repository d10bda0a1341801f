from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import Any

from django.db import models

from evaluations.models import Evaluation
from tessera_core.datasets.models import Dataset
from tessera_core.jobs.models import JobSubject
from tessera_core.projects.archivable import Archivable, Link, Standing, links_by
from tessera_core.projects.models import Environment
from tessera_core.remedies import Remedy, distinct
from tessera_core.uploads.models import Upload


class Bakeoff(JobSubject, Archivable):
    class Status(models.TextChoices):
        RUNNING = "running"
        SUCCEEDED = "succeeded"
        FAILED = "failed"

    id_prefix = "bko"
    standing = Standing.REQUEST

    is_check = models.BooleanField()
    request = models.JSONField()
    uploads = models.ManyToManyField(Upload, related_name="bakeoffs")
    requested_by = models.CharField(max_length=200)
    status = models.CharField(max_length=16, choices=Status, default=Status.RUNNING)
    choices = models.JSONField(default=list)
    findings = models.JSONField(null=True)
    evaluation = models.ForeignKey(Evaluation, models.PROTECT, null=True, related_name="+")

    @property
    def remedies(self) -> list[Remedy]:
        """Those of its failure, or of its preflight."""
        faults = [self.failure] if self.failure else self.findings or []
        return distinct(Remedy(**each) for fault in faults for each in fault.get("remedies", ()))

    @classmethod
    def links(cls, records: models.QuerySet[Any]) -> Iterator[Link]:
        yield from links_by(records, ["evaluation"])
        yield from links_by(records, ["uploads"], is_owned=True, is_loose=True)
        running = records.filter(status=cls.Status.RUNNING)
        yield from links_by(running, ["request__event_source_ids"], is_loose=True)
        if bakeoff := running.first():  # It may take up whatever any bake-off made.
            held = MadeRecord.objects.filter(environment=bakeoff.environment_id)
            for record_id in held.values_list("record_id", flat=True):
                yield Link(bakeoff.id, record_id, is_loose=True)
        if bakeoff := records.first():
            yield from _to_trial_builds(bakeoff.environment_id)


class MadeRecord(models.Model):
    """A record that a bake-off made, under the fingerprint of what it was made from."""

    environment = models.ForeignKey(Environment, models.CASCADE, related_name="+", db_index=False)
    key = models.CharField(max_length=64)
    record_id = models.CharField(max_length=32)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["environment", "key"], name="one_holding")]

    def __str__(self) -> str:
        return self.record_id


def _to_trial_builds(environment_id: str) -> Iterator[Link]:
    """A preflight's build goes with a graded one of the same sources, or it would keep them."""
    graded = set(
        Evaluation.objects.filter(environment=environment_id).values_list("dataset", flat=True)
    )
    held = set(
        MadeRecord.objects.filter(environment=environment_id).values_list("record_id", flat=True)
    )
    builds = Dataset.objects.filter(environment=environment_id)
    alike = defaultdict(set)
    for dataset_id, *made_from in builds.values_list("id", "label_ids", "event_source_ids"):
        alike[str(made_from)].add(dataset_id)
    for ids in alike.values():
        for holder, trial in product(ids & graded, (ids & held) - graded):
            yield Link(holder, trial, is_loose=True)
