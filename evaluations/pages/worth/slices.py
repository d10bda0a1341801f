"""One label's slices as interval plots: one for each column, metric and reference."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from evaluations.report import worth as words
from evaluations.report.schema import LabelSlices, Report, SliceColumn, SliceDifference, SliceResult
from evaluations.report.worth import Names
from metrics_core.registry import Metric, find_metric
from tessera_core.pages.charts import Interval, interval_plot
from tessera_core.wording import RuleOutcome, explain, figures


@dataclass(frozen=True)
class SlicePanel:
    metric: Metric
    arm: str
    about: str
    rows: list[tuple[SliceResult, SliceDifference]]

    @property
    def n_flags(self) -> int:
        return sum(found.worse for _, found in self.rows)

    def plot(self) -> dict[str, Any]:
        return interval_plot([_row(*each) for each in self.rows])


def slices_of(report: Report, sliced: LabelSlices, names: Names) -> dict[str, Any]:
    about = names.subject(sliced.label)
    if sliced.reason:
        return {"about": about, "sentence": explain(sliced.reason)}
    worth = next(each for each in report.worth if each.label == sliced.label)
    rival = words.closest_rival(report, worth)
    columns = []
    for column in sliced.columns:
        panels = _panels(column, rival, names)
        columns.append(
            {
                "name": column.column,
                "leading": panels[:1],
                "others": panels[1:],
                "n_other_flags": sum(each.n_flags for each in panels[1:]),
                "withheld": words.withheld_slices(column),
            }
        )
    return {"about": about, "sentence": words.slices_sentence(sliced), "columns": columns}


def _panels(column: SliceColumn, rival: str | None, names: Names) -> list[SlicePanel]:
    """Those against the closest rival come first, and within each, those with a flag."""
    groups = defaultdict(list)
    for part in column.slices:
        for each in part.differences:
            groups[each.metric, each.of_class, each.arm].append((part, each))
    panels = [
        SlicePanel(
            find_metric(metric),
            arm,
            f"{f'of {of_class} ' if of_class else ''}against {names.arm(arm)}, by {column.column}",
            rows,
        )
        for (metric, of_class, arm), rows in groups.items()
    ]
    return sorted(panels, key=lambda each: (each.arm != rival, not each.n_flags))


def _row(part: SliceResult, found: SliceDifference) -> Interval:
    title, size = words.slice_name(part.value), f"{part.n_entities:,} entities"
    if found.delta is None or found.delta_ci95 is None:
        note = explain(str(found.reason))
        return Interval(title, detail=size, outcome=RuleOutcome.NOT_JUDGED, note=note)
    low, high = found.delta_ci95
    ours, theirs = (
        figures(each or 0.0, found.delta_ci95)[0] for each in (found.model_value, found.arm_value)
    )
    return Interval(
        title,
        numbers=(found.delta, low, high),
        shown=figures(found.delta, found.delta_ci95, signed=True),
        detail=size,
        outcome=RuleOutcome.WORSE if found.worse else "",
        tone="fail" if found.worse else "",
        note=f"The model has {ours}, against {theirs}.",
    )
