import math
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import IO, TYPE_CHECKING, Any

from django import forms
from django.core.paginator import Page as Sheet
from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpRequest, HttpResponse

from metrics_core.paired import BOUNDED, RATE_METHODS
from tessera_core.errors import FailedPrecondition, InvalidArgument
from tessera_core.jobs.failures import JobFailure
from tessera_core.pages import fields
from tessera_core.pages.base import Download, Page, RecordPage
from tessera_core.pages.charts import Interval, interval_plot, plain
from tessera_core.pages.forms import FormPage, Section, grid, nested
from tessera_core.pages.lists import PAGE_SIZE, Filter, ListPage
from tessera_core.pages.routes import of_record, scoped
from tessera_core.remedies import Remedy, by_need
from tessera_core.sections import Shown
from tessera_core.tables.columns import column_key
from tessera_core.wording import IN_A_SUITE, RuleOutcome, explain, margin_lines
from tessera_flows.suites import formats, services, wording
from tessera_flows.suites.api import ChangesQuery
from tessera_flows.suites.declarations import NewComparison
from tessera_flows.suites.metrics import Catalogue
from tessera_flows.suites.models import CaseRun, Comparison
from tessera_flows.suites.policy import as_yaml, read_policy, spell_change
from tessera_flows.suites.results import EXIT_CODES, Decided, Measured, Result

if TYPE_CHECKING:
    import polars as pl

_ROWS = 3
_WAYS = {"higher": "Higher is better", "lower": "Lower is better"}
_KINDS = {"superiority": "Better", "non_inferiority": "No worse", "equivalence": "The same"}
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


class AddComparison(FormPage):
    """`?candidate=` names a run to start from, and `?like=` a comparison."""

    section = "comparisons"
    title = "Compare two runs"
    about = "Say what you claim before you look: each rule is judged on a paired interval."
    button = "Compare"
    declaration = NewComparison

    def sections(self) -> Sequence[Section]:
        ready = self.actor.visible(CaseRun.objects.filter(status=CaseRun.Status.READY))
        chosen = [run_id for name, run_id in self.initial().items() if name.endswith("_run_id")]
        runs = [*ready.filter(id__in=chosen), *fields.latest(ready)]
        choices = {run.id: f"{run.title} · {run.created_at:%Y-%m-%d %H:%M}" for run in runs}
        sides = {
            f"{side.lower()}_run_id": fields.one_of(
                side, choices, about, blank="Choose a run", required=True
            )
            for side, about in (("Candidate", "The new one."), ("Baseline", "The one in use."))
        }
        metrics = {each.name for run in runs[:10] for each in Catalogue(*[run.columns] * 2).all()}
        rules = grid(
            "Rules",
            "A margin is in the metric's own units: 0.05 is five points of a rate, and 5 is five "
            "milliseconds. The claim Better takes none.",
            ["Rule", "Metric", "Which way is better", "Claim", "Margin"],
            [(f"Rule {row + 1}", "", _rule_fields(row, sorted(metrics))) for row in range(_ROWS)],
        )
        rules.fields = {
            "difference_method": fields.one_of(
                "Method for rates",
                {method: wording.METHODS[method].capitalize() for method in RATE_METHODS},
                "Exact unconditional needs about half the cases.",
                blank=None,
            )
        }
        rules.folded = {
            "policy": forms.CharField(
                label="Or a whole policy, as YAML",
                help_text="In place of the fields above, as for `tessera compare --policy`.",
                required=False,
                strip=False,
                widget=forms.Textarea({"rows": 12, "spellcheck": "false"}),
            )
        }
        about = "" if runs else "There is none to choose yet. Add two under Case runs."
        return [Section("Runs", sides, about), rules]

    def initial(self) -> dict[str, Any]:
        if like := self.request.GET.get("like"):
            earlier = self.actor.get(Comparison.objects.all(), like)
            return {
                "candidate_run_id": earlier.candidate_id,
                "baseline_run_id": earlier.baseline_id,
                "policy": as_yaml(earlier.policy),
            }
        return {"candidate_run_id": self.request.GET.get("candidate", "")}

    def body(self, values: dict[str, Any]) -> dict[str, Any]:
        body = dict(nested(values))
        body.pop("rules", None)
        method = body.pop("difference_method", None) or BOUNDED
        rows = {row: rule for row in range(_ROWS) if (rule := _filled_in(values, row))}
        if bool(rows) == bool(body.get("policy", "").strip()):
            raise InvalidArgument(
                "invalid_policy", "Fill in a rule or paste a policy, but not both."
            )
        if rows:
            body["policy"] = {"version": 1, "difference_method": method, **_rules(rows)}
        elif method != BOUNDED and method != read_policy(body["policy"]).difference_method:
            message = f"A pasted policy names its own method: `difference_method: {method}`."
            raise InvalidArgument("invalid_policy", message, field="difference_method")
        return body

    def submit(self, **body: Any) -> Comparison:
        try:
            return services.request_comparison(self.actor, **body)
        except InvalidArgument as refusal:
            if not refusal.remedies:
                raise
            ways = _policy_remedies(refusal.remedies, is_yaml=isinstance(body["policy"], str))
            message = " ".join([refusal.message, *ways])
            raise InvalidArgument(refusal.reason, message) from None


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
            return shared | {"ways_on": _policy_remedies(Remedy(**each) for each in records)}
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
            sheet, rows, counts = _one_sheet(cases, self.request.GET.get("page"))
        except (FailedPrecondition, JobFailure) as error:  # The result stands without them.
            return {"metric": name, "fault": str(error)}
        for row in rows:
            for side in ("baseline", "candidate"):
                row[side] = wording.of_one_case(row[side], metrics[name])
        return {"metric": name, "sheet": sheet, "rows": rows, "counts": counts}


