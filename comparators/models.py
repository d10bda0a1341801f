from typing import Any, cast

from django.db import models

from tessera_core.entities.services import Reading
from tessera_core.jobs.models import JobSubject
from tessera_core.projects.archivable import Archivable
from tessera_core.uploads.models import Upload


class ScoreFile(JobSubject, Archivable):
    """An upload read as scores. Comparators and models are both kinds of it."""

    class Status(models.TextChoices):
        PENDING = "pending"
        READY = "ready"
        FAILED = "failed"

    validation_handler = "comparators.scores.validate"
    owns = ("upload",)

    name = models.CharField(max_length=200)
    upload = models.ForeignKey(Upload, models.PROTECT, related_name="score_files")
    column_mapping = models.JSONField()
    options = models.JSONField()
    entity_type = models.CharField(max_length=64, blank=True)
    status = models.CharField(max_length=16, choices=Status, default=Status.PENDING)
    graded_entity_types = models.JSONField(default=list)
    upload_version = models.CharField(max_length=64, blank=True)
    layout = models.JSONField(null=True)
    fingerprint = models.CharField(max_length=64, blank=True)
    row_count = models.BigIntegerField(null=True)
    entity_count = models.BigIntegerField(null=True)
    as_of_min = models.DateTimeField(null=True)
    as_of_max = models.DateTimeField(null=True)

    @property
    def known_entity_type(self) -> str | None:
        """Declared, or the only one that it was graded on. With none, any deletion applies."""
        graded = self.graded_entity_types
        return self.entity_type or (graded[0] if len(graded) == 1 else None)

    @property
    def key_columns(self) -> list[str]:
        mapping = self.column_mapping
        return [mapping[role] for role in ("entity_id", "as_of") if role in mapping]

    @property
    def reading(self) -> Reading:
        return Reading(self.key_columns[0], self.key_columns + self.score_columns, self.layout)

    def columns_for(self, label_id: str) -> str | dict[str, str] | None:
        """The label's score column, or one for each of its classes. `score` serves any label."""
        mapping = self.column_mapping
        columns = mapping.get("score") or mapping["scores"].get(label_id)
        return cast(str | dict[str, str] | None, columns)

    @property
    def score_columns(self) -> list[str]:
        mapping = self.column_mapping
        per_label = mapping["scores"].values() if "scores" in mapping else [mapping["score"]]
        found = (entry.values() if isinstance(entry, dict) else [entry] for entry in per_label)
        return sorted({column for columns in found for column in columns})

    @property
    def remedies_by_need(self) -> dict[str, list[dict[str, Any]]]:
        """For each thing that a failed file needs, the ways to give it."""
        needs: dict[str, list[dict[str, Any]]] = {}
        for remedy in (self.failure or {}).get("remedies", ()):
            needs.setdefault(remedy["need"], []).append(remedy)
        return needs


class Comparator(ScoreFile):
    id_prefix = "cmp"

    class Meta:
        indexes = []  # They are on the parent's table.
