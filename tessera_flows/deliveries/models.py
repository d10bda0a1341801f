from django.db import models

from comparators.models import ScoreFile
from evaluations.models import Model
from protocols.models import Protocol
from tessera_core.datasets.models import Label
from tessera_core.jobs.models import JobSubject
from tessera_core.projects.archivable import Archivable, Standing
from tessera_core.uploads.references import StorageKey


class FreshScores(ScoreFile):
    """Newer scores of a promoted model, read as its own were."""

    id_prefix = "scr"
    standing = Standing.PART

    class Meta:
        indexes = []  # They are on the parent's table.


class Delivery(JobSubject, Archivable):
    """A promoted model's ranked list at one moment, under a protocol that graded it."""

    class Status(models.TextChoices):
        BUILDING = "building"
        READY = "ready"
        FAILED = "failed"

    id_prefix = "dlv"
    stands_on = ("model", "protocol", "label")
    owns = ("scores",)

    model = models.ForeignKey(Model, models.PROTECT, related_name="deliveries")
    protocol = models.ForeignKey(Protocol, models.PROTECT, related_name="+")
    label = models.ForeignKey(Label, models.PROTECT, related_name="+")
    of_class = models.CharField(max_length=200, blank=True)
    as_of = models.DateTimeField()
    scores = models.ForeignKey(ScoreFile, models.PROTECT, related_name="+")
    status = models.CharField(max_length=16, choices=Status, default=Status.BUILDING)
    summary = models.JSONField(null=True)
    storage_key = StorageKey(blank=True)
    file_fingerprint = models.CharField(max_length=64, blank=True)
