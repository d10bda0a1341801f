from collections.abc import Iterator
from typing import Any

from django.db import models

from tessera_core.entities.services import Reading
from tessera_core.jobs.models import JobSubject
from tessera_core.projects.archivable import Archivable, Link
from tessera_core.tables.columns import column_key, may_be_product
from tessera_core.tables.options import TIME_OPTIONS
from tessera_core.uploads.models import Upload
from tessera_core.uploads.references import StorageKey

SPLITS = ("train", "val", "test")
# The time of outcomes and scores that came with none.
NO_TIME = "1970-01-01T00:00:00.000000Z"
# What a bake-off adds to a table that has no ids, or no times to tell an id's rows apart.
ROW_COLUMN, TURN_COLUMN = "tessera_row", "tessera_turn"


class Source(Archivable):
    """A table that grows by uploads. Its rows are those of all its synced files."""

    class Kind(models.TextChoices):
        EVENTS = "events"
        TABLE = "table"

    id_prefix = "src"

    name = models.CharField(max_length=200)
    entity_type = models.CharField(max_length=64)
    kind = models.CharField(max_length=16, choices=Kind)
    column_mapping = models.JSONField()
    options = models.JSONField()

    @classmethod
    def links(cls, records: models.QuerySet[Any]) -> Iterator[Link]:
        uploads = Upload.objects.filter(source_id__in=records.values("id"))
        for source_id, upload_id, status in uploads.values_list("source_id", "id", "status"):
            is_read = status in (Upload.Status.SYNCING, Upload.Status.SYNCED)
            yield Link(source_id, upload_id, is_owned=True, is_loose=not is_read)

    def synced_files(self) -> list["SourceFile"]:
        """Oldest first."""
        synced = self.files.filter(upload__status=Upload.Status.SYNCED)
        return list(synced.select_related("upload").order_by("upload_id"))

    @property
    def value_names(self) -> list[str]:
        return [column_key(name) for name in self.column_mapping.get("values", ())]

    def reading_of(self, upload: Upload) -> Reading:
        mapping = self.column_mapping
        mapped = [
            *(column for role, column in mapping.items() if role != "values"),
            # Only a file's header can tell a product from a column that is named like one.
            *(value for value in mapping.get("values", ()) if not may_be_product(value)),
            *(condition["column"] for condition in self.options.get("where", ())),
        ]
        layout = upload.synced.layout if hasattr(upload, "synced") else None
        return Reading(mapping["entity_id"], mapped, layout)

    @property
    def time_options(self) -> dict[str, str | None]:
        return {name: self.options.get(name) for name in TIME_OPTIONS}


class SourceFile(models.Model):
    """A synced upload, and how it was read."""

    upload = models.OneToOneField(Upload, models.PROTECT, primary_key=True, related_name="synced")
    source = models.ForeignKey(Source, models.PROTECT, related_name="files")
    upload_version = models.CharField(max_length=64)
    layout = models.JSONField()
    row_count = models.BigIntegerField()
    # The rest is for events, which are also kept in a parsed copy.
    rows_without_entity = models.BigIntegerField(null=True)
    rows_left_out = models.BigIntegerField(null=True)
    first_event_at = models.DateTimeField(null=True)
    last_event_at = models.DateTimeField(null=True)
    events_key = StorageKey(blank=True, owner="upload")
    events_fingerprint = models.CharField(max_length=64, blank=True)
    # `tally` counts rows that may be no purchases, and `order_columns` are those that only one
    # line of an order fills in. Null until a file from an earlier release has been surveyed.
    survey = models.JSONField(null=True)

    def __str__(self) -> str:
        return self.upload_id

    @property
    def event_row_count(self) -> int:
        return self.row_count - (self.rows_without_entity or 0) - (self.rows_left_out or 0)


