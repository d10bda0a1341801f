from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from comparators.models import Comparator
from evaluations.backtests.contents import spread_out
from evaluations.backtests.schema import identity_of
from evaluations.models import Evaluation
from evaluations.pages.panels import plotted
from evaluations.report.wording import is_unjudged
from metrics_core.registry import find_metric
from tessera_core.datasets.pages.mapping import time_options
from tessera_core.pages import charts, fields
from tessera_core.pages.base import Action, RecordPage
from tessera_core.pages.forms import FormPage, Section
from tessera_core.pages.lists import PAGE_SIZE, Filter, ListPage
from tessera_core.pages.routes import below, of_record, record_url, scoped
from tessera_core.uploads.pages import FilesField, store_file
from tessera_core.wording import amount, figures, percent
from tessera_flows.deliveries.pages import score_columns
from tessera_flows.monitors import services
from tessera_flows.monitors.declarations import Compared, Effect, NewBatches, NewMonitor
from tessera_flows.monitors.models import DAYS, Batch, Monitor, Period


class MonitorList(ListPage):
    section = "monitors"
    template = "monitors/list.html"
    about = "Is it still true? Each one grades a model again as new outcomes come."
    queryset = Monitor.objects.all()
    filters = [Filter.by("state", Monitor.State.values)]


class CreateMonitor(FormPage):
    section = "monitors"
    title = "Monitor this model"
    about = "Each period is graded under this report's protocol, once its outcomes have come."
    button = "Start monitoring"
    declaration = NewMonitor
    queryset = Evaluation.objects.defer("report_json")

    def sections(self) -> Sequence[Section]:
        labels = {each.label_id: each.label.name for each in self.record.target_files.all()}
        more = {
            "every": fields.one_of("A period is a", DAYS.keys(), blank="As in the report"),
            **fields.declared(NewMonitor),
            "class": fields.text("Class", "For a label with several classes: that of its lists."),
        }
        asked = {
            "name": fields.text("Name", "By default, the model's and the label's."),
            "label": fields.one_of("Label", labels, blank=None),
        }
        return [Section("Monitor", asked, folded=more)]

    def body(self, values: dict[str, Any]) -> dict[str, Any]:
        return super().body(values | {"report_id": self.record.id})

    def submit(self, **body: Any) -> Monitor:
        return services.create_monitor(self.actor, **body)


class AddBatches(FormPage):
    section = "monitors"
    title = "Add scores or outcomes"
    about = "Add whichever you have. Each file is read as the one in the report was."
    button = "Add"
    declaration = NewBatches
    queryset = Monitor.objects.all()

    @cached_property
    def _comparators(self) -> list[Comparator]:
        return services.comparators_of(self.record.evaluation)

    def sections(self) -> Sequence[Section]:
        rivals = {f"comparators.{n}": each.name for n, each in enumerate(self._comparators)}
        scores = {"model": self.record.model.name, **rivals}
        challenger = {
            "challengers.0.upload_id": FilesField("A challenger", "Graded beside the model."),
            "challengers.0.name": fields.text("The challenger's name"),
        }
        columns = {
            key: field
            for path, name in (scores | {"challengers.0": "the challenger"}).items()
            for key, field in score_columns(f"{path}.", name).items()
        }
        outcomes = {}
        if not self.record.label.is_derived:
            about = "They correct any that were added before."
            outcomes["labels.upload_id"] = FilesField("Outcomes", about, for_source=True)
        if self.record.event_source_ids:
            outcomes["events.0.upload_id"] = FilesField(
                "Events", "A newer export.", for_source=True
            )
        return [
            Section(
                "Scores",
                {f"{path}.upload_id": FilesField(name) for path, name in scores.items()},
                folded=challenger | columns,
            ),
            Section(
                "Outcomes",
                outcomes,
                folded={
                    "as_of": fields.moment("As of", "For files that have no column of times."),
                    **time_options(),
                },
            ),
        ]

    def body(self, values: dict[str, Any]) -> dict[str, Any]:
        options = {key: values.pop(key) for key in time_options()}
        for path in [each for each in values if each.endswith(".upload_id")]:
            part = path.removesuffix("upload_id")
            is_for_source = path.startswith(("labels", "events"))
            stored = (store_file(self.actor, e, is_for_source=is_for_source) for e in values[path])
            values[path] = "".join(each.id for each in stored)
            if values[path] and not path.startswith("events"):
                values |= {part + key: each for key, each in options.items()}
        for place, each in enumerate(self._comparators):
            if values[f"comparators.{place}.upload_id"]:
                values[f"comparators.{place}.name"] = each.id
        return super().body(values)

    def submit(self, **body: Any) -> Any:
        services.add_batches(self.actor, self.record.id, **body)
        return self.record


