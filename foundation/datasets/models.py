from django.db import models

from foundation.jobs.models import JobSubject
from foundation.projects.models import ScopedRecord
from foundation.uploads.models import Upload


class Source(ScopedRecord):
    """A table that grows by uploads. Its rows are those of all its synced files."""

    id_prefix = "src"

    name = models.CharField(max_length=200)
    entity_type = models.CharField(max_length=64)
    kind = models.CharField(max_length=16)
    column_mapping = models.JSONField()
    options = models.JSONField()


class SourceFile(models.Model):
    """A synced upload, and how it was read."""

    upload = models.OneToOneField(Upload, models.PROTECT, primary_key=True, related_name="synced")
    source = models.ForeignKey(Source, models.PROTECT, related_name="files")
    layout = models.JSONField()
    row_count = models.BigIntegerField()

    def __str__(self) -> str:
        return self.upload_id


class Label(ScopedRecord):
    class Task(models.TextChoices):
        BINARY = "binary"
        MULTICLASS = "multiclass"
        REGRESSION = "regression"

    id_prefix = "lbl"

    name = models.CharField(max_length=200)
    entity_type = models.CharField(max_length=64)
    task = models.CharField(max_length=16, choices=Task)
    source = models.ForeignKey(Source, models.PROTECT, related_name="labels")
    definition = models.JSONField()
    positive_value = models.JSONField(null=True)
    maturation_days = models.PositiveIntegerField()


class Dataset(JobSubject):
    """A snapshot of its labels' targets as of `created_at`, split for training and testing."""

    class Status(models.TextChoices):
        BUILDING = "building"
        READY = "ready"
        FAILED = "failed"

    id_prefix = "ds"

    entity_type = models.CharField(max_length=64)
    label_ids = models.JSONField()
    window = models.JSONField(null=True)
    split = models.JSONField()
    uploads = models.ManyToManyField(Upload, related_name="+")
    status = models.CharField(max_length=16, choices=Status, default=Status.BUILDING)
    fingerprint = models.CharField(max_length=64, blank=True)
    manifest = models.JSONField(null=True)


class TargetFile(models.Model):
    """One label's targets in one build."""

    dataset = models.ForeignKey(Dataset, models.PROTECT, related_name="target_files")
    label = models.ForeignKey(Label, models.PROTECT, related_name="+")
    storage_key = models.CharField(max_length=255)
    file_fingerprint = models.CharField(max_length=64)
    test_fingerprint = models.CharField(max_length=64)
    # Equal for builds that could test this label at the same times, however they were split.
    occasion = models.CharField(max_length=64, db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["dataset", "label"], name="one_target_file")]

    def __str__(self) -> str:
        return f"{self.label_id} in {self.dataset_id}"
