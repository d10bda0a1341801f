from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

from django.db import models
from django.dispatch import Signal

from comparators.models import ScoreFile
from protocols.models import Protocol
from tessera_core.datasets.models import Dataset, TargetFile
from tessera_core.jobs.models import JobSubject
from tessera_core.projects.archivable import Archivable, Link, Standing, links_by
from tessera_core.uploads.references import StorageKey
from tessera_core.wording import GATE, title

# Sent with `evaluation`, in the transaction that stores its report.
report_stored = Signal()

_NEWEST_FIRST = ("-created_at", "-id")


class Model(ScoreFile):
    """A candidate, as the scores that it gave."""

    id_prefix = "mdl"
    validation_handler = "evaluations.registration.validate_model"
    stands_on = ("dataset",)

    dataset = models.ForeignKey(Dataset, models.PROTECT, null=True, related_name="+")
    # The evaluation that an admin last asked to promote it on.
    promotion = models.ForeignKey("Evaluation", models.PROTECT, null=True, related_name="+")

    class Meta:
        indexes = []  # They are on the parent's table.

    @classmethod
    def links(cls, records: models.QuerySet[Any]) -> Iterator[Link]:
        """A promotion can always be verified, and a delivery may read a label's events."""
        yield from super().links(records)
        promoted = records.filter(id__in=cls.promoted_among(records))
        yield from links_by(
            promoted, ["promotions__evaluation", "evaluations__target_files__label"]
        )

    @classmethod
    def promoted_among(cls, records: models.QuerySet[Any]) -> Iterable[str]:
        return records.filter(promotions__status="champion").values_list("id", flat=True)

    def reports(self) -> "models.QuerySet[Evaluation]":
        return self.evaluations.filter(status=Evaluation.Status.SUCCEEDED)

    @property
    def promoted(self) -> bool:
        """Whether it is some label's champion."""
        return any(each.status == "champion" for each in self.promotions.all())

    @property
    def promotion_status(self) -> str | None:
        if self.promotion is None:
            return None
        if self.promotion.status == Evaluation.Status.RUNNING:
            return "pending"
        return "promoted" if self.promoted else "retired" if self.promotions.all() else "refused"


class Run(JobSubject, Archivable):
    """An evaluation or a backtest. Its id is derived from its inputs, so a repeat finds its row."""

    class Basis(models.TextChoices):
        MODEL = "model_eval"
        BASELINE = "baseline_eval"

    class Status(models.TextChoices):
        RUNNING = "running"
        SUCCEEDED = "succeeded"
        FAILED = "failed"

    handler: ClassVar[str]  # of its job
    standing = Standing.REPORT
    stands_on = ("protocol", "dataset", "model", "comparator_ids", "candidate_ids")

    basis = models.CharField(max_length=16, choices=Basis)
    # An automatic evaluation has none.
    protocol = models.ForeignKey(Protocol, models.PROTECT, null=True, related_name="%(class)ss")
    dataset = models.ForeignKey(Dataset, models.PROTECT, related_name="%(class)ss")
    model = models.ForeignKey(Model, models.PROTECT, null=True, related_name="%(class)ss")
    comparator_ids = models.JSONField()  # those in slots included
    slots = models.JSONField(default=dict)
    candidate_ids = models.JSONField(default=list)  # the models that are judged together
    in_full = models.BooleanField(default=False)
    # What a pass shows, by the protocol's rules. With `overall`, it gives the title.
    claim = models.CharField(max_length=16, default="superiority")
    seed = models.BigIntegerField()
    # The version of each input when it was requested.
    pins = models.JSONField()
    target_files = models.ManyToManyField(TargetFile, related_name="%(class)ss")
    status = models.CharField(max_length=16, choices=Status, default=Status.RUNNING)
    estimated_seconds = models.FloatField()
    overall = models.CharField(max_length=16, blank=True)
    fingerprint = models.CharField(max_length=64, blank=True)
    # Text, because PostgreSQL's JSON type reorders keys and respells numbers.
    report_json = models.TextField(blank=True)

    class Meta(JobSubject.Meta):
        abstract = True

    @property
    def title(self) -> str:
        """That of its report, or empty while it has none."""
        return self.overall and title(self.overall, self.claim)


class Evaluation(Run):
    """One grading."""

    class Gate(models.TextChoices):
        PASSED = "passed"
        FAILED = "failed"
        NOT_EVALUATED = "not_evaluated"

    id_prefix = "rpt"
    handler = "evaluations.running.evaluate"

    gate = models.CharField(max_length=16, choices=Gate, blank=True)

    class Meta(Run.Meta):
        # Each holds all that its query reads, since a row is as large as its report.
        indexes = [
            models.Index(
                fields=[
                    *("environment", *_NEWEST_FIRST, "status", "overall"),
                    *("model", "protocol", "archived_at"),
                ]
            ),
            models.Index(fields=["protocol", *_NEWEST_FIRST, "status", "model", "archived_at"]),
            models.Index(fields=["model", *_NEWEST_FIRST, "gate", "archived_at"]),
            models.Index(fields=["basis", "status", "id", "updated_at"]),
        ]

    @classmethod
    def links(cls, records: models.QuerySet[Any]) -> Iterator[Link]:
        """The reports of candidates that were judged together are tidied together."""
        yield from super().links(records)
        together = defaultdict(list)
        terms = ("protocol", "dataset", "candidate_ids", "comparator_ids", "seed")
        for report_id, *given in records.exclude(candidate_ids=[]).values_list("id", *terms):
            together[str(given)].append(report_id)
        for ids in together.values():
            for holder, held in zip(ids, ids[1:] + ids[:1], strict=True):
                yield Link(holder, held, is_loose=True)

    @property
    def title(self) -> str:
        return super().title or GATE.get(self.gate, "")

    @property
    def allows_promotion(self) -> bool:
        """No gate has failed, and something is proven."""
        is_proven = self.gate == self.Gate.NOT_EVALUATED and self.overall == "pass"
        return is_proven or self.gate == self.Gate.PASSED


class Artifact(models.Model):
    """A fitted reference check. It is kept for the record, and never served."""

    evaluation = models.ForeignKey(Evaluation, models.PROTECT, related_name="artifacts")
    # It goes with the data that it was fitted on, and no sooner, since verifying may need it.
    storage_key = StorageKey(owner="evaluation__dataset")
    fingerprint = models.CharField(max_length=64)

    def __str__(self) -> str:
        return self.storage_key


class Verification(JobSubject, Archivable):
    """One recomputation of a report."""

    Status = Run.Status

    class Outcome(models.TextChoices):
        VERIFIED = "verified"
        REPRODUCED = "reproduced"
        MISMATCH = "mismatch"
        CHANGED_BY_ERASURE = "changed_by_erasure"
        ENGINE_CHANGED = "engine_changed"
        INPUTS_PURGED = "inputs_purged"

    id_prefix = "vrf"
    standing = Standing.REQUEST

    evaluation = models.ForeignKey(Evaluation, models.PROTECT, related_name="verifications")
    status = models.CharField(max_length=16, choices=Status, default=Status.RUNNING)
    outcome = models.CharField(max_length=32, choices=Outcome, blank=True)
    explanation = models.TextField(blank=True)
    recomputed_fingerprint = models.CharField(max_length=64, blank=True)

    @classmethod
    def links(cls, records: models.QuerySet[Any]) -> Iterator[Link]:
        return links_by(records, ["evaluation"], is_loose=True)