class Label(Archivable):
    class Task(models.TextChoices):
        BINARY = "binary"
        MULTICLASS = "multiclass"
        REGRESSION = "regression"

    id_prefix = "lbl"
    stands_on = ("source",)

    name = models.CharField(max_length=200)
    entity_type = models.CharField(max_length=64)
    task = models.CharField(max_length=16, choices=Task)
    source = models.ForeignKey(Source, models.PROTECT, related_name="labels")
    definition = models.JSONField()
    positive_value = models.JSONField(null=True)
    maturation_days = models.PositiveIntegerField()

    @property
    def is_derived(self) -> bool:
        return bool(self.definition["kind"] == "event_window")

    @property
    def is_timeless(self) -> bool:
        return self.has_turns or self.definition.get("observed_at_value") == NO_TIME

    @property
    def has_turns(self) -> bool:
        return bool(self.definition.get("observed_at_column") == TURN_COLUMN)

    @property
    def numbers_rows(self) -> bool:
        return bool(self.definition.get("entity_id_column") == ROW_COLUMN)

    @property
    def sits_on_events(self) -> bool:
        """Then the events at a target's own time are its history, not its outcome."""
        return self.is_derived and "on_event" in self.definition["anchors"]

    @property
    def active_days(self) -> int | None:
        """How lately an entity must have had an event to be a target, if that matters."""
        days = self.definition.get("active_days")
        return days if isinstance(days, int) else None

    @property
    def slice_columns(self) -> list[str]:
        return list(self.definition.get("slice_columns", ()))

    @property
    def weight_column(self) -> str:
        return str(self.definition.get("weight_column", ""))

    @property
    def worth_column(self) -> str:
        return str(self.definition.get("worth_column", ""))

    def has_slice_column(self, name: str) -> bool:
        return column_key(name) in map(column_key, self.slice_columns)

    @property
    def days_until_known(self) -> int:
        return int(max(self.maturation_days, self.definition.get("horizon_days", 0)))


class Dataset(JobSubject, Archivable):
    """A snapshot of its labels' targets as of `created_at`, split for training and testing."""

    class Status(models.TextChoices):
        BUILDING = "building"
        READY = "ready"
        FAILED = "failed"

    id_prefix = "ds"
    stands_on = ("label_ids", "event_source_ids", "uploads")
    owns = ("split__upload_id",)

    entity_type = models.CharField(max_length=64)
    label_ids = models.JSONField()
    window = models.JSONField(null=True)
    split = models.JSONField()
    event_source_ids = models.JSONField()
    repeated_events = models.CharField(max_length=8, blank=True)
    exported_at = models.JSONField(null=True)  # By upload id, as they were when it was requested.
    uploads = models.ManyToManyField(Upload, related_name="+")
    status = models.CharField(max_length=16, choices=Status, default=Status.BUILDING)
    fingerprint = models.CharField(max_length=64, blank=True)
    manifest = models.JSONField(null=True)
    features_key = StorageKey(blank=True)
    features_fingerprint = models.CharField(max_length=64, blank=True)
    # An earlier build with the same terms. It is copied, if building again would give the same.
    like_id = models.CharField(max_length=32, blank=True)

    @property
    def listed_reading(self) -> Reading | None:
        column = self.split.get("entity_id_column")
        return Reading(column, [column], None) if column else None

    @property
    def has_immature_targets(self) -> bool:
        """Then a later build may have more."""
        counts = self.manifest["labels"] if self.manifest else []
        return any("not_matured" in each["n_masked"] for each in counts)

    def target_files_by_label(self) -> dict[str, "TargetFile"]:
        """Of a finished build, by label id and in the order of its labels."""
        files = {file.label_id: file for file in self.target_files.select_related("label")}
        return {label_id: files[label_id] for label_id in self.label_ids}

    def files_of(self, source: Source) -> list[SourceFile]:
        """Those of the source's files that this build has pinned, oldest first."""
        pinned = source.files.filter(upload__in=self.uploads.all())
        return list(pinned.select_related("upload").order_by("upload_id"))


class TargetFile(models.Model):
    """One label's targets in one build."""

    dataset = models.ForeignKey(Dataset, models.PROTECT, related_name="target_files")
    label = models.ForeignKey(Label, models.PROTECT, related_name="+")
    storage_key = StorageKey(owner="dataset")
    file_fingerprint = models.CharField(max_length=64)
    test_fingerprint = models.CharField(max_length=64)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["dataset", "label"], name="one_target_file")]

    def __str__(self) -> str:
        return f"{self.label_id} in {self.dataset_id}"


class Occasion(models.Model):
    """Target files that share a key put the same outcomes to the test."""

    target_file = models.ForeignKey(TargetFile, models.CASCADE, related_name="occasions")
    key = models.CharField(max_length=64, db_index=True)

    def __str__(self) -> str:
        return self.key
