"""The part of a form that protocols and bake-offs share: what must be shown, and how it is used."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from django import forms

from metrics_core.registry import METRICS
from protocols.terms import ABOUT_THE_VALUE, SharedTerms, number_or_column
from tessera_core.errors import InvalidArgument
from tessera_core.pages import fields
from tessera_core.pages.forms import Section, flattened, grid, nested

KINDS = {"superiority": "Better", "non_inferiority": "No worse", "equivalence": "Equivalent"}
BAND_LIMITS = {"top_fraction": "The share from the top", "min_score": "The lowest score"}
NARROWER_RULES = 3
_UNUSED = "Not a criterion"
_VALUE = "value_model.value_per_positive"


def criteria_section(tasks: Collection[str]) -> Section:
    def row(name: str) -> dict[str, forms.Field]:
        return {
            f"kind_{name}": fields.one_of(f"Rule for {name}", KINDS, blank=_UNUSED),
            f"margin_{name}": _margin(f"Margin for {name}"),
        }

    usable = [metric for metric in METRICS.values() if set(metric.tasks) & set(tasks)]
    return grid(
        "Criteria",
        "The model must pass each of these against every reference. The margin is in the metric's "
        "own units: how much better it must be, or how much worse or different it may be.",
        ["Metric", "The model must be", "Margin"],
        [(metric.name, metric.definition, row(metric.name)) for metric in usable],
    )


def list_section() -> Section:
    declared = fields.declared(SharedTerms)
    shown = {path: declared.pop(path) for path in [*declared] if path.startswith("banding_policy.")}
    return Section(
        "How you act on the scores",
        shown,
        folded={
            _VALUE: fields.text("Value of a positive reached", ABOUT_THE_VALUE),
            **declared,
            "groups": fields.lines(
                "Reference groups",
                "What a slice column's other groups are compared with, if not the largest. A line "
                "each, such as `sex = male`.",
                read=fields.named_words,
            ),
            "bands": fields.lines(
                "Bands",
                "From the top, a line each. Left empty: `high = 0.1`, `medium = 0.3`, `low = 1`.",
                read=fields.named_numbers,
            ),
            "bands_by": fields.one_of(
                "Each band's number is", BAND_LIMITS, blank=None, initial="top_fraction"
            ),
            "more_metrics": fields.lines(
                "More criteria",
                "To be better on, a line each with its margin, such as `recall@1fpr = 0`.",
                read=fields.named_numbers,
            ),
        },
    )


def narrower_rules(
    labels: fields.Choices, references: fields.Choices, *, given: int = 0
) -> Section:
    """Each of the rules that were `given` before has a row, and one is spare."""

    def row(path: str) -> dict[str, forms.Field]:
        return {
            f"{path}.metric": fields.text("Metric", example="metric"),
            f"{path}.kind": fields.one_of("Rule", KINDS, blank="Rule"),
            f"{path}.margin": _margin("Margin"),
            f"{path}.label": fields.one_of("Label", labels, blank="Every label"),
            f"{path}.arm": fields.suggested("Reference", references, example="every reference"),
            f"{path}.slice.column": fields.text("Slice column", example="slice column"),
            f"{path}.slice.value": fields.text("Slice value", example="slice value"),
        }

    return grid(
        "Exceptions",
        "A rule for one label or reference takes the place of “better” there. A rule for one "
        "slice is an extra criterion.",
        ["", "Metric", "Must be", "Margin", "Label", "Reference", "Slice", "Value"],
        [(f"Rule {n + 1}", "", row(f"rules.{n}")) for n in range(max(NARROWER_RULES, given + 1))],
        unfolds_by="Narrower rules",
    )


def terms_body(values: Mapping[str, Any]) -> dict[str, Any]:
    """The API's body for a form that has the sections above."""
    rest = {
        name: each for name, each in values.items() if not name.startswith(("kind_", "margin_"))
    }
    margins, bands, limit = (rest.pop(name) for name in ("more_metrics", "bands", "bands_by"))
    groups, rest[_VALUE] = rest.pop("groups"), number_or_column(rest[_VALUE])
    body = dict(nested(rest)) | ({"reference_groups": groups} if groups else {})
    margins = dict(margins or {})
    metrics = list(margins)
    rules = [{"id": f"rule-{n}", **rule} for n, rule in enumerate(body.get("rules", ()), 1)]
    for name in METRICS:
        kind, margin = values.get(f"kind_{name}"), values.get(f"margin_{name}")
        _check_row(name, kind, margin)
        metrics += [name] if kind else []
        if kind == "superiority":
            margins[name] = margin
        elif kind:
            rules.append({"id": name, "kind": kind, "metric": name, "margin": margin})
    if not metrics:
        raise InvalidArgument("no_criteria", "Make at least one metric a criterion.")
    if bands:
        limits = [{"band": band, limit or "top_fraction": number} for band, number in bands.items()]
        body.setdefault("banding_policy", {})["bands"] = limits
    margins = {name: margin for name, margin in margins.items() if margin}
    return body | dict(nested({"metrics": metrics, "margins": margins, "rules": rules}))


def criteria_initial(metrics: Sequence[str], terms: Mapping[str, Any]) -> dict[str, Any]:
    """The form's values for the terms of an earlier body: the reverse of `terms_body`."""
    margins, rules = terms.get("margins", {}), terms.get("rules", ())
    rows = {name: ("superiority", margins.get(name)) for name in metrics if name in METRICS}
    narrower = []
    free = set(METRICS) - {name for name, margin in margins.items() if margin}
    for rule in rules:
        if rule["metric"] in free and not {"label", "arm", "slice"} & set(rule):
            free.remove(rule["metric"])
            rows[rule["metric"]] = (rule["kind"], rule.get("margin"))
        else:
            narrower.append(rule)
    bands = terms.get("banding_policy", {}).get("bands", ())
    limit = next((each for each in BAND_LIMITS if bands and each in bands[0]), "top_fraction")
    return {
        **flattened({**terms, "rules": narrower}),
        **{f"kind_{name}": kind for name, (kind, _) in rows.items()},
        **{f"margin_{name}": margin for name, (_, margin) in rows.items()},
        "more_metrics": {name: margins.get(name, 0) for name in metrics if name not in METRICS},
        "bands": {band["band"]: band[limit] for band in bands},
        "bands_by": limit,
        "groups": terms.get("reference_groups"),
    }


def _margin(label: str) -> forms.Field:
    return fields.number(label, min_value=0, widget=forms.NumberInput({"placeholder": "margin"}))


def _check_row(metric: str, kind: str | None, margin: float | None) -> None:
    if margin and not kind:
        message = "A margin counts only with a rule. Choose one, or clear the margin."
        raise InvalidArgument("margin_without_criterion", message, field=f"kind_{metric}")
    if kind and kind != "superiority" and not margin:
        message = "This rule needs a margin above 0."
        raise InvalidArgument("invalid_value", message, field=f"margin_{metric}")
