from collections.abc import Iterator
from functools import cached_property
from itertools import product
from typing import Any, cast, get_args

import msgspec
from django.db import models

from metrics_core.banding import BandingPolicy
from protocols.rules import Requirement, Rule, default_rule
from protocols.terms import ProtocolTerms, Provenance, banding_policy, canonical_terms
from tessera_core.canonical import fingerprint
from tessera_core.declarations import defaults_of
from tessera_core.projects.archivable import Archivable


class Protocol(Archivable):
    """A test declared in advance. It never changes."""

    id_prefix = "prt"
    stands_on = ("label_ids", "comparator_ids")

    name = models.CharField(max_length=200)
    provenance = models.CharField(
        max_length=16, choices={e: e.title() for e in get_args(Provenance)}
    )
    label_ids = models.JSONField()
    comparator_ids = models.JSONField()
    declared_terms = models.JSONField()
    fingerprint = models.CharField(max_length=64)

    def save(self, *args: Any, **kwargs: Any) -> None:
        if not self._state.adding:
            raise TypeError("A protocol cannot change. Declare another.")
        self.fingerprint = self.fingerprint_of_terms()
        super().save(*args, **kwargs)

    @cached_property
    def terms(self) -> ProtocolTerms:
        """A term that was added since it was declared has its default."""
        return cast(ProtocolTerms, defaults_of(ProtocolTerms) | self.declared_terms)

    def fingerprint_of_terms(self) -> str:
        """Covers what the protocol asks, and not its name."""
        about = {"labels": sorted(self.label_ids), "comparator_ids": sorted(self.comparator_ids)}
        return fingerprint({"provenance": self.provenance} | about | canonical_terms(self.terms))

    @property
    def banding_policy(self) -> BandingPolicy:
        return banding_policy(self.terms["banding_policy"])

    @property
    def banding_policy_fingerprint(self) -> str:
        return fingerprint(self.terms["banding_policy"])

    @property
    def worth_column(self) -> str:
        """The labels' column that `value_per_positive` names, if it is no number."""
        money = self.terms.get("value_model")
        value = money and money["value_per_positive"]
        return value if isinstance(value, str) else ""

    @property
    def references(self) -> list[str]:
        terms = self.terms
        return [*self.comparator_ids, *terms["comparator_slots"], *terms["reference_checks"]]

    @cached_property
    def declared_rules(self) -> list[Rule]:
        return msgspec.convert(self.terms["rules"], list[Rule])

    @property
    def named_metrics(self) -> set[str]:
        """The criteria, and those that only have a margin."""
        return {*self.terms["metrics"], *self.terms["margins"]}

    def requirements(self, label_id: str) -> Iterator[Requirement]:
        """Every metric against every reference, those that cannot apply included.

        A rule about everyone replaces the default. One about a slice comes on top of it.
        """
        rules = [rule for rule in self.declared_rules if rule.label in (None, label_id)]
        for metric, arm in product(self.terms["metrics"], self.references):
            matching = [rule for rule in rules if rule.metric == metric and rule.arm in (None, arm)]
            whole = [rule for rule in matching if not rule.slice]
            sliced = [rule for rule in matching if rule.slice]
            for rule in (whole or [default_rule(metric, self.terms["margins"])]) + sliced:
                yield Requirement(label_id, arm, rule)
