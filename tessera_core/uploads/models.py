from django.db import models
from django.utils import timezone

from tessera_core.canonical import fingerprint
from tessera_core.jobs.models import JobSubject
from tessera_core.projects.archivable import Archivable, Standing
from tessera_core.uploads.references import StorageKey


class Upload(JobSubject, Archivable):
    """Takes bytes until it is claimed as a file of its own, or completed into a source."""

    class Format(models.TextChoices):
        CSV = "csv"
        PARQUET = "parquet"
        JSONL = "jsonl"  # For case runs alone, since rows cannot be cut from it.

    class Status(models.TextChoices):
        CREATED = "created"
        UPLOADED = "uploaded"
        CLAIMED = "claimed"
        SYNCING = "syncing"
        SYNCED = "synced"
        WITHDRAWN = "withdrawn"
        FAILED = "failed"

    class Claimant(models.TextChoices):
        COMPARATOR = "comparator"  # Any score file: a model is registered as a comparator is.
        DATASET = "dataset"
        CASE_RUN = "case_run"  # It is read once, and then its bytes are thrown away.

    OPEN = (Status.CREATED, Status.UPLOADED)
    EXPIRED = "expired"
    id_prefix = "upl"
    standing = Standing.PART

    file_name = models.CharField(max_length=255)
    format = models.CharField(max_length=8, choices=Format)
    status = models.CharField(max_length=16, choices=Status, default=Status.CREATED)
    expires_at = models.DateTimeField()
    # Not a foreign key: sources stand on uploads, not the other way round.
    source_id = models.CharField(max_length=32, blank=True, db_index=True)
    # Whether it has a source's limits, or those of a score file.
    is_for_source = models.BooleanField()
    # When a file of events left its system, if the user has said.
    exported_at = models.DateTimeField(null=True)
    claimed_by = models.CharField(max_length=16, choices=Claimant, blank=True)
    storage_key = StorageKey(blank=True)
    size_bytes = models.BigIntegerField(null=True)
    fingerprint = models.CharField(max_length=64, blank=True)
    # The file that a rewrite replaced, until it has been purged. Nothing reads it.
    retired_key = models.CharField(max_length=255, blank=True)
    # The keyed hashes of erased entities whose rows could not be cut, and which readers skip.
    kept_digests = models.JSONField(default=list)
    claims = models.PositiveIntegerField(default=0)

    class Meta(JobSubject.Meta):
        indexes = [*JobSubject.Meta.indexes, models.Index(fields=["status", "expires_at"])]

    @property
    def version(self) -> str:
        """Changes whenever the rows that are read from it do."""
        if not self.kept_digests:
            return self.fingerprint
        return fingerprint([self.fingerprint, self.kept_digests])

    @property
    def is_open(self) -> bool:
        return self.status in self.OPEN

    @property
    def is_expired(self) -> bool:
        return self.is_open and timezone.now() >= self.expires_at

    @property
    def current_status(self) -> str:
        return self.EXPIRED if self.is_expired else self.status
