import math
from dataclasses import dataclass, replace
from typing import IO, Any

from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpRequest, HttpResponse

from tessera_core.errors import FailedPrecondition, InvalidArgument
from tessera_core.jobs.failures import JobFailure
from tessera_core.pages.base import Download, Page, RecordPage
from tessera_core.pages.charts import Interval, interval_plot, plain
from tessera_core.pages.lists import PAGE_SIZE, Filter, ListPage
from tessera_core.pages.routes import of_record, scoped
from tessera_core.remedies import Remedy
from tessera_core.sections import Shown
from tessera_core.wording import IN_A_SUITE, RuleOutcome, explain, margin_lines
from tessera_flows.suites import formats, services, wording
from tessera_flows.suites.api import ChangesQuery
from tessera_flows.suites.models import Comparison
from tessera_flows.suites.pages.forms import AddComparison, policy_remedies
from tessera_flows.suites.policy import as_yaml
from tessera_flows.suites.results import EXIT_CODES, Decided, Measured, Result

_EXPORTS = {
    "json": ("json", "application/json"),
    "markdown": ("md", "text/markdown; charset=utf-8"),
    "junit": ("xml", "application/xml"),
}
_OUTCOMES = {
    "PASS": RuleOutcome.PASS,
    "FAIL": RuleOutcome.FAIL,
    "INSUFFICIENT_EVIDENCE": RuleOutcome.UNDECIDED,
}


class ComparisonList(ListPage):
    section = "comparisons"
    template = "suites/comparisons.html"
    about = "Two runs of a test suite, paired case by case and judged by declared rules."
    add = "Compare two runs"
    queryset = Comparison.objects.select_related("candidate", "baseline").defer(
        "result_json", "policy", "candidate__columns", "baseline__columns"
    )
    searched = ("id", "fingerprint", "candidate__name", "baseline__name")
    filters = [
        Filter("verdict", {each: Q(overall=each) for each in EXIT_CODES}),
        Filter.by("status", Comparison.Status.values),
    ]


class ComparisonPage(RecordPage):
    section = "comparisons"
    template = "suites/comparison.html"
    waiting = "Pairing the cases."
    queryset = Comparison.objects.select_related("job", "candidate", "baseline")

    @property
    def title(self) -> str:
        return f"{self.record.candidate.title} against {self.record.baseline.title}"

    def context(self) -> dict[str, Any]:
        shared = {"policy": as_yaml(self.record.policy), "result": (result := self.record.result)}
        if result is None:
            records = (self.record.failure or {}).get("remedies", ())
            return shared | {"ways_on": policy_remedies(Remedy(**each) for each in records)}
        return shared | {
            "headline": wording.headline(result),
            "panels": panels(result),
            "sections": formats.comparison_sections(result, Shown.PAGE),
            "changes": self._changes(),
        }

    def _changes(self) -> dict[str, Any]:
        metrics = self.record.result.metrics
        asked = self.request.GET.get("metric", "")
        name = asked if asked in metrics else next(iter(metrics))
        try:
            cases = services.changed_cases(self.actor, self.record.id, metric=name)
        except (FailedPrecondition, JobFailure) as error:  # The result stands without them.
            return {"metric": name, "fault": str(error)}
        sheet = Paginator(range(cases.height), PAGE_SIZE).get_page(self.request.GET.get("page"))
        rows = cases.slice((sheet.number - 1) * PAGE_SIZE, PAGE_SIZE).rows(named=True)
        for row in rows:
            for side in ("baseline", "candidate"):
                row[side] = wording.of_one_case(row[side], metrics[name])
        counts = dict(cases["change"].value_counts().rows())
        return {"metric": name, "sheet": sheet, "rows": rows, "counts": counts}


class ChangedCases(Download):
    section = "comparisons"
    queryset = Comparison.objects.all()
    query = ChangesQuery

    def file(self, **query: Any) -> IO[bytes]:
        from tessera_core.uploads.frames import download_of  # Loads polars.

        cases = services.changed_cases(self.actor, self.record.id, metric=query.get("metric"))
        return download_of(cases, file_format=query["format"])


class ExportComparison(Page):
    section = "comparisons"
    queryset = Comparison.objects.filter(status=Comparison.Status.SUCCEEDED)

    def get(self, request: HttpRequest) -> HttpResponse:
        name = request.GET.get("format", "")
        if name not in _EXPORTS:
            raise InvalidArgument("invalid_value", f"The formats are {', '.join(_EXPORTS)}.")
        ending, media_type = _EXPORTS[name]
        saved_as = {"Content-Disposition": f'attachment; filename="{self.record.id}.{ending}"'}
        return HttpResponse(formats.FORMATS[name](self.record.result), media_type, headers=saved_as)


pages = [
    scoped("comparisons", ComparisonList),
    scoped("comparisons/new", AddComparison),
    *of_record(
        "comparisons",
        Comparison.id_prefix,
        ComparisonPage,
        {"changes": ChangedCases, "export": ExportComparison},
    ),
]


@dataclass(frozen=True)
class MetricPanel:
    name: str
    metric: Measured
    about: str
    plot: dict[str, Any]
    advice: list[tuple[str, str]]  # by rule


def panels(result: Result) -> list[MetricPanel]:
    return [
        _panel(name, metric, [rule for rule in result.decisions if rule.metric == name])
        for name, metric in result.metrics.items()
    ]


def _panel(name: str, metric: Measured, rules: list[Decided]) -> MetricPanel:
    bare = Interval("No rule")
    if metric.estimate is not None:
        lower = -math.inf if metric.lower is None else metric.lower
        upper = math.inf if metric.upper is None else metric.upper
        estimate = wording.with_unit(wording.figure(metric.estimate, metric), metric)
        shown = estimate, *wording.ends(metric)
        bare = replace(bare, numbers=(metric.estimate, lower, upper), shown=shown)
    rows = [
        replace(
            bare,
            title=rule.id,
            detail=wording.question(rule, metric),
            margins=margin_lines(rule.kind, rule.margin, higher_is_better=rule.higher_is_better),
            outcome=_OUTCOMES[rule.decision],
            tone=rule.decision.lower(),
            note=explain(rule.reason, IN_A_SUITE),
        )
        for rule in rules
    ]
    scale = 100 if metric.kind == "rate" else 1
    return MetricPanel(
        name,
        metric,
        _about(metric),
        interval_plot(rows or [bare], tick=lambda number: plain(number * scale)),
        [
            (rule.id, wording.plan(rule, metric))
            for rule in rules
            if rule.sizing and rule.sizing.obstacle != "no_interval" and metric.paired
        ],
    )


def _about(metric: Measured) -> str:
    facts = wording.facts(metric) + ([] if metric.approximate else [wording.METHODS[metric.method]])
    if metric.candidate is not None and metric.baseline is not None:
        old, new = (wording.level(each, metric) for each in (metric.baseline, metric.candidate))
        facts.insert(0, f"{old} in the baseline, {new} in the candidate")
    return " · ".join(facts)
