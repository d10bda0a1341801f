"""What a verdict is worth, as tables and sentences."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from evaluations.report import wording
from evaluations.report.schema import Criterion, LabelSlices, Report, SliceColumn, Worth
from metrics_core.blocks import Calibration, Curves, Group, Measurement, Point, SwapSet
from metrics_core.decisions import BY_ID_ORDER
from metrics_core.registry import find_metric
from protocols.criteria import MODEL_ARM
from tessera_core.learners import CHECKS
from tessera_core.wording import RuleOutcome, amount, explain, figures, percent, with_interval

FINDING_IS_NOT_KEEPING = (
    "Finding a churner is not the same as keeping one: the value per positive must allow for how "
    "often a contact changes anything."
)
_NEVER = {
    "difference_at_bar": "The difference sits on the rule's bar, so no test set would decide it.",
    "insufficient_support": "One outcome never occurs here, so no size can be worked out.",
}


@dataclass(frozen=True)
class Cell:
    text: str
    interval: tuple[str, str] | None = None

    def __str__(self) -> str:
        return "{} [{}, {}]".format(self.text, *self.interval) if self.interval else self.text


@dataclass(frozen=True)
class TextTable:
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    n_worded: int = 1  # The columns after these hold numbers.

    @property
    def headed_rows(self) -> list[list[tuple[str, Cell]]]:
        return [list(zip(self.headings, row, strict=True)) for row in self.rows]


class Names:
    """What a reader calls a report's arms and labels."""

    def __init__(self, report: Report) -> None:
        self._arms = wording.all_arm_names(report)
        self._labels = {each.label: each for each in report.evaluation_basis.labels}
        self._partial = {
            (block.arm, entry.label)
            for block in report.comparators or ()
            for entry in block.labels
            if entry.n_covered != entry.n_targets
        }

    def scores(self, key: str, label: str) -> str:
        """An arm whose figures are not about everyone says so."""
        extent = " (on the entities it covers)" if (key, label) in self._partial else ""
        return f"{self.arm(key)}{extent}"

    def arm(self, key: str) -> str:
        return self._arms.get(key, key)

    def subject(self, label: str, of_class: str | None = None) -> str:
        return wording.with_class(self._labels[label].name, of_class)

    def about(self, words: str, label: str, of_class: str | None = None) -> str:
        """With the label and the class, where the report has several."""
        about = self.subject(label, of_class) if len(self._labels) > 1 else of_class
        return f"{words} ({about})" if about else words

    def criterion(self, criterion: Criterion) -> str:
        """Its metric, and whatever else tells it from others against the same reference."""
        metric = self.about(criterion.metric, criterion.label, criterion.of_class)
        return f"{metric} {wording.slice_in_words(criterion.slice)}" if criterion.slice else metric

    def is_amount(self, label: str) -> bool:
        return self._labels[label].task == "regression"


def number(estimate: Measurement | Point | None, *, signed: bool = False) -> Cell:
    if not estimate:
        return Cell("")
    # Resampling a few entities with one outcome shows no spread, which is not certainty.
    if estimate.ci95[0] == estimate.ci95[1]:
        return Cell(amount(estimate.value, signed=signed))
    value, low, high = figures(estimate.value, estimate.ci95, signed=signed)
    return Cell(value, (low, high))


def share(estimate: Measurement | Point | None, *, signed: bool = False) -> Cell:
    """In percent or, when it is signed, in percentage points."""
    if not estimate:
        return Cell("")
    # Rounded, since 100 × 0.07 is a little over 7, and a bound would then round up.
    value, *ci95 = (round(100 * each, 10) for each in (estimate.value, *estimate.ci95))
    cell = number(Measurement(value, ci95), signed=signed)
    return cell if signed else Cell(f"{cell.text}%", cell.interval)


def rate(group: Group, *, is_amount: bool) -> Cell:
    return number(group.rate) if is_amount else share(group.rate)


def power_table(report: Report, names: Names) -> TextTable:
    rows = []
    for each in report.verdict.criteria if report.verdict else ():
        if each.power:
            title, advice = names.criterion(each), power_advice(each)
            cells = [title, names.arm(each.arm), detectable(each), wording.outcome_of(each), advice]
            rows.append(list(map(Cell, cells)))
    return TextTable(
        ["Metric", "Against", "Would pass at", "Result", "What would decide it"], rows, 5
    )


