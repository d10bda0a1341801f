"""Lays criteria out as interval plots: a panel for each metric, a row for each reference."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from evaluations.report.schema import Criterion
from evaluations.report.wording import Names, outcome_of, with_class, with_slice
from metrics_core.blocks import Measurement
from metrics_core.registry import Metric, find_metric
from tessera_core.pages.charts import Interval, interval_plot
from tessera_core.wording import explain, figures, margin_lines, rule_in_words


@dataclass(frozen=True)
class Panel:
    metric: Metric
    about: str
    rule: str  # in words, if every row has the same
    plot: dict[str, Any]


def panels(criteria: Iterable[Criterion], names: Names) -> list[Panel]:
    groups = defaultdict(list)
    for each in criteria:
        groups[subject_of(each, names.labels), each.metric].append((names.arm(each.arm), each, ""))
    return [panel(metric, about, rows) for (about, metric), rows in groups.items()]


def subject_of(criterion: Criterion, labels: Mapping[str, str]) -> str:
    return with_slice(with_class(labels[criterion.label], criterion.of_class), criterion.slice)


def why(criterion: Criterion) -> str:
    return explain(criterion.reason) if criterion.reason else ""


def panel(
    metric_name: str,
    about: str,
    rows: list[tuple[str, Criterion, str]],
    note: Callable[[Criterion], str] = why,
) -> Panel:
    """Each row is a title, a criterion and where the title leads."""
    metric = find_metric(metric_name)
    rules = [rule_in_words(each.kind, each.margin) for _, each, _ in rows]
    shared = rules[0] if len(set(rules)) == 1 else ""
    intervals = [
        _interval(metric, title, each, link, f"{'' if shared else f'Must be {rule}. '}{note(each)}")
        for (title, each, link), rule in zip(rows, rules, strict=True)
    ]
    paired = any(each.delta is not None for _, each, _ in rows)
    return Panel(metric, about, shared, interval_plot(intervals, zero=paired))


def plotted(criterion: Criterion) -> tuple[float, float, float] | None:
    """The paired difference or, with no model, the reference's own value; then its bounds."""
    paired = isinstance(criterion.model, Measurement)
    value = criterion.delta if paired else criterion.arm_value
    ci95 = criterion.delta_ci95 if paired else criterion.arm_ci95
    return (value, ci95[0], ci95[1]) if value is not None and ci95 else None


def _interval(metric: Metric, title: str, criterion: Criterion, link: str, note: str) -> Interval:
    title = f"T{title[1:]}" if title.startswith("the ") else title
    tone = (criterion.decision or "").lower()
    row = Interval(title, outcome=outcome_of(criterion), tone=tone, note=note.rstrip(), link=link)
    if not (numbers := plotted(criterion)):
        return row
    value, *ci95 = numbers
    ours, theirs = criterion.model, criterion.arm_value
    if not isinstance(ours, Measurement) or theirs is None:
        return replace(row, numbers=numbers, shown=figures(value, ci95))
    is_higher = metric.higher_is_better
    return replace(
        row,
        numbers=numbers,
        shown=figures(value, ci95, signed=True),
        detail=" − ".join(figures(each, ci95)[0] for each in (ours.value, theirs)),
        margins=margin_lines(criterion.kind, criterion.margin, higher_is_better=is_higher),
    )
