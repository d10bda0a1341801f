from typing import Any, ClassVar

from django.conf import settings
from django.db import models
from django.utils import timezone
from rest_framework_api_key.models import AbstractAPIKey

from tessera_core.projects.ids import new_id


class Role(models.TextChoices):
    """Each role may do all that the ones before it may."""

    VIEWER = "viewer"
    ANALYST = "analyst"
    ADMIN = "admin"


class Record(models.Model):
    id_prefix: ClassVar[str]

    id = models.CharField(primary_key=True, max_length=32, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.id

    def save(self, *args: Any, **kwargs: Any) -> None:
        self.id = self.id or new_id(self.id_prefix)
        super().save(*args, **kwargs)


class Project(Record):
    id_prefix = "proj"

    name = models.CharField(max_length=100, unique=True)


class Environment(Record):
    class Name(models.TextChoices):
        LIVE = "live"
        TEST = "test"

    id_prefix = "env"

    project = models.ForeignKey(Project, models.PROTECT, related_name="environments")
    name = models.CharField(max_length=4, choices=Name)
    # Moves with every erasure, so that a job can tell whether one came while it ran.
    erasures = models.BigIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_environment")]


class ScopedRecord(Record):
    """Belongs to one environment, and is only ever looked up through it."""

    environment = models.ForeignKey(Environment, models.PROTECT, related_name="+", db_index=False)

    class Meta:
        abstract = True
        indexes = [models.Index(fields=["environment", "-created_at", "-id"])]


class Membership(models.Model):
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="memberships")
    project = models.ForeignKey(Project, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=8, choices=Role)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "project"], name="one_membership")]

    def __str__(self) -> str:
        return f"{self.user} in {self.project.name}"


class ApiKey(AbstractAPIKey):
    environment = models.ForeignKey(Environment, models.CASCADE, related_name="api_keys")
    role = models.CharField(max_length=8, choices=Role)


class AccessChange(Record):
    """A change in who may do what. A restored database lacks those that came after its backup."""

    id_prefix = "acc"

    facts = models.JSONField(null=True)  # Until they are in the ledger.


class AuditEntry(models.Model):
    """Who did what. It names records by id, and never holds anything from a file."""

    # None for what concerns the whole server, such as a user's password.
    project = models.ForeignKey(Project, models.PROTECT, null=True, related_name="audit_entries")
    environment = models.ForeignKey(Environment, models.PROTECT, null=True, related_name="+")
    actor = models.CharField(max_length=200)
    action = models.CharField(max_length=64)
    subject = models.CharField(max_length=200)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name_plural = "audit entries"

    def __str__(self) -> str:
        return f"{self.actor} {self.action} {self.subject}"


class UsageRecord(ScopedRecord):
    id_prefix = "use"

    metric = models.CharField(max_length=64)
    quantity = models.FloatField()
    dims = models.JSONField()
    subject = models.CharField(max_length=32)

    class Meta(ScopedRecord.Meta):
        constraints = [models.UniqueConstraint(fields=["subject", "metric"], name="metered_once")]