def swap_table(worth: Worth, names: Names) -> TextTable:
    is_amount = names.is_amount(worth.label)
    rows = [
        [
            Cell(names.scores(key, worth.label)),
            Cell(f"{swaps.entering.n_entities:,} of {swaps.n_top:,}"),
            *(
                rate(group, is_amount=is_amount)
                for group in (swaps.entering, swaps.leaving, swaps.staying)
            ),
            Cell(RuleOutcome.NOT_JUDGED) if swaps.withheld else number(swaps.gained, signed=True),
        ]
        for key, swaps in worth.swap_sets.items()
    ]
    gained = "Total gained" if is_amount else "Positives gained"
    return TextTable(["In place of", "Swapped", "Entering", "Leaving", "Staying", gained], rows)


def swap_summary(report: Report, worth: Worth, names: Names) -> str:
    """Against the closest rival. Empty if there is none."""
    if not (rival := closest_rival(report, worth)):
        return ""
    reference, is_amount = names.scores(rival, worth.label), names.is_amount(worth.label)
    return swap_sentence(worth.swap_sets[rival], reference, is_amount=is_amount)


def curve_table(curves: Curves, key: str, names: Names, *, in_shares: bool) -> TextTable:
    """One arm's curve and, for a reference, what the model adds at each length."""
    cell = share if in_shares else number
    gains = {point.n_top: point for point in curves.differences.get(key, ())}
    rows = [
        [
            Cell(f"{point.n_top:,}"),
            Cell(percent(point.share)),
            cell(point),
            *([_gain(gains.get(point.n_top), cell)] if gains else []),
        ]
        for point in curves.arms[key]
    ]
    lead = [f"{names.arm(MODEL_ARM)} adds"] if gains else []
    return TextTable(["List", "Of all", "Found" if in_shares else "Net value", *lead], rows)


def profit_table(worth: Worth, names: Names) -> TextTable:
    profit, rows = worth.profit or Curves({}), []
    for key, points in profit.arms.items():
        best, listed = max(points, key=lambda point: point.value), list_point(points)
        cells = [Cell(names.scores(key, worth.label)), Cell(f"{listed.n_top:,}"), number(listed)]
        if profit.differences:
            gains = profit.differences.get(key)
            cells.append(_gain(list_point(gains) if gains else None, number))
        pays = [Cell(f"{best.n_top:,}"), number(best)]
        rows.append(cells + (pays if best.value > 0 else [Cell("No list pays"), Cell("")]))
    lead = ["The model adds"] if profit.differences else []
    return TextTable(["Scores", "List", "Net value", *lead, "Best list", "Its net value"], rows)


def _gain(point: Point | None, cell: Callable[..., Cell]) -> Cell:
    return Cell(RuleOutcome.NOT_JUDGED) if point and point.withheld else cell(point, signed=True)


def money_sentence(report: Report, worth: Worth, names: Names) -> str:
    """What the model's list is worth or, in a baseline, the best reference's."""
    assert worth.profit
    listed = {key: list_point(points) for key, points in worth.profit.arms.items()}
    key = MODEL_ARM if MODEL_ARM in listed else max(listed, key=lambda each: listed[each].value)
    by = names.scores(key, worth.label)
    sentence = f"A list of {listed[key].n_top:,} by {by} nets {number(listed[key])}"
    if (rival := closest_rival(report, worth)) and rival in worth.profit.differences:
        gain = list_point(worth.profit.differences[rival])
        added = "not judged" if gain.withheld else number(gain, signed=True)
        sentence += f", which is {added} against {names.scores(rival, worth.label)}"
    return f"{sentence}."


def list_point(points: Sequence[Point]) -> Point:
    return next(point for point in points if point.is_list)


def value_capture_table(worth: Worth, names: Names) -> TextTable:
    metrics = list(dict.fromkeys(name for each in worth.value_capture.values() for name in each))
    rows = [
        [Cell(names.scores(key, worth.label)), *(share(found.get(name)) for name in metrics)]
        for key, found in worth.value_capture.items()
    ]
    return TextTable(["Scores", *metrics], rows)


def decile_table(worth: Worth, key: str, names: Names) -> TextTable:
    is_amount = names.is_amount(worth.label)
    rows = [
        [
            Cell(str(each.decile)),
            Cell(f"{each.n_entities:,}"),
            Cell(amount(each.found) if is_amount else f"{each.found:,.0f}"),
            rate(each, is_amount=is_amount),
            Cell("" if each.lift is None else f"{each.lift:.2f}"),
            Cell("" if each.captured is None else percent(each.captured)),
        ]
        for each in worth.deciles[key]
    ]
    found = ["Total", "Mean"] if is_amount else ["Positives", "Rate"]
    return TextTable(["Decile", "Entities", *found, "Lift", "Captured"], rows)


def calibration_table(calibrations: dict[str, Calibration], names: Names) -> TextTable:
    rows = [
        [
            Cell(names.arm(key)),
            *(Cell(percent(value)) for value in (each.predicted, each.observed, each.mean_gap)),
        ]
        for key, each in calibrations.items()
    ]
    return TextTable(["Scores", "Predicted", "Observed", "Mean gap"], rows)