class WithdrawBatch(Action):
    section = "monitors"
    queryset = Batch.objects.all()

    def act(self) -> str:
        services.withdraw_batch(self.actor, self.record.id)
        return "It is withdrawn, and its periods are graded again without it."

    def then(self) -> str:
        return record_url(self.record.monitor_id)


class MonitorPage(RecordPage):
    section = "monitors"
    template = "monitors/detail.html"
    waiting = "Reading what is new, and grading what is ready."
    queryset = Monitor.objects.select_related("job", "model", "label")

    def context(self) -> dict[str, Any]:
        services.run_if_due(self.record)
        self.record.refresh_from_db()
        periods = list(self.record.periods.all())
        batches = self.record.batches.defer("days").select_related("upload", "scores__upload")
        recent = list(batches.order_by("-created_at")[:PAGE_SIZE])
        newest = {each.arm: each for each in reversed(recent)}
        return {
            "periods": [(each, _differences(each)) for each in reversed(periods)],
            "awaited": [each for each in periods if each.status == Period.Status.AWAITED],
            "charts": list(_charts(periods)),
            "effects": _effects(periods),
            "drift": _drift(batches.filter(status=Batch.Status.READY).order_by("created_at")),
            "batches": recent,
            "refused": [each for each in newest.values() if each.status == Batch.Status.FAILED],
        }


def _differences(period: Period) -> list[tuple[str, bool]]:
    """Each in words, and whether it raised the alarm."""
    if not (result := period.result):
        return []
    sides = [("Against", result.references), ("The challenger", result.challengers)]
    return [
        (f"{side} {each.name}: {each.in_words}", each in result.losses)
        for side, compared in sides
        for each in compared
        if not is_unjudged(each.criterion)
    ]


def _charts(periods: list[Period]) -> Iterator[dict[str, Any]]:
    """One for each criterion's metric, with a line for each reference."""
    lines: dict[str, dict[Any, list[tuple[Period, Compared]]]] = defaultdict(dict)
    for period in periods:
        for each in period.result.references if period.result else ():
            if not is_unjudged(each.criterion):
                key = identity_of(each.criterion)
                lines[each.title].setdefault(key, []).append((period, each))
    for title, by_reference in lines.items():
        days = {p.origin.timestamp(): p.day for points in by_reference.values() for p, _ in points}
        if len(days) < 2:
            continue
        series = []
        for points in by_reference.values():
            y, low, high = zip(
                *filter(None, (plotted(e.criterion) for _, e in points)), strict=True
            )
            x, first = [period.origin.timestamp() for period, _ in points], points[0][1]
            series.append(charts.Series(f"Against {first.name}", x, y, low, high, dots=True))
        better = "above" if find_metric(first.criterion.metric).higher_is_better else "below"
        zero = charts.Series("No difference", [min(days), max(days)], [0, 0], is_guide=True)
        yield charts.line_chart(
            [*series, zero],
            about=f"{title} over time. The same figures follow for each period.",
            y_title=f"{title}: the model is ahead {better} zero. Bands are 95% intervals.",
            x_ticks=spread_out(sorted(days)),
            x_tick=days.__getitem__,
        )


def _effects(periods: list[Period]) -> dict[str, Any] | None:
    rows = [
        charts.Interval(
            f"The list from {period.day}",
            (each.difference.value, each.difference.ci95[0], each.difference.ci95[1]),
            figures(each.difference.value, each.difference.ci95, signed=True),
            detail=f"{each.n_contacted:,} contacted, {each.n_control:,} held back",
            note=_in_all(each),
            link=record_url(each.delivery_id),
        )
        for period in reversed(periods)
        for each in (period.result.effects if period.result else ())
    ]
    return charts.interval_plot(rows) if rows else None


def _in_all(effect: Effect) -> str:
    each = effect.difference.value, *effect.difference.ci95
    value, low, high = (amount(mean * effect.n_contacted, signed=True) for mean in each)
    return f"In all, {value} ({low} to {high})"


def _drift(batches: Any) -> list[list[str]]:
    latest = {(each["start"], batch.title): each for batch in batches for each in batch.drift}
    return [
        [
            start[:10],
            name,
            f"{each['psi']:.3f}",
            percent(each["coverage"]),
            "–" if each["turnover"] is None else percent(each["turnover"]),
        ]
        for (start, name), each in sorted(latest.items(), reverse=True)[:PAGE_SIZE]
    ]


pages = [
    scoped("monitors", MonitorList),
    below("reports", "monitor", CreateMonitor, name="rpt-monitor"),
    below("batches", "withdraw", WithdrawBatch, name="bat-withdraw"),
    *of_record("monitors", "mon", MonitorPage, {"add": AddBatches}),
]