def _one_sheet(
    parts: Iterable["pl.DataFrame"], number: str | None
) -> tuple["Sheet[int]", list[dict[str, Any]], dict[str, int]]:
    """Its rows, or those of the last, and every change counted. Few rows are held at a time."""
    asked_end = Paginator(range(sys.maxsize), PAGE_SIZE).get_page(number).end_index()
    counts: Counter[str] = Counter()
    held, held_from = None, 0
    for part in parts:
        if (before := counts.total()) < asked_end:
            held = part if held is None else held.tail(PAGE_SIZE).vstack(part)
            held_from = before + part.height - held.height
        counts.update(dict(part["change"].value_counts().rows()))
    assert held is not None
    sheet = Paginator(range(counts.total()), PAGE_SIZE).get_page(number)
    rows = held.slice((sheet.number - 1) * PAGE_SIZE - held_from, PAGE_SIZE)
    return sheet, rows.rows(named=True), dict(counts)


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


def _policy_remedies(remedies: Iterable[Remedy], *, is_yaml: bool = True) -> list[str]:
    def how(remedy: Remedy) -> str:
        example = "for example, " if remedy.is_example else ""
        return f" In the policy's YAML, {example}{spell_change(remedy.settings['policy'])}."

    return [
        f"{'Or: ' if place else ''}{remedy.words}.{how(remedy) if is_yaml else ''}"
        for choices in by_need(remedies)
        for place, remedy in enumerate(choices)
    ]


def _filled_in(values: dict[str, Any], row: int) -> dict[str, str]:
    start = f"rules.{row}."
    return {n.removeprefix(start): v for n, v in values.items() if n.startswith(start) and v}


def _rules(rows: dict[int, dict[str, str]]) -> dict[str, Any]:
    """A policy's `metrics` and `rules`."""
    metrics: dict[str, dict[str, str]] = {}
    rules = []
    for row, rule in rows.items():
        better, field = rule.pop("better", None), f"rules.{row}.better"
        if better is None:
            raise InvalidArgument("invalid_policy", "Say which way is better.", field=field)
        if name := column_key(rule.get("metric", "")):
            spelled = next((each for each in metrics if column_key(each) == name), rule["metric"])
            if metrics.setdefault(spelled, {"better": better})["better"] != better:
                message = "An earlier rule gives this metric the other direction."
                raise InvalidArgument("invalid_policy", message, field=field)
        if rule.get("kind") == "non_inferiority":
            rule["direction"] = "min" if better == "higher" else "max"
        rules.append({"id": f"rule-{row + 1}"} | rule)
    return {"metrics": metrics, "rules": rules}


def _rule_fields(row: int, metrics: list[str]) -> dict[str, forms.Field]:
    of = f"of rule {row + 1}"
    cells = {
        "metric": fields.suggested(f"Metric {of}", metrics, example="metric"),
        "better": fields.one_of(f"Which way is better, in rule {row + 1}", _WAYS, blank="Choose…"),
        "kind": fields.one_of(f"Claim {of}", _KINDS, blank="Claim…"),
        "margin": fields.text(f"Margin {of}", example="margin"),
    }
    return {f"rules.{row}.{name}": each for name, each in cells.items()}