def slice_table(column: SliceColumn, names: Names) -> TextTable:
    rows = [
        [
            Cell(slice_name(part.value)),
            Cell(f"{part.n_entities:,}"),
            Cell(" ".join(filter(None, [each.metric, each.of_class]))),
            Cell(names.arm(each.arm)),
            Cell(RuleOutcome.NOT_JUDGED)
            if each.delta is None or each.delta_ci95 is None
            else number(Measurement(each.delta, each.delta_ci95), signed=True),
            Cell(RuleOutcome.WORSE if each.worse else ""),
        ]
        for part in column.slices
        for each in part.differences
    ]
    return TextTable([column.column, "Entities", "Metric", "Against", "Difference", "Flag"], rows)


def power_advice(criterion: Criterion) -> str:
    """What would decide an undecided criterion. Empty for any other."""
    power = criterion.power
    if not power:
        return ""
    if power.never:
        return _NEVER.get(power.never, f"More entities would not help. {explain(power.never)}")
    if not power.entities_needed:
        return ""
    where = " in this slice" if criterion.slice else ""
    size = power.list_size_needed
    along = f", with a list of about {float(f'{size:.2g}'):,.0f}," if size else ""
    outcome = "a pass" if power.likely_decision == "PASS" else "a fail"
    return (
        f"About {power.more_entities:,} more entities{where}{along} would likely make it "
        f"{outcome}, if the difference holds."
    )


def detectable(criterion: Criterion) -> str:
    """The least true difference, model minus reference, that would pass four times in five."""
    past_bar = criterion.power.smallest_detectable if criterion.power else None
    if past_bar is None:
        return ""
    if criterion.kind == "equivalence":
        room = criterion.margin - past_bar
        return f"within ±{amount(room)}" if room > 0 else "none"
    bar = criterion.margin if criterion.kind == "superiority" else -criterion.margin
    places = len(amount(past_bar).partition(".")[2])
    sign = 1 if find_metric(criterion.metric).higher_is_better else -1
    return f"{sign * (bar + past_bar):+z,.{places}f}"


def swap_sentence(swaps: SwapSet, reference: str, *, is_amount: bool) -> str:
    entering, leaving = swaps.entering, swaps.leaving
    if not (entering.rate and leaving.rate and swaps.gained):
        return f"Against {reference}, the list of {swaps.n_top:,} stays the same."
    rates = [
        figures(rate.value, rate.ci95)[0] if is_amount else percent(rate.value)
        for rate in (entering.rate, leaving.rate)
    ]
    gained = with_interval(swaps.gained.value, swaps.gained.ci95, signed=True)
    change = (
        f"Against {reference}, {entering.n_entities:,} of the {swaps.n_top:,} on the list change."
    )
    if swaps.withheld:
        return f"{change} The gain is not judged. {explain(swaps.withheld)}"
    return (
        f"{change} Those who enter {'average' if is_amount else 'are'} {rates[0]}"
        f"{'' if is_amount else ' positive'}, and those who leave {rates[1]}: "
        f"{gained} {'in total' if is_amount else 'positives'}."
    )


def closest_rival(report: Report, worth: Worth) -> str | None:
    """The reference whose list the model adds least to. Today's scores come before the checks."""
    declared = {each.arm for each in report.verdict.criteria} if report.verdict else set()
    gains = {
        key: swaps.gained.value
        for key, swaps in worth.swap_sets.items()
        if key in declared and swaps.gained and swaps.withheld in (None, BY_ID_ORDER)
    }
    return min(gains, key=lambda key: (key in CHECKS, gains[key]), default=None)


def slices_sentence(sliced: LabelSlices) -> str:
    judged = [
        part.differences
        for column in sliced.columns
        for part in column.slices
        if any(not each.reason for each in part.differences)
    ]
    if not judged:
        return "No slice is large enough to judge."
    n_worse = sum(any(each.worse for each in differences) for differences in judged)
    return (
        f"The model is shown to be worse than a reference in {n_worse or 'none'} of the "
        f"{len(judged):,} slices judged, allowing for {sliced.allowed_for:,} "
        f"{'comparison' if sliced.allowed_for == 1 else 'comparisons'}."
    )


def slice_name(value: str | None) -> str:
    return "(empty)" if value is None else value


def withheld_slices(column: SliceColumn) -> str:
    n_slices, n_targets = column.n_withheld_slices, column.n_withheld_targets
    if not n_slices:
        return ""
    slices = "1 small slice" if n_slices == 1 else f"{n_slices:,} small slices"
    targets = "1 target" if n_targets == 1 else f"{n_targets:,} targets"
    return f"Withheld from {column.column}: {slices}, with {targets}."
