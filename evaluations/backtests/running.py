"""A backtest's job checks for leaks, queues a job for each period, and pools what they found."""

import time
from weakref import WeakValueDictionary

import msgspec
from django.db import transaction

from evaluations.backtests.models import Backtest, Period
from evaluations.backtests.periods import PeriodResult, grade_period
from evaluations.backtests.report import backtest_report
from evaluations.backtests.services import backtest_id
from evaluations.backtests.timeline import Timeline
from evaluations.erasure import inputs_as_requested
from evaluations.running import succeeding
from evaluations.runtime import meter
from metrics_core import ENGINE_VERSION
from tessera_core.entities import holders
from tessera_core.entities.coordination import after_erasures
from tessera_core.entities.holders import inputs_of
from tessera_core.jobs import runner
from tessera_core.jobs.failures import JobFailure
from tessera_core.jobs.queue import enqueue
from tessera_core.jobs.runner import Attempt

# Jobs that overlap in one process share the reading of the files. An id stands for their content.
_timelines: WeakValueDictionary[str, Timeline] = WeakValueDictionary()
# A result starts with it, so that periods graded before an upgrade are not pooled with later ones.
_STAMP = f"engine {ENGINE_VERSION}:".encode()


@inputs_of.register
def _of_period(period: Period) -> holders.JobInputs | None:
    """Its backtest has already let earlier deletions go first."""
    inputs = inputs_of(period.backtest)
    return inputs and inputs._replace(is_pinned=False)


@after_erasures
def run_backtest(backtest: Backtest, attempt: Attempt) -> None:
    try:
        _run(backtest, attempt)
    except JobFailure:
        backtest.period_jobs.update(result=b"")
        raise


@after_erasures
def run_period(period: Period, attempt: Attempt) -> None:
    started = time.monotonic()
    timeline = _timeline_of(period.backtest)
    [span] = (each for each in timeline.spans if each.origin == period.origin)
    attempt.succeed(
        status=Backtest.Status.SUCCEEDED,
        result=_STAMP + msgspec.msgpack.encode(grade_period(timeline, span)),
        wall_seconds=time.monotonic() - started,
    )


def _run(backtest: Backtest, attempt: Attempt) -> None:
    started = time.monotonic()
    timeline = _timeline_of(backtest)
    periods = _queue_periods(backtest, timeline, attempt)
    waiting_from = time.monotonic()
    _see_through(periods, attempt)
    waited = time.monotonic() - waiting_from

    stored = (each.result[len(_STAMP) :] for each in periods)
    results = [msgspec.msgpack.decode(each, type=PeriodResult) for each in stored]
    report = backtest_report(backtest.id, timeline, results)
    with succeeding(backtest, attempt, report, overall=report.verdict.overall):
        backtest.period_jobs.update(result=b"")
        own_seconds = time.monotonic() - started - waited
        meter(backtest, wall_seconds=own_seconds + sum(each.wall_seconds for each in periods))


def _timeline_of(backtest: Backtest) -> Timeline:
    inputs = inputs_as_requested(backtest, lambda each: backtest_id(each, backtest.origins))
    timeline = _timelines.get(backtest.id) or Timeline(inputs, backtest.origins)
    _timelines[backtest.id] = timeline
    return timeline


@transaction.atomic
def _queue_periods(backtest: Backtest, timeline: Timeline, attempt: Attempt) -> list[Period]:
    """What an earlier attempt finished, or still has running, is not done again."""
    attempt.report_progress(0.0)
    periods = []
    for span in timeline.spans:
        period, created = Period.objects.get_or_create(
            backtest=backtest, origin=span.origin, environment=backtest.environment
        )
        is_graded = period.result[: len(_STAMP)] == _STAMP
        if created or not (is_graded or period.status == Backtest.Status.RUNNING):
            period.status, period.failure = Backtest.Status.RUNNING, None
            period.save()
            enqueue(period, "evaluations.backtests.running.run_period")
        periods.append(period)
    return periods


def _see_through(periods: list[Period], attempt: Attempt) -> None:
    """Takes each period that no other worker has, so that one worker is enough and none idles."""
    for done, period in enumerate(periods, start=1):
        runner.run(period.job_id or 0)
        attempt.report_progress(done / (len(periods) + 1))
    for period in periods:
        runner.finish(period)
    for period in periods:
        if period.failure:
            raise JobFailure.of_record(period.failure)
