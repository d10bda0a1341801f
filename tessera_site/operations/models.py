"""Counts that every process of an installation adds to."""

from django.db import models


class RequestTally(models.Model):
    """The requests of one kind that took up to `within_ms`, and longer than the bucket below."""

    route = models.CharField(max_length=200)
    method = models.CharField(max_length=8)
    status = models.PositiveSmallIntegerField()
    within_ms = models.PositiveIntegerField()
    count = models.BigIntegerField(default=0)
    seconds = models.FloatField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["route", "method", "status", "within_ms"], name="one_tally"
            )
        ]

    def __str__(self) -> str:
        return f"{self.method} {self.route} {self.status}"


class RateWindow(models.Model):
    """One caller's requests in one minute."""

    caller = models.CharField(max_length=100)
    minute = models.BigIntegerField()  # since the epoch
    count = models.BigIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["minute", "caller"], name="one_window")]

    def __str__(self) -> str:
        return f"{self.caller} in minute {self.minute}"
