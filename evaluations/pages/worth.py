"""The charts of what a verdict is worth: curves, calibration and slices."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from evaluations.report import schema
from evaluations.report.wording import Names
from evaluations.report.worth import LabelWorth, closest_rival, slice_name, withheld_slices
from metrics_core.blocks import Calibration, Curves, Point
from metrics_core.decisions import BY_ID_ORDER
from metrics_core.registry import Metric, find_metric
from protocols.criteria import MODEL_ARM
from tessera_core.pages.charts import Interval, Series, interval_plot, line_chart, plain
from tessera_core.wording import RuleOutcome, explain, figures

_ACROSS = "Share of the entities on the list, highest scores first"
_LEAST_SHOWN = 0.2  # of the entities, on a profit curve


@dataclass(frozen=True)
class Chart:
    title: str
    series: list[Series]
    about: str  # is read aloud
    y_tick: Callable[[float], str]
    x_title: str = _ACROSS
    note: str = ""

    def lines(self) -> dict[str, Any] | None:
        """Drawn only if it is shown."""
        if not self.series:
            return None
        return line_chart(
            self.series, about=self.about, x_title=self.x_title, x_tick=_percent, y_tick=self.y_tick
        )


class WorthCharts:
    def __init__(self, label: LabelWorth) -> None:
        self._worth, self._names, self._rival = label.worth, label.names, label.rival
        self._found = "the total" if label.is_amount else "all positives"
        self._arms = list(dict.fromkeys([*label.worth.deciles, *label.worth.calibration]))

    def gains(self) -> list[Chart]:
        if not (gains := self._worth.gains):
            return []
        chance = Series("a list picked at random", [0, 1], [0, 1], is_guide=True)
        lead = self._leads(gains, "in percentage points", lambda share: _signed(100 * share))
        return [self._each_arm(gains, f"Share of {self._found} found", chance, _percent), *lead]

    def profit(self) -> list[Chart]:
        assert self._worth.profit
        profit = _while_it_could_pay(self._worth.profit)
        even = _zero("break-even", profit.arms.values())
        each_arm = self._each_arm(profit, "Net value by the size of the list", even, _short)
        return [each_arm, *self._leads(profit, "in net value", _signed)]

    def calibration(self) -> Chart:
        lines = {
            key: _observed(self._names.arm(key), found, with_band=key == MODEL_ARM)
            for key, found in self._worth.calibration.items()
        }
        top = max(value for line in lines.values() for value in (*line.x, *line.y))
        title = "Observed rate by predicted probability"
        about = f"{title}, for each score. The table beside it sums each line up."
        exact = Series("exactly as predicted", [0, top], [0, top], is_guide=True)
        across = "Predicted probability, by tenths of the targets"
        return Chart(title, [*self._in_order(lines), exact], about, _percent, across)

    def _each_arm(
        self, curves: Curves, title: str, guide: Series, tick: Callable[[float], str]
    ) -> Chart:
        lines = {key: _series(self._names.arm(key), points) for key, points in curves.arms.items()}
        about = f"{title}, for each score. The tables below give the figures."
        return Chart(title, [*self._in_order(lines), guide], about, tick)

    def _in_order(self, lines: dict[str, Series]) -> list[Series]:
        """An arm that a chart lacks keeps its place, so that each has one style throughout."""
        return [lines.get(key, Series("", [], [])) for key in self._arms]

    def _leads(self, curves: Curves, unit: str, tick: Callable[[float], str]) -> list[Chart]:
        """The closest rival first."""
        keys = sorted(curves.differences, key=lambda key: key != self._rival)
        return [self._lead(key, curves.differences[key], unit, tick) for key in keys]

    def _lead(
        self, key: str, points: list[Point], unit: str, tick: Callable[[float], str]
    ) -> Chart:
        model, reference = self._names.arm(MODEL_ARM), self._names.scores(key, self._worth.label)
        title = f"{model} minus {reference}, {unit}"
        if not (judged := [point for point in points if not point.withheld]):
            why_not = f"{RuleOutcome.NOT_JUDGED}. {explain(str(points[0].withheld))}"
            return Chart(title, [], "", tick, note=why_not)
        ahead = sum(point.ci95[0] > 0 for point in judged)
        behind = sum(point.ci95[1] < 0 for point in judged)
        lines = [
            _series("the difference, and its 95% interval", judged, with_band=True),
            _zero("no difference", [judged]),
        ]
        about = (
            f"{title}. Of {len(judged)} list sizes, the interval is above zero at {ahead} and "
            f"below it at {behind}."
        )
        by_ids = sum(point.withheld == BY_ID_ORDER for point in points)
        note = f"Left out at {by_ids} of {len(points)} sizes. {explain(BY_ID_ORDER)}"
        return Chart(title, lines, about, tick, note=note if by_ids else "")


def _series(name: str, points: list[Point], *, with_band: bool = False) -> Series:
    """From the empty list, which finds and costs nothing."""
    rows = [(0.0, 0.0, 0.0, 0.0), *((each.share, each.value, *each.ci95) for each in points)]
    x, y, low, high = zip(*rows, strict=True)
    return Series(name, x, y, low, high) if with_band else Series(name, x, y)


def _observed(name: str, calibration: Calibration, *, with_band: bool) -> Series:
    rates = [each.observed for each in calibration.bins]
    low, high = ([each.ci95[end] for each in rates] if with_band else [] for end in (0, 1))
    predicted = [each.predicted for each in calibration.bins]
    return Series(name, predicted, [each.value for each in rates], low, high, dots=True)


def _while_it_could_pay(profit: Curves) -> Curves:
    """The deep losses of very long lists would flatten the part that matters."""
    every = [point for points in profit.arms.values() for point in points]
    peak = max(point.value for point in every)
    last = max(
        each.share
        for each in every
        if each.is_list or each.value > -abs(peak) / 2 or each.value == peak
    )

    def cut(curves: dict[str, list[Point]]) -> dict[str, list[Point]]:
        return {
            key: [each for each in points if each.is_list or each.share <= max(last, _LEAST_SHOWN)]
            for key, points in curves.items()
        }

    return Curves(cut(profit.arms), cut(profit.differences))


def _zero(name: str, curves: Iterable[list[Point]]) -> Series:
    return Series(name, [0, max(points[-1].share for points in curves)], [0, 0], is_guide=True)


def _percent(share: float) -> str:
    return f"{plain(100 * share)}%"


def _short(number: float) -> str:
    """An axis has room for about seven characters."""
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if size <= abs(number) < 1000 * size:
            return f"{plain(number / size)}{suffix}"
    return plain(number)


def _signed(number: float) -> str:
    return f"{'+' if number > 0 else ''}{_short(number)}"


@dataclass(frozen=True)
class SlicePanel:
    metric: Metric
    arm: str
    about: str
    rows: list[tuple[schema.SliceResult, schema.SliceDifference]]

    @property
    def n_flags(self) -> int:
        return sum(found.worse for _, found in self.rows)

    def plot(self) -> dict[str, Any]:
        return interval_plot([_row(*each) for each in self.rows])


def slice_columns(report: schema.ModelReport, sliced: schema.LabelSlices) -> list[dict[str, Any]]:
    """An interval plot for each column, metric and reference."""
    names, place = Names(report), report.slices.index(sliced) + 1
    rival = closest_rival(names, next(each for each in report.worth if each.label == sliced.label))
    columns = []
    for number, column in enumerate(sliced.columns, 1):
        panels = _panels(column, rival, names)
        columns.append(
            {
                "name": column.column,
                "fold": f"slices-{place}-{number}",
                "leading": panels[:1],
                "others": panels[1:],
                "n_other_flags": sum(each.n_flags for each in panels[1:]),
                "withheld": withheld_slices(column),
            }
        )
    return columns


def _panels(column: schema.SliceColumn, rival: str | None, names: Names) -> list[SlicePanel]:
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


def _row(part: schema.SliceResult, found: schema.SliceDifference) -> Interval:
    title, size = slice_name(part.value), f"{part.n_entities:,} entities"
    if found.delta is None or found.delta_ci95 is None:
        note = explain(str(found.reason))
        return Interval(title, detail=size, outcome=RuleOutcome.NOT_JUDGED, note=note)
    low, high = found.delta_ci95
    values = found.model_value, found.arm_value
    ours, theirs = (figures(each or 0.0, found.delta_ci95)[0] for each in values)
    return Interval(
        title,
        numbers=(found.delta, low, high),
        shown=figures(found.delta, found.delta_ci95, signed=True),
        detail=size,
        outcome=RuleOutcome.WORSE if found.worse else "",
        tone="fail" if found.worse else "",
        note=f"The model has {ours}, against {theirs}.",
    )
