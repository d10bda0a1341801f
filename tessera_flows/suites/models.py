from functools import cached_property

import msgspec
from django.db import models

from tessera_core.jobs.models import JobSubject
from tessera_core.projects.archivable import Archivable, Standing
from tessera_core.uploads.models import Upload
from tessera_core.uploads.references import StorageKey
from tessera_flows.suites.results import Compared, Notice, Result

_PARTS = ("column", "comparison", "value")


class CaseRun(JobSubject, Archivable):
    """One run of a test suite. Its stored file has each case's id, group and results."""

    class Status(models.TextChoices):
        PENDING = "pending"
        READY = "ready"
        FAILED = "failed"

    id_prefix = "run"
    owns = ("upload",)

    name = models.CharField(max_length=255)
    upload = models.ForeignKey(Upload, models.PROTECT, related_name="+")
    # Which deletions apply to its ids. With none, any does.
    entity_type = models.CharField(max_length=64, blank=True)
    # As asked for and, once it is read, as found. Blank in a ready run, it is `case_id`.
    id_column = models.CharField(max_length=255, blank=True)
    where = models.JSONField(default=list, blank=True)
    status = models.CharField(max_length=16, choices=Status, default=Status.PENDING)
    storage_key = StorageKey(blank=True)
    file_fingerprint = models.CharField(max_length=64, blank=True)
    fingerprint = models.CharField(max_length=64, blank=True)  # of the content
    columns = models.JSONField(default=list)
    case_count = models.BigIntegerField(null=True)
    error_count = models.BigIntegerField(null=True)
    excluded_count = models.BigIntegerField(null=True)
    group_count = models.BigIntegerField(null=True)
    row_count = models.BigIntegerField(null=True)  # that met the conditions
    erased_count = models.BigIntegerField(default=0)

    class Meta(JobSubject.Meta):
        verbose_name = "run"
        verbose_name_plural = "case runs"

    @property
    def conditions(self) -> str:
        return ", ".join(
            " ".join(str(each[key]) for key in _PARTS if key in each) for each in self.where
        )

    @property
    def title(self) -> str:
        """Several runs may come from one file."""
        return f"{self.name} ({self.conditions})" if self.where else self.name


class Comparison(JobSubject, Archivable):
    class Status(models.TextChoices):
        RUNNING = "running"
        SUCCEEDED = "succeeded"
        FAILED = "failed"

    id_prefix = "cpn"
    standing = Standing.REPORT
    stands_on = ("candidate", "baseline")

    candidate = models.ForeignKey(CaseRun, models.PROTECT, related_name="+")
    baseline = models.ForeignKey(CaseRun, models.PROTECT, related_name="+")
    policy = models.JSONField()
    # Of the policy and of the runs' content, which `pins` records.
    fingerprint = models.CharField(max_length=64, db_index=True)
    pins = models.JSONField()
    status = models.CharField(max_length=16, choices=Status, default=Status.RUNNING)
    overall = models.CharField(max_length=16, blank=True)
    engine_version = models.PositiveSmallIntegerField(null=True)  # Engine 2 recorded none.
    # Text, since PostgreSQL's JSON type would reorder the metrics.
    result_json = models.TextField(blank=True)

    @property
    def runs(self) -> tuple[CaseRun, CaseRun]:
        return self.candidate, self.baseline

    @property
    def changed_by_erasure(self) -> bool:
        return bool(self.pins != [run.fingerprint for run in self.runs])

    @cached_property
    def result(self) -> Compared | None:
        if not self.result_json:
            return None
        result = msgspec.json.decode(self.result_json, type=Result)
        if self.purged_at:
            message = (
                f"The cases behind this result were purged on {self.purged_at:%Y-%m-%d}. "
                "It stands as it was computed."
            )
            result.warnings.append(Notice("inputs_purged", message))
        return Compared(
            **msgspec.structs.asdict(result),
            comparison_id=self.id,
            fingerprint=self.fingerprint,
            candidate_run_id=self.candidate_id,
            baseline_run_id=self.baseline_id,
        )
