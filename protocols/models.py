from functools import cached_property
from typing import Any

import msgspec
from django.db import models

from protocols.rules import Requirement, Rule, default_rule, requirements_of
from tessera_core.canonical import fingerprint
from tessera_core.projects.archivable import Archivable


class Protocol(Archivable):
    """A test declared in advance. It never changes."""

    class Provenance(models.TextChoices):
        PRODUCTION = "production"
        EXPLORATORY = "exploratory"

    id_prefix = "prt"
    stands_on = ("label_ids", "comparator_ids")

    name = models.CharField(max_length=200)
    provenance = models.CharField(max_length=16, choices=Provenance)
    label_ids = models.JSONField()
    metrics = models.JSONField()
    comparator_ids = models.JSONField()
    reference_checks = models.JSONField()
    gating_labels = models.JSONField()
    margins = models.JSONField()
    banding_policy = models.JSONField()
    min_coverage = models.FloatField()
    rules = models.JSONField(default=list)
    slices = models.JSONField(default=list)
    value_model = models.JSONField(null=True)
    comparator_slots = models.JSONField(default=list)
    safeguards = models.JSONField(default=list)
    fingerprint = models.CharField(max_length=64)

    def save(self, *args: Any, **kwargs: Any) -> None:
        if not self._state.adding:
            raise TypeError("A protocol cannot change. Declare another.")
        self.fingerprint = self.fingerprint_of_terms()
        super().save(*args, **kwargs)

    def fingerprint_of_terms(self) -> str:
        """Covers what the protocol asks, and not its name, its order or its spelling."""
        return fingerprint(
            {
                "provenance": self.provenance,
                "labels": sorted(self.label_ids),
                "metrics": sorted(self.metrics),
                "comparator_ids": sorted(self.comparator_ids),
                "reference_checks": sorted(self.reference_checks),
                "gating_labels": sorted(self.gating_labels),
                "margins": {metric: margin for metric, margin in self.margins.items() if margin},
                "banding_policy": self.banding_policy,
                "min_coverage": self.min_coverage,
                "rules": sorted(self.rules, key=lambda rule: rule["id"]) or None,
                "slices": sorted(self.slices) or None,
                "value_model": self.value_model,
                "comparator_slots": sorted(self.comparator_slots) or None,
                "safeguards": self.safeguards or None,
            }
        )

    @property
    def banding_policy_fingerprint(self) -> str:
        return fingerprint(self.banding_policy)

    @property
    def references(self) -> list[str]:
        return [*self.comparator_ids, *self.comparator_slots, *self.reference_checks]

    @cached_property
    def declared_rules(self) -> list[Rule]:
        return msgspec.convert(self.rules, list[Rule])

    def requirements(self, label_id: str) -> list[Requirement]:
        """Every metric against every reference, those that cannot apply included."""
        defaults = [default_rule(metric, self.margins) for metric in self.metrics]
        return list(requirements_of(label_id, defaults, self.references, self.declared_rules))
