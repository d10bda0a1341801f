"""Lays a result out: a panel for each metric, with its interval against each rule's margin."""

import math
from dataclasses import dataclass, replace
from typing import Any

from tessera_core.pages.charts import Interval, interval_plot, plain
from tessera_flows.suites import wording
from tessera_flows.suites.results import Decided, Measured, Result

_OUTCOMES = {"PASS": "Pass", "FAIL": "Fail", "INSUFFICIENT_EVIDENCE": "Undecided"}


@dataclass(frozen=True)
class Panel:
    name: str
    metric: Measured
    about: str
    plot: dict[str, Any]
    advice: list[tuple[str, str]]  # by rule


def panels(result: Result) -> list[Panel]:
    return [
        _panel(name, metric, [rule for rule in result.decisions if rule.metric == name])
        for name, metric in result.metrics.items()
    ]


def _panel(name: str, metric: Measured, rules: list[Decided]) -> Panel:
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
            margins=_margins(rule),
            outcome=_OUTCOMES[rule.decision],
            tone=rule.decision.lower(),
            note=wording.REASONS[rule.reason],
        )
        for rule in rules
    ]
    scale = 100 if metric.kind == "rate" else 1
    return Panel(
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


def _margins(rule: Decided) -> list[float]:
    if rule.margin is None:
        return []
    if rule.kind == "equivalence":
        return [-rule.margin, rule.margin]
    return [-rule.margin if rule.higher_is_better else rule.margin]
