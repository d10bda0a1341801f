"""A monitor's job: read new batches, grade the periods that are ready, and say how things stand.

Each step commits by itself and is skipped once it is done, so the job can stop anywhere.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property, partial
from itertools import zip_longest
from typing import Any, cast

import msgspec
import polars as pl
from django.db import transaction
from django.utils import timezone

from evaluations.backtests.timeline import Span
from protocols.criteria import MODEL_ARM
from tessera_core.canonical import fingerprint
from tessera_core.datasets.events.doubtful_rows import ASKING_WHICH, require_rows_chosen
from tessera_core.datasets.snapshots import Snapshot
from tessera_core.datasets.target_sets import fingerprint_columns
from tessera_core.entities.coordination import after_erasures
from tessera_core.jobs.failures import JobFailure
from tessera_core.jobs.runner import Attempt, finish
from tessera_core.notifications.services import notify
from tessera_core.tables.violations import UnusableFile
from tessera_flows.deliveries.checking import GradedScores
from tessera_flows.deliveries.models import Delivery
from tessera_flows.monitors.batches import GRADED, Day, History, days_of, drift_of, start_of
from tessera_flows.monitors.grading import PeriodGrading, Terms
from tessera_flows.monitors.models import Batch, Monitor, Period, day_of
from tessera_flows.monitors.outcomes import EventOutcomes, Events, Found, Plan, TableOutcomes
from tessera_flows.monitors.services import lists_about, what_there_is
from tessera_flows.monitors.standing import SLACK, Notice, Standing, why_not_judged

_ONE_ROUND = timedelta(days=1)
_CAN_STILL_MATTER = 0.9  # of a horizon. A list that is further off changes too little of it.
_MOST_PERIODS = 2000
_FAR_AHEAD = timedelta(days=3650)


@after_erasures
def update(monitor: Monitor, attempt: Attempt) -> None:
    while True:
        for batch in monitor.batches.filter(status=Batch.Status.PENDING):
            finish(cast(Any, batch.scores or batch.upload))
        seen = what_there_is(monitor)
        standing = _Update(monitor, attempt).run()
        with transaction.atomic():
            attempt.report_progress(1.0)
            Monitor.objects.select_for_update(no_key=True).get(id=monitor.id)
            if seen == what_there_is(monitor):
                _conclude(monitor, attempt, standing, seen)
                return


def _conclude(monitor: Monitor, attempt: Attempt, standing: Standing, seen: str) -> None:
    attempt.succeed(
        status=Monitor.Status.READY,
        state=standing.state,
        headline=standing.headline,
        notices=msgspec.to_builtins(standing.notices),
        due_at=standing.due_at,
        seen=seen,
    )
    told = {(each["reason"], each["about"]) for each in monitor.notices}
    news = [each for each in standing.notices if (each.reason, each.about) not in told]
    if news or standing.state != monitor.state:
        # A notice's own words may quote a file, so only its kind is sent.
        kinds = list(dict.fromkeys(each.reason for each in news))
        words = f" New: {', '.join(each.replace('_', ' ') for each in kinds)}." if kinds else ""
        change = "is now" if standing.state != monitor.state else "is still"
        notify(
            monitor.environment,
            "monitor",
            monitor.id,
            f"The monitor {monitor.name} {change} {standing.state}.{words}",
            state=standing.state,
            previous_state=monitor.state,
            notices=kinds,
        )


class _Update:
    def __init__(self, monitor: Monitor, attempt: Attempt) -> None:
        self._monitor, self._attempt, self._now = monitor, attempt, timezone.now()
        self._terms, self._history = Terms(monitor), History(monitor)
        self._events = Events(monitor)
        self._lists = list(lists_about(monitor).order_by("id"))
        self._graded_scores: dict[str, GradedScores] = {}

    def run(self) -> Standing:
        monitor = self._monitor
        if not monitor.tested_until:
            self._settle_the_calendar()
        self._take_up_files()
        for batch in self._batches:
            if batch.status == Batch.Status.PENDING:
                self._read(batch)
            if batch.status == Batch.Status.READY:
                self._history.add(batch)
        self._update_periods([each for each in self._plans() if not self._is_replaced(each)])
        last = self._history.days.get(MODEL_ARM, [])
        return Standing(
            monitor,
            self._terms.graded[MODEL_ARM],
            now=self._now,
            last_scored=max((max(e.last, e.batch.created_at) for e in last), default=None),
            more=list(self._doubtful_events()),
        )

    def _settle_the_calendar(self) -> None:
        monitor, terms = self._monitor, self._terms
        targets = Snapshot(terms.inputs.dataset).all_targets(terms.file)
        times = targets.filter(split="test")["time"].unique().sort()
        gap = cast(timedelta | None, times.diff().median()) or timedelta(0)
        usual = "quarter" if gap.days >= 75 else "week" if 5 <= gap.days < 25 else "month"
        found = {"every": monitor.every or usual, "tested_until": targets["time"].max()}
        self._attempt.report_progress(0.0, **found)
        vars(monitor).update(found)

    @transaction.atomic
    def _take_up_files(self) -> None:
        """The model's lists and the label's own tables need no adding."""
        monitor, label = self._monitor, self._monitor.label
        self._attempt.report_progress(0.0)
        in_use = monitor.batches.filter(withdrawn_at=None)
        for batch_id, at in in_use.values_list("id", "delivery__withdrawn_at"):
            if at:
                in_use.filter(id=batch_id).update(status=Batch.Status.WITHDRAWN, withdrawn_at=at)
        taken = {key for pair in monitor.batches.values_list("delivery", "upload") for key in pair}
        add = partial(monitor.batches.create, environment=monitor.environment)
        for each in self._lists:
            is_own = each.model_id == monitor.model_id and not each.purged_at
            if is_own and each.id not in taken:
                named = {"role": Batch.Role.MODEL, "arm": MODEL_ARM, "name": "model"}
                add(**named, scores=each.scores, delivery=each, created_at=each.created_at)
        for file in [] if label.is_derived or label.is_timeless else label.source.synced_files():
            if file.upload_id not in taken:
                named = {"role": Batch.Role.LABELS, "arm": "labels", "name": "labels"}
                came = {"upload": file.upload, "created_at": file.upload.created_at}
                add(**named, **came, source=label.source, definition=label.definition)

    @cached_property
    def _batches(self) -> list[Batch]:
        every = self._monitor.batches.select_related("scores__upload", "upload", "delivery")
        return list(every.order_by("created_at", "id"))

    def _read(self, batch: Batch) -> None:
        file: Any = batch.scores or batch.upload
        finish(file)
        fields: dict[str, Any] = {"status": Batch.Status.READY}
        try:
            if file.failure:
                raise JobFailure.of_record(file.failure)
            if batch.role != Batch.Role.EVENTS:
                fields |= self._contents(batch)
        except (JobFailure, UnusableFile) as error:
            failure = JobFailure.of(error).in_file(batch.name)
            fields = {"status": Batch.Status.FAILED, "failure": failure.record}
        with transaction.atomic():
            self._attempt.report_progress(0.2)
            Batch.objects.filter(id=batch.id, status=Batch.Status.PENDING).update(**fields)
        vars(batch).update(fields)

    def _contents(self, batch: Batch) -> dict[str, Any]:
        monitor, rows = self._monitor, self._after_the_report(batch)
        last = cast(datetime | None, rows["time"].max())
        if batch.scores and last and last > self._now + _FAR_AHEAD:
            raise JobFailure(
                "far_in_the_future",
                f"A row is dated {day_of(last)}. Correct its time, or remove the row.",
            )
        if rows.select(start_of(monitor, pl.col("time")).n_unique()).item() > _MOST_PERIODS:
            raise JobFailure("too_many_periods", f"It spans over {_MOST_PERIODS:,} periods.")
        batch.days = days_of(rows)
        if not (graded := self._terms.inputs.score_files.get(batch.arm)):
            return {"days": batch.days}
        if batch.arm not in self._graded_scores:
            self._graded_scores[batch.arm] = GradedScores(
                graded, monitor.label_id, monitor.of_class
            )
        start = start_of(monitor, pl.col("time"))
        news = [datetime.fromisoformat(first) for first, *_ in self._history.news_in(batch)]
        starts = pl.DataFrame({"time": news}, {"time": rows["time"].dtype}).select(start)["time"]
        drift = drift_of(
            monitor,
            rows.filter(start.is_in(starts.implode())),
            self._graded_scores[batch.arm],
            self._terms.protocol.banding_policy,
        )
        return {"days": batch.days, "drift": list(drift)}

    def _after_the_report(self, batch: Batch) -> pl.DataFrame:
        """Its own time is judged already, and has the rows that the scorers were trained on."""
        after, terms = cast(datetime, self._monitor.tested_until), self._terms
        if batch.role == Batch.Role.MODEL:
            after += terms.grace(MODEL_ARM, [Day(batch, after, after)])
        elif batch.scores:
            after -= terms.oldest(batch.arm)
        rows = self._history.read(batch).filter(pl.col("time") > after)
        if batch.key and rows.is_empty():
            raise JobFailure(
                "not_after_the_report",
                f"No row is later than {day_of(after)}. The report has judged that time already.",
            )
        return rows

    def _plans(self) -> Iterator[Plan]:
        monitor, days = self._monitor, self._history.days.get(MODEL_ARM, [])
        if not days:
            return
        times = pl.DataFrame({"time": [each.first for each in days]})
        by_start: dict[datetime, list[Day]] = defaultdict(list)
        starts = times.select(start_of(monitor, pl.col("time")))["time"]
        for start, day in zip(starts, days, strict=True):
            by_start[start].append(day)
        opens = {
            start: min(each.first for each in own) - self._terms.grace(MODEL_ARM, own)
            for start, own in sorted(by_start.items())
        }
        scored = [arm for arm in self._history.days if arm != "labels"]
        for start, following in zip_longest(opens, list(opens.values())[1:]):
            first, last = (
                min(e.first for e in by_start[start]),
                max(e.last for e in by_start[start]),
            )
            until = last + self._terms.oldest(MODEL_ARM)
            until = min(until, following or until)
            # Scorers that run hours apart are graded from the moment that all of them had run.
            ran = (
                e.last
                for arm in scored
                for e in self._history.between(arm, first, first + _ONE_ROUND)
            )
            is_one_round = last <= first + _ONE_ROUND
            last_moment = last if is_one_round else min(start + monitor.length, until)
            yield Plan(start, first, Span(opens[start], until), until, last_moment, max(ran))

    def _is_replaced(self, plan: Plan) -> bool:
        """Scores from a period's last days, when the next one's came before any target did."""
        is_cut_short = plan.until - plan.origin < SLACK * self._monitor.length
        return is_cut_short and not self._outcomes.find(plan).record_ids

    @cached_property
    def _outcomes(self) -> EventOutcomes | TableOutcomes:
        if self._monitor.label.is_derived:
            return EventOutcomes(self._monitor, self._events)
        return TableOutcomes(self._monitor, self._history)

    def _update_periods(self, plans: list[Plan]) -> None:
        monitor = self._monitor
        stored = {each.start: each for each in monitor.periods.all()}
        with transaction.atomic():
            self._attempt.report_progress(0.3)
            monitor.periods.exclude(start__in=[each.start for each in plans]).delete()
        due = []
        for plan in plans:
            new = Period(environment=monitor.environment, monitor=monitor, start=plan.start)
            period, found = stored.get(plan.start, new), self._outcomes.find(plan)
            if not found.record_ids or found.matures_at > self._now:
                self._await(period, plan, found)
            elif (signature := self._signature(plan, found, found.record_ids)) != period.signature:
                due.append((period, plan, found, signature))
        for done, (period, plan, found, signature) in enumerate(due):
            targets = self._outcomes.targets(plan, [each[1] for each in due[done + 1 :]])
            if targets is None:
                self._await(period, plan, replace(found, why="No target has an outcome yet."))
                continue
            graded = targets.select(name for name in GRADED if name in targets)
            digest = self._signature(plan, found, [fingerprint_columns(graded)])
            fields = {} if digest == period.digest else self._graded(plan, found, targets, plans)
            if fields.get("result_json"):
                fields["times_graded"] = period.times_graded + 1
            fields = {"signature": signature, "digest": digest} | fields
            self._save(period, plan, found, 0.3 + 0.7 * done / len(due), **fields)

    def _graded(
        self, plan: Plan, found: Found, targets: pl.DataFrame, plans: list[Plan]
    ) -> dict[str, Any]:
        def earlier() -> pl.DataFrame | None:
            known = [(each, self._outcomes.find(each)) for each in plans if each.start < plan.start]
            usable = [
                e for e, its in known if its.record_ids and its.matures_at <= plan.span.origin
            ]
            return self._outcomes.targets(usable[-1]) if usable else None

        grading = PeriodGrading(
            self._terms, self._history, self._events, plan, targets, self._scored(plan), earlier
        )
        is_sealed = self._is_sealed(plan, grading.last_received, grading.most_late)
        try:
            result = grading.result(self._sent(plan, found))
        except JobFailure as failure:
            return {"status": Period.Status.NOT_JUDGED, "why": str(failure), "result_json": ""}
        why = why_not_judged(result)
        return {
            "status": Period.Status.NOT_JUDGED if why else Period.Status.GRADED,
            "why": why,
            "is_sealed": is_sealed,
            "result_json": msgspec.json.encode(result).decode(),
        }

    def _await(self, period: Period, plan: Plan, found: Found) -> None:
        days = self._history.between(MODEL_ARM, plan.origin, plan.until)
        received = max(each.batch.created_at for each in days)
        late = max(each.batch.created_at - each.last for each in days)
        self._save(
            period,
            plan,
            found,
            0.3,
            status=Period.Status.AWAITED,
            why="" if found.matures_at > self._now else found.why,
            is_sealed=self._is_sealed(plan, received, late),
            **dict.fromkeys(["signature", "digest", "result_json"], ""),
        )

    def _save(self, period: Period, plan: Plan, found: Found, done: float, **fields: Any) -> None:
        fields |= {"origin": plan.origin, "matures_at": found.matures_at}
        if not period.id or any(getattr(period, name) != each for name, each in fields.items()):
            vars(period).update(fields)
            with transaction.atomic():
                self._attempt.report_progress(done)
                period.save()

    def _is_sealed(self, plan: Plan, received: datetime, late: timedelta) -> bool:
        # To take scores back is to choose among them.
        for each in self._batches:
            is_judged = each.role in (Batch.Role.MODEL, Batch.Role.COMPARATOR)
            if each.withdrawn_at and is_judged and plan.has_some_of(each.days):
                received = max(received, each.withdrawn_at)
                late = max(late, each.withdrawn_at - plan.last_moment)
        outcomes_came = self._outcomes.first_received(plan)
        is_in_time = timedelta.min < late <= timedelta(hours=self._monitor.grace_hours)
        return is_in_time and (outcomes_came is None or received < outcomes_came)

    def _signature(self, plan: Plan, found: Found, outcomes: Any) -> str:
        scored = [(e.batch.id, str(e.first)) for days in self._scored(plan).values() for e in days]
        return fingerprint(
            [outcomes, sorted(scored), [each.id for each in self._sent(plan, found)]]
        )

    def _scored(self, plan: Plan) -> dict[str, list[Day]]:
        """For each arm, the days whose scores could serve the period."""
        found = {
            arm: self._history.between(arm, plan.span.origin - self._terms.oldest(arm), plan.until)
            for arm in self._history.days
            if arm != "labels"
        }
        return {arm: days for arm, days in found.items() if days}

    def _sent(self, plan: Plan, found: Found) -> list[Delivery]:
        """The lists that could have changed the period's outcomes."""
        label = self._monitor.label
        wait = timedelta(label.days_until_known)
        # A table does not say over how long its outcomes happen.
        horizon = wait if label.is_derived else max(wait, self._monitor.length)
        reach = _CAN_STILL_MATTER * horizon
        first, last = plan.span.origin - reach, found.matures_at - wait + reach
        return [each for each in self._lists if first < each.as_of < last]

    def _doubtful_events(self) -> Iterator[Notice]:
        label = self._monitor.label
        try:
            if label.is_derived:
                require_rows_chosen(label.source, event_types=label.definition.get("event_types"))
        except JobFailure as failure:
            fault = str(failure).removesuffix(ASKING_WHICH)
            yield Notice("rows_in_doubt", "", f"{fault} All of them count as events.")
