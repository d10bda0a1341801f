from django.db import models

from evaluations.models import Run
from tessera_core.jobs.models import JobSubject


class Backtest(Run):
    id_prefix = "bkt"
    handler = "evaluations.backtests.running.run_backtest"

    # Empty when they are left to the data, which gives one for each prediction time.
    origins = models.JSONField()

    @property
    def model_backtests(self) -> int:
        """How many have graded some of the same outcomes, whatever their origins and seeds."""
        others = Backtest.objects.filter(
            target_files__occasions__key__in=self.target_files.values("occasions__key"),
            basis=Run.Basis.MODEL,
            status=Run.Status.SUCCEEDED,
        )
        return others.values("id").distinct().count()


class Period(JobSubject):
    """The job that grades a backtest's targets from one origin to the next."""

    id_prefix = "per"

    backtest = models.ForeignKey(Backtest, models.PROTECT, related_name="period_jobs")
    origin = models.DateTimeField()
    status = models.CharField(max_length=16, choices=Run.Status, default=Run.Status.RUNNING)
    wall_seconds = models.FloatField(default=0.0)
    # Its criteria and their resamples, as MessagePack, until the backtest has ended.
    result = models.BinaryField(default=b"")

    class Meta(JobSubject.Meta):
        constraints = [models.UniqueConstraint(fields=["backtest", "origin"], name="one_period")]
