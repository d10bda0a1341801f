"""Prometheus metrics. They are read from the database, so any server answers for them all.

No label names a project, a key, a user or a record.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from itertools import accumulate

from django.db.models import Count, F, Min, Sum
from django.utils import timezone
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    SummaryMetricFamily,
)

from tessera_core.jobs import queue
from tessera_core.jobs.models import Job
from tessera_core.jobs.relay import ready_workers
from tessera_site.operations import request_counts
from tessera_site.operations.models import RequestTally

CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4


class _Installation:
    def collect(self) -> Iterator[Metric]:
        yield from _requests()
        yield from _jobs()
        yield GaugeMetricFamily("tessera_workers", "Workers ready for jobs.", ready_workers())


def exposition() -> bytes:
    request_counts.save()
    return generate_latest(_Installation())


def _requests() -> Iterator[Metric]:
    by_status: dict[tuple[str, str, str], int] = defaultdict(int)
    by_bucket: dict[str, dict[int, int]] = defaultdict(
        lambda: dict.fromkeys(request_counts.BUCKETS_MS, 0)
    )
    seconds: dict[str, float] = defaultdict(float)
    for tally in RequestTally.objects.order_by("route", "method", "status"):
        by_status[tally.route, tally.method, str(tally.status)] += tally.count
        by_bucket[tally.route][tally.within_ms] += tally.count
        seconds[tally.route] += tally.seconds

    answered = CounterMetricFamily(
        "tessera_http_requests", "Requests answered.", labels=["route", "method", "status"]
    )
    for labels, count in by_status.items():
        answered.add_metric(labels, count)
    yield answered

    durations = HistogramMetricFamily(
        "tessera_http_request_duration_seconds", "Time taken to answer.", labels=["route"]
    )
    bounds = [*(str(bound / 1000) for bound in request_counts.BUCKETS_MS[:-1]), "+Inf"]
    for route, counts in by_bucket.items():
        buckets = list(zip(bounds, accumulate(counts.values()), strict=True))
        durations.add_metric([route], buckets, seconds[route])
    yield durations


def _jobs() -> Iterator[Metric]:
    by_state = ["handler", "state"]
    unfinished = GaugeMetricFamily("tessera_jobs", "Jobs queued or running.", labels=["state"])
    ended = CounterMetricFamily("tessera_jobs_ended", "Jobs that have ended.", labels=by_state)
    durations = SummaryMetricFamily(
        "tessera_job_duration_seconds", "From request to success.", labels=["handler"]
    )
    counts = dict.fromkeys(map(str, Job.UNFINISHED), 0)
    attempts = 0
    groups = Job.objects.values(*by_state).annotate(
        jobs=Count("pk"), tries=Sum("attempts"), took=Sum(F("heartbeat_at") - F("created_at"))
    )
    for group in groups.order_by(*by_state):
        handler, state = group["handler"], group["state"]
        attempts += group["tries"]
        if state in counts:
            counts[state] += group["jobs"]
        else:
            ended.add_metric([handler, state], group["jobs"])
        if state == Job.State.SUCCEEDED:
            took = group["took"] or timedelta(0)
            durations.add_metric([handler], group["jobs"], took.total_seconds())
    for state, count in counts.items():
        unfinished.add_metric([state], count)
    yield from (unfinished, ended, durations)
    yield CounterMetricFamily("tessera_job_attempts", "Attempts at jobs, first or not.", attempts)

    oldest = queue.waiting().aggregate(since=Min("created_at"))["since"]
    yield GaugeMetricFamily(
        "tessera_oldest_queued_job_seconds",
        "The age of the oldest job that is waiting for a worker.",
        (timezone.now() - oldest).total_seconds() if oldest else 0,
    )
