"""Lays criteria out as interval plots: a panel for each metric, a row for each reference."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from evaluations.report.schema import Criterion, Report
from evaluations.report.wording import arm_names
from metrics_core.registry import Metric, find_metric

# Room at each end of the axis, in percent of its width.
PADDING = 6


@dataclass(frozen=True)
class Row:
    criterion: Criterion
    reference: str
    marks: list[str]  # where its low bound, value and high bound lie; empty without a value


@dataclass(frozen=True)
class Panel:
    metric: Metric
    about: str
    margin: float
    rows: list[Row]
    zero_at: str | None
    margin_at: str | None


def panels(report: Report, criteria: list[Criterion]) -> list[Panel]:
    labels = {label.label: label.name for label in report.evaluation_basis.labels}
    names = arm_names(report.comparators)
    groups = defaultdict(list)
    for criterion in criteria:
        groups[criterion.label, criterion.of_class, criterion.metric].append(criterion)
    return [
        _panel(
            find_metric(metric), ": ".join(filter(None, [labels[label], of_class])), group, names
        )
        for (label, of_class, metric), group in groups.items()
    ]


def _panel(metric: Metric, about: str, criteria: list[Criterion], names: dict[str, str]) -> Panel:
    margin = criteria[0].margin
    paired = any(criterion.delta is not None for criterion in criteria)
    bar = margin if metric.higher_is_better else -margin
    plotted = [_plotted(criterion) for criterion in criteria]
    position = _axis([number for each in plotted for number in each] + ([0, bar] if paired else []))
    return Panel(
        metric=metric,
        about=about,
        margin=margin,
        rows=[
            Row(criterion, names.get(criterion.arm, criterion.arm), [*map(position, numbers)])
            for criterion, numbers in zip(criteria, plotted, strict=True)
        ],
        zero_at=position(0) if paired else None,
        margin_at=position(bar) if paired and margin else None,
    )


def _plotted(criterion: Criterion) -> list[float]:
    """The paired difference or, with no model, the reference's own value."""
    for value, ci95 in (
        (criterion.delta, criterion.delta_ci95),
        (criterion.arm_value, criterion.arm_ci95),
    ):
        if value is not None and ci95:
            return [ci95[0], value, ci95[1]]
    return []


def _axis(numbers: list[float]) -> Callable[[float], str]:
    low, high = min(numbers, default=0), max(numbers, default=0)

    def position(number: float) -> str:
        fraction = (number - low) / (high - low) if high > low else 0.5
        return f"{PADDING + fraction * (100 - 2 * PADDING):.2f}%"

    return position
