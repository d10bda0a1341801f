"""The form that compares two runs, by rules that are filled in or pasted as a policy."""

from collections.abc import Iterable, Sequence
from typing import Any

from django import forms

from metrics_core.paired import BOUNDED, RATE_METHODS
from tessera_core.errors import InvalidArgument
from tessera_core.pages import fields
from tessera_core.pages.forms import FormPage, Section, grid, nested
from tessera_core.remedies import Remedy, by_need
from tessera_core.tables.columns import column_key
from tessera_flows.suites import wording
from tessera_flows.suites.declarations import NewComparison
from tessera_flows.suites.metrics import Catalogue
from tessera_flows.suites.models import CaseRun, Comparison
from tessera_flows.suites.policy import as_yaml, read_policy, spell_change
from tessera_flows.suites.services import request_comparison

_ROWS = 3
_WAYS = {"higher": "Higher is better", "lower": "Lower is better"}
_KINDS = {"superiority": "Better", "non_inferiority": "No worse", "equivalence": "The same"}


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
            return request_comparison(self.actor, **body)
        except InvalidArgument as refusal:
            if not refusal.remedies:
                raise
            ways = policy_remedies(refusal.remedies, is_yaml=isinstance(body["policy"], str))
            message = " ".join([refusal.message, *ways])
            raise InvalidArgument(refusal.reason, message) from None


def policy_remedies(remedies: Iterable[Remedy], *, is_yaml: bool = True) -> list[str]:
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
