from django.db import models
from django.utils import timezone

from tessera_core.jobs.models import JobSubject
from tessera_core.projects.models import Environment


class Progress(models.TextChoices):
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"


class Deletion(JobSubject):
    id_prefix = "del"

    entity_type = models.CharField(max_length=64)
    include_untyped = models.BooleanField(default=False)
    # It only says what it would cut, and leaves no tombstone and no entry in the ledger.
    validate_only = models.BooleanField(default=False)
    entity_count = models.PositiveIntegerField()
    # As they were given, repeats included. Emptied once every part has ended.
    encrypted_ids = models.TextField()
    # The keyed hashes of its ids' likenesses, to notice similar ids later.
    likenesses = models.JSONField(default=list)
    # The environment's erasure counter as this left it. Deletions run in this order.
    turn = models.BigIntegerField()
    status = models.CharField(
        max_length=16, choices=Progress, default=Progress.RUNNING, db_index=True
    )
    # Set when its entity type looks like a slip.
    warning = models.TextField(blank=True)
    # The deletions in the ledger that it applies again, such as after a restore.
    reapplies = models.JSONField(default=list)
    given_count = models.PositiveIntegerField(default=0)
    ids_found = models.PositiveIntegerField(null=True)
    # Places among the given ids, from 1.
    found_positions = models.JSONField(default=list)
    untyped_positions = models.JSONField(default=list)
    similar_positions = models.JSONField(default=list)
    # Noted once a worker has died on it, so that the last attempt can leave that file out.
    working_on = models.CharField(max_length=32, blank=True)
    # Beside other jobs, the next pass begins no sooner.
    rest_until = models.DateTimeField(null=True)

    @property
    def needs_review(self) -> bool:
        return bool(self.warning) or any(part.needs_review for part in self.parts.all())

    @property
    def unmatched_positions(self) -> list[int] | None:
        """Of the given ids, those that have no row anywhere. None until that is known."""
        if self.ids_found is None or self.reapplies:
            return None
        return sorted(set(range(1, self.given_count + 1)).difference(self.found_positions))

    @property
    def can_be_confirmed(self) -> bool:
        return self.validate_only and self.status != Progress.RUNNING and bool(self.encrypted_ids)


class Part(JobSubject):
    """A deletion's work on one upload, or on one record that Tessera derived."""

    class Outcome(models.TextChoices):
        REWRITTEN = "rewritten"
        UNTOUCHED = "untouched"
        KEPT = "kept"
        PURGED = "purged"

    id_prefix = "part"

    deletion = models.ForeignKey(Deletion, models.PROTECT, related_name="parts")
    subject_id = models.CharField(max_length=32, db_index=True)
    # For an upload: how its users read ids from it.
    id_columns = models.JSONField(default=list)
    status = models.CharField(max_length=16, choices=Progress, default=Progress.RUNNING)
    outcome = models.CharField(max_length=16, choices=Outcome, blank=True)
    rows_removed = models.BigIntegerField(default=0)
    other_rows_naming_entity = models.BigIntegerField(default=0)
    review_reason = models.CharField(max_length=64, blank=True)
    # Rows that were kept because they may be someone else's, by the keyed hash of their id.
    untyped = models.JSONField(default=dict)
    similar = models.JSONField(default=dict)
    # The erasure counter as its rewrite began, or 0 if there was nothing to rewrite.
    turn = models.BigIntegerField(default=0)
    # Its subject may still hold the entities' rows, and must not be used until a deletion mends it.
    is_owed = models.BooleanField(default=False)
    # It describes an upload whose use was not settled, and changes when a mapping reads it.
    is_provisional = models.BooleanField(default=False)

    @property
    def needs_review(self) -> bool:
        return bool(self.review_reason or self.failure)

    @property
    def untyped_rows(self) -> int:
        return sum(self.untyped.values())

    @property
    def similar_rows(self) -> int:
        return sum(self.similar.values())


class Tombstone(models.Model):
    """All that remains of a deleted entity: a keyed hash, to drop it from later uploads."""

    environment = models.ForeignKey(Environment, models.PROTECT, related_name="+", db_index=False)
    entity_type = models.CharField(max_length=64)
    digest = models.CharField(max_length=32)
    include_untyped = models.BooleanField(default=False)
    # The first to name the entity. Early tombstones did not record it.
    deletion = models.ForeignKey(Deletion, models.PROTECT, null=True, related_name="+")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["environment", "entity_type", "digest"], name="one_tombstone"
            )
        ]

    def __str__(self) -> str:
        return self.digest


class Change(models.Model):
    """An erasure changed a fingerprint. With no deletion, an upload came after one."""

    subject_id = models.CharField(max_length=32, db_index=True)
    before = models.CharField(max_length=64)
    after = models.CharField(max_length=64)
    deletion = models.ForeignKey(Deletion, models.PROTECT, null=True, related_name="changes")
    # For an upload: how many rows went, and the keyed hashes of their ids.
    rows = models.BigIntegerField(default=0)
    digests = models.JSONField(default=list)
    # The erasure counter, if other jobs may have been reading the file and no part warned them.
    turn = models.BigIntegerField(default=0)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"{self.subject_id} from {self.before}"


class KeyCheck(models.Model):
    """One row, by which every process can tell that it has the same pseudonym key."""

    digest = models.CharField(max_length=64)

    def __str__(self) -> str:
        return self.digest
