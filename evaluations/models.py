from django.db import models

from comparators.models import ScoreFile
from foundation.datasets.models import Dataset, TargetFile
from foundation.jobs.models import JobSubject
from protocols.models import Protocol


class Model(ScoreFile):
    """A candidate, as the scores that it gave."""

    id_prefix = "mdl"

    dataset = models.ForeignKey(Dataset, models.PROTECT, null=True, related_name="+")

    class Meta:
        indexes = []  # They are on the parent's table.


class Evaluation(JobSubject):
    """One grading. Its id is derived from its inputs, so the same request finds the same row."""

    class Basis(models.TextChoices):
        MODEL = "model_eval"
        BASELINE = "baseline_eval"

    class Status(models.TextChoices):
        RUNNING = "running"
        SUCCEEDED = "succeeded"
        FAILED = "failed"

    id_prefix = "rpt"

    basis = models.CharField(max_length=16, choices=Basis)
    protocol = models.ForeignKey(Protocol, models.PROTECT, related_name="evaluations")
    dataset = models.ForeignKey(Dataset, models.PROTECT, related_name="evaluations")
    model = models.ForeignKey(Model, models.PROTECT, null=True, related_name="evaluations")
    comparator_ids = models.JSONField()
    seed = models.BigIntegerField()
    target_files = models.ManyToManyField(TargetFile, related_name="evaluations")
    status = models.CharField(max_length=16, choices=Status, default=Status.RUNNING)
    overall = models.CharField(max_length=16, blank=True)
    fingerprint = models.CharField(max_length=64, blank=True)
    # Text, because PostgreSQL's JSON type reorders keys and respells numbers.
    report_json = models.TextField(blank=True)
