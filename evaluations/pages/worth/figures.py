"""One label's curves and tables."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from evaluations.report import worth as tables
from evaluations.report import worth as words
from evaluations.report.schema import Report, Worth
from evaluations.report.worth import Names
from metrics_core.blocks import Calibration, Curves, Point
from metrics_core.decisions import BY_ID_ORDER
from protocols.criteria import MODEL_ARM
from tessera_core.pages.charts import Series, line_chart, plain
from tessera_core.wording import explain

_ACROSS = "Share of the entities on the list, highest scores first"
_LEAST_SHOWN = 0.2  # of the entities, on a profit curve


@dataclass(frozen=True)
class Chart:
    title: str
    lines: Callable[[], dict[str, Any]] | None  # drawn only if it is shown
    note: str = ""


def figures_of(report: Report, worth: Worth, names: Names) -> dict[str, Any]:
    about = names.subject(worth.label, worth.of_class)
    if worth.reason:
        return {"about": about, "reason": explain(worth.reason)}
    is_amount, rival = names.is_amount(worth.label), words.closest_rival(report, worth)
    found = "the total" if is_amount else "all positives"
    charts = _Charts(worth, names, rival)
    return {
        "about": about,
        "is_amount": is_amount,
        "gains": worth.gains and charts.gains(worth.gains, found),
        "value_capture": tables.value_capture_table(worth, names),
        "swap_sentence": tables.swap_summary(report, worth, names),
        "swaps": tables.swap_table(worth, names),
        "money": worth.profit and _money(report, worth, worth.profit, charts, names),
        "deciles": [
            (names.scores(key, worth.label), partial(tables.decile_table, worth, key, names))
            for key in worth.deciles
        ],
        "calibration": worth.calibration and charts.calibration(),
        "calibrations": tables.calibration_table(worth.calibration, names),
    }


def _money(
    report: Report, worth: Worth, profit: Curves, charts: "_Charts", names: Names
) -> dict[str, Any]:
    assert report.value_model
    return {
        "value": plain(report.value_model.value_per_positive),
        "cost": plain(report.value_model.cost_per_contact),
        "sentence": tables.money_sentence(report, worth, names),
        "caution": words.FINDING_IS_NOT_KEEPING,
        "charts": charts.profit(_while_it_could_pay(profit)),
        "table": tables.profit_table(worth, names),
    }


class _Charts:
    def __init__(self, worth: Worth, names: Names, rival: str | None) -> None:
        self._worth, self._names, self._rival = worth, names, rival
        self._arms = list(dict.fromkeys([*worth.deciles, *worth.calibration]))

    def gains(self, gains: Curves, found: str) -> list[Chart]:
        chance = Series("a list picked at random", [0, 1], [0, 1], is_guide=True)
        title = f"Share of {found} found"
        lead = self._leads(gains, "in percentage points", lambda share: _signed(100 * share))
        return [self._each_arm(gains, title, chance, _percent), *lead]

    def profit(self, profit: Curves) -> list[Chart]:
        even = _zero("break-even", profit.arms.values())
        title = "Net value by the size of the list"
        return [
            self._each_arm(profit, title, even, _short),
            *self._leads(profit, "in net value", _signed),
        ]

    def calibration(self) -> Chart:
        lines = {
            key: _observed(self._names.arm(key), found, with_band=key == MODEL_ARM)
            for key, found in self._worth.calibration.items()
        }
        top = max(value for line in lines.values() for value in (*line.x, *line.y))
        title = "Observed rate by predicted probability"
        chart = partial(
            line_chart,
            [
                *self._in_order(lines),
                Series("exactly as predicted", [0, top], [0, top], is_guide=True),
            ],
            about=f"{title}, for each score. The table beside it sums each line up.",
            x_title="Predicted probability, by tenths of the targets",
            x_tick=_percent,
            y_tick=_percent,
        )
        return Chart(title, chart)

    def _each_arm(
        self, curves: Curves, title: str, guide: Series, tick: Callable[[float], str]
    ) -> Chart:
        lines = {key: _series(self._names.arm(key), points) for key, points in curves.arms.items()}
        chart = partial(
            line_chart,
            [*self._in_order(lines), guide],
            about=f"{title}, for each score. The tables below give the figures.",
            x_title=_ACROSS,
            x_tick=_percent,
            y_tick=tick,
        )
        return Chart(title, chart)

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
            return Chart(title, None, f"Not judged. {explain(str(points[0].withheld))}")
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
        chart = partial(
            line_chart, lines, about=about, x_title=_ACROSS, x_tick=_percent, y_tick=tick
        )
        by_ids = sum(point.withheld == BY_ID_ORDER for point in points)
        note = f"Left out at {by_ids} of {len(points)} sizes. {explain(BY_ID_ORDER)}"
        return Chart(title, chart, note if by_ids else "")


def _series(name: str, points: list[Point], *, with_band: bool = False) -> Series:
    """From the empty list, which finds and costs nothing."""
    low, high = (
        [0.0, *(point.ci95[end] for point in points)] if with_band else [] for end in (0, 1)
    )
    return Series(
        name,
        [0.0, *(point.share for point in points)],
        [0.0, *(point.value for point in points)],
        low,
        high,
    )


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
