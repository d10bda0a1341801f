"""Geometry for the two charts. They are SVG with no inline style, and scale with the page."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

# Room at each end of an axis, in percent of its length.
PADDING = 4
_STEPS = (1, 2, 5, 10)


class Axis:
    def __init__(self, numbers: Iterable[float], *, upright: bool = False) -> None:
        self._upright = upright
        finite = [number for number in numbers if math.isfinite(number)]
        self.low, self.high = min(finite, default=0.0), max(finite, default=0.0)
        self._half_span = self.high / 2 - self.low / 2  # The whole of it could overflow.

    def percent(self, number: float) -> str:
        """As text, which templates print far faster. An open end runs to the very edge."""
        along = (number / 2 - self.low / 2) / self._half_span if self._half_span else 0.5
        place = (
            100.0 * (number > 0) if math.isinf(number) else PADDING + along * (100 - 2 * PADDING)
        )
        return f"{100 - place if self._upright else place:.2f}"

    def round_numbers(self, most: int = 5) -> list[float]:
        rough = self._half_span / most * 2
        if not 1e-300 < rough < 1e300:
            return [self.low]
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * each for each in _STEPS if unit * each >= rough)
        first, last = math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9)
        return [count * step for count in range(first, last + 1)]


def plain(number: float) -> str:
    return f"{number:z,.10g}"


@dataclass(frozen=True)
class Interval:
    """A row of an interval plot. Without `numbers` it has only its words."""

    title: str
    numbers: tuple[float, float, float] | None = None  # The value, and its low and high bounds.
    shown: tuple[str, str, str] | None = None  # The same as text.
    margins: Sequence[float] = ()
    detail: str = ""
    outcome: str = ""
    tone: str = ""  # A class of the style sheet, such as `pass`.
    note: str = ""
    link: str = ""


def interval_plot(
    rows: Sequence[Interval], *, zero: bool = True, tick: Callable[[float], str] = plain
) -> dict[str, Any]:
    """For `kit/intervals.html`: rows on one axis, each against zero and its own margins."""
    drawn = [row for row in rows if row.numbers]
    axis = Axis(
        [*(n for row in drawn for n in (*(row.numbers or ()), *row.margins)), *[0.0] * zero]
    )
    return {
        "rows": [
            {
                "of": row,
                "at": [axis.percent(number) for number in row.numbers or ()],
                "margins": [axis.percent(margin) for margin in row.margins],
            }
            for row in rows
        ],
        "zero": axis.percent(0) if zero else None,
        "has_margins": any(row.margins for row in drawn),
        "ticks": [(axis.percent(n), tick(n)) for n in axis.round_numbers(4)] if drawn else [],
    }


@dataclass(frozen=True)
class Series:
    name: str
    x: Sequence[float]
    y: Sequence[float]
    low: Sequence[float] = ()  # With `high`, a band around the line.
    high: Sequence[float] = ()
    dots: bool = False
    is_guide: bool = False  # Drawn faintly: zero, a margin, or what chance would give.


def line_chart(
    series: Sequence[Series],
    *,
    about: str,
    x_title: str = "",
    y_title: str = "",
    x_tick: Callable[[float], str] = plain,
    y_tick: Callable[[float], str] = plain,
    x_ticks: Sequence[float] = (),
) -> dict[str, Any]:
    """For `kit/lines.html`. Series differ in dashes as well as colour. `about` is read aloud."""
    across = Axis(x for each in series for x in each.x)
    up = Axis((y for each in series for y in (*each.y, *each.low, *each.high)), upright=True)

    def points(xs: Sequence[float], ys: Sequence[float]) -> list[tuple[str, str]]:
        pairs = zip(xs, ys, strict=False)
        return [(across.percent(x), up.percent(y)) for x, y in pairs]

    def outline(corners: list[tuple[str, str]]) -> str:
        return " ".join(f"{x},{y}" for x, y in corners)

    def band(each: Series) -> str:
        xs, low, high = each.x, each.low, each.high
        if len(xs) == 1:  # It would have no width.
            reach = across.high / 100 - across.low / 100
            xs, low, high = [xs[0] - reach, xs[0] + reach], [*low] * 2, [*high] * 2
        return outline(points(xs, low) + points(xs, high)[::-1])

    styles = iter(range(len(series)))
    return {
        "about": about,
        "x_title": x_title,
        "y_title": y_title,
        "x_ticks": [(across.percent(x), x_tick(x)) for x in x_ticks or across.round_numbers()],
        "y_ticks": [(up.percent(y), y_tick(y)) for y in up.round_numbers()],
        "series": [
            {
                "name": each.name,
                "style": "guide" if each.is_guide else f"series-{next(styles) % 8}",
                "line": outline(points(each.x, each.y)),
                "band": band(each),
                "dots": points(each.x, each.y) if each.dots else [],
            }
            for each in series
        ],
    }
