"""The form that compares two runs, by rules that are filled in or pasted as a policy."""

from collections.abc import Sequence
from typing import Any

from django import forms

from foundation.errors import InvalidArgument
from foundation.pages import fields
from foundation.pages.forms import FormPage, Section, grid, nested
from metrics_core.paired import RATE_METHODS
from suites import wording
from suites.metrics import Catalogue
from suites.models import CaseRun, Comparison
from suites.policy_text import as_yaml
from suites.serializers import NewComparison
from suites.services import request_comparison

_ROWS = 3
_KINDS = {"superiority": "Better", "non_inferiority": "No worse", "equivalence": "The same"}


class AddComparison(FormPage):
    """`?candidate=` names a run to start from, and `?like=` a comparison."""

    section = "comparisons"
    title = "Compare two runs"
    about = "Say what you claim before you look: each rule is judged on a paired interval."
    button = "Compare"
    shape = NewComparison

    def sections(self) -> Sequence[Section]:
        ready = self.actor.visible(CaseRun.objects.filter(status=CaseRun.Status.READY))
        chosen = [run_id for name, run_id in self.initial().items() if name.endswith("_run_id")]
        runs = [*ready.filter(id__in=chosen), *fields.latest(ready)]
        sides = {
            f"{side.lower()}_run_id": fields.one_of(
                side, fields.as_choices(runs), about, blank="Choose a run", required=True
            )
            for side, about in (("Candidate", "The new one."), ("Baseline", "The one in use."))
        }
        metrics = {each.name for run in runs[:10] for each in Catalogue(*[run.columns] * 2).all()}
        rules = grid(
            "Rules",
            "A margin is in the metric's own units: 0.05 is five points of a rate, and 5 is five "
            "milliseconds. Better takes none. No worse needs a direction where lower is better.",
            ["Rule", "Metric", "Claim", "Margin", "Direction"],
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
        rules, method = (
            [each for each in body.pop("rules", []) if each],
            body.pop("difference_method", None),
        )
        if bool(rules) == bool(body.get("policy", "").strip()):
            raise InvalidArgument(
                "invalid_policy", "Fill in a rule or paste a policy, but not both."
            )
        if rules:
            named = [{"id": f"rule-{place}"} | rule for place, rule in enumerate(rules, 1)]
            body["policy"] = {"version": 1, "difference_method": method, "rules": named}
        return body

    def submit(self, **body: Any) -> Comparison:
        return request_comparison(self.actor, **body)


def _rule_fields(row: int, metrics: list[str]) -> dict[str, forms.Field]:
    of = f"of rule {row + 1}"
    directions = {"min": "Limit a decrease", "max": "Limit an increase"}
    cells = {
        "metric": fields.suggested(f"Metric {of}", metrics, example="metric"),
        "kind": fields.one_of(f"Claim {of}", _KINDS, blank="Claim…"),
        "margin": fields.text(f"Margin {of}", example="margin"),
        "direction": fields.one_of(f"Direction {of}", directions, blank="Direction…"),
    }
    return {f"rules.{row}.{name}": each for name, each in cells.items()}
