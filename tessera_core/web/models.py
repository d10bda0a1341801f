from django.db import models
from django.utils import timezone

from tessera_core.projects.models import Environment


class IdempotencyRecord(models.Model):
    """The first answer to a request. Of the key and the request it keeps only fingerprints."""

    environment = models.ForeignKey(Environment, models.CASCADE, related_name="+", db_index=False)
    key_fingerprint = models.CharField(max_length=64)
    request_fingerprint = models.CharField(max_length=64)
    answer = models.JSONField(null=True)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["environment", "key_fingerprint"], name="one_answer")
        ]

    def __str__(self) -> str:
        return self.key_fingerprint
