from django.db import models

from comparators.models import ScoreFile
from evaluations.models import Evaluation, Model
from protocols.models import Protocol
from tessera_core.datasets.models import Label
from tessera_core.entities.services import Reading
from tessera_core.jobs.models import JobSubject
from tessera_core.projects.archivable import Archivable, Standing
from tessera_core.projects.models import ScopedRecord
from tessera_core.uploads.models import Upload
from tessera_core.uploads.references import StorageKey


class Promotion(ScopedRecord):
    """One model's time as a label's champion."""

    class Status(models.TextChoices):
        CHAMPION = "champion"
        REPLACED = "replaced"
        ROLLED_BACK = "rolled_back"
        RETIRED = "retired"

    id_prefix = "prm"

    label = models.ForeignKey(Label, models.PROTECT, related_name="+")
    model = models.ForeignKey(Model, models.PROTECT, related_name="promotions")
    evaluation = models.ForeignKey(Evaluation, models.PROTECT, related_name="+")
    promoted_by = models.CharField(max_length=200)
    reason = models.TextField(blank=True)
    # What a rollback goes back to.
    previous = models.ForeignKey("self", models.PROTECT, null=True, related_name="+")
    is_restored = models.BooleanField(default=False)
    status = models.CharField(max_length=16, choices=Status, default=Status.CHAMPION)
    ended_at = models.DateTimeField(null=True)

    class Meta(ScopedRecord.Meta):
        constraints = [
            models.UniqueConstraint(
                fields=["label"], condition=models.Q(status="champion"), name="one_champion"
            )
        ]


class FreshScores(ScoreFile):
    """Newer scores of a model or a comparator, read as its own were."""

    id_prefix = "scr"
    standing = Standing.PART

    class Meta:
        indexes = []  # They are on the parent's table.


class Delivery(JobSubject, Archivable):
    """A champion's ranked list at one moment."""

    class Status(models.TextChoices):
        BUILDING = "building"
        READY = "ready"
        FAILED = "failed"

    id_prefix = "dlv"
    stands_on = ("model", "protocol", "label")
    owns = ("scores", "exclusions")

    model = models.ForeignKey(Model, models.PROTECT, related_name="deliveries")
    protocol = models.ForeignKey(Protocol, models.PROTECT, null=True, related_name="+")
    # The report that measured it. The first release recorded none.
    evaluation = models.ForeignKey(Evaluation, models.PROTECT, null=True, related_name="+")
    label = models.ForeignKey(Label, models.PROTECT, related_name="+")
    of_class = models.CharField(max_length=200, blank=True)
    as_of = models.DateTimeField()
    scores = models.ForeignKey(ScoreFile, models.PROTECT, related_name="+")
    exclusions = models.ForeignKey(Upload, models.PROTECT, null=True, related_name="+")
    exclusions_column = models.CharField(max_length=200, blank=True)
    control = models.FloatField(null=True)
    accepted = models.JSONField(default=list)
    status = models.CharField(max_length=16, choices=Status, default=Status.BUILDING)
    withdrawn_at = models.DateTimeField(null=True)
    summary = models.JSONField(null=True)
    storage_key = StorageKey(blank=True)
    file_fingerprint = models.CharField(max_length=64, blank=True)

    @property
    def exclusions_reading(self) -> Reading:
        return Reading(self.exclusions_column, [self.exclusions_column], None)

    @property
    def findings(self) -> list[dict[str, str]]:
        """Those that stopped it, or that were accepted."""
        holder = self.failure.get("details") if self.failure else self.summary
        return list((holder or {}).get("findings", ()))
