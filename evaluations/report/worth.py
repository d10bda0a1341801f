"""What a verdict is worth, as sections and sentences."""

from collections.abc import Callable, Iterator, Sequence

from evaluations.report.schema import Criterion, LabelSlices, SliceColumn, Worth
from evaluations.report.wording import Names, outcome_of, whole
from metrics_core.blocks import Curves, Group, Measurement, Point, Power
from metrics_core.decisions import BY_ID_ORDER
from metrics_core.registry import find_metric
from protocols.criteria import MODEL_ARM
from tessera_core.learners import CHECKS
from tessera_core.sections import Cell, ReportSection, Row, TextTable
from tessera_core.wording import (
    RuleOutcome,
    amount,
    explain,
    figures,
    percent,
    plural,
    with_interval,
)

_MOST_ADVICE = 3
_FINDING_IS_NOT_KEEPING = (
    "Finding a churner is not the same as keeping one: the value per positive must allow for how "
    "often a contact changes anything."
)
_NEVER = {
    "difference_at_bar": "The difference sits on the rule's bar, so no test set would decide it.",
    "insufficient_support": "One outcome never occurs here, so no size can be worked out.",
}


class LabelWorth:
    """The sections of one label, or of one of its classes. `place` names their folds."""

    def __init__(self, worth: Worth, names: Names, place: int) -> None:
        self.worth, self.names, self.place = worth, names, str(place)
        tasks = {each.label: each.task for each in names.report.evaluation_basis.labels}
        self.is_amount = tasks[worth.label] == "regression"
        self.rival = closest_rival(names, worth)

    @property
    def worth_column(self) -> str:
        money = self.names.report.value_model
        value = money and money.value_per_positive
        return value if isinstance(value, str) else ""

    def scores(self, key: str) -> str:
        return self.names.scores(key, self.worth.label)

    def finds(self) -> Iterator[ReportSection]:
        why_not = [explain(self.worth.reason)] if self.worth.reason else []
        if why_not or self.worth.gains:
            tables = [table for each in self.value_captured() for table in each.tables]
            yield self._section("What a list finds", "finds", tables, why_not)

    def money(self) -> Iterator[ReportSection]:
        if not (profit := self.worth.profit):
            return
        rows = []
        for key, points in profit.arms.items():
            best, listed = max(points, key=lambda point: point.value), list_point(points)
            cells: list[Cell | str] = [self.scores(key), whole(listed.n_top), number(listed)]
            if profit.differences:
                gains = profit.differences.get(key)
                cells.append(_gain(list_point(gains) if gains else None, number))
            pays: Row = [whole(best.n_top), number(best)]
            rows.append([*cells, *(pays if best.value > 0 else ["No list pays", ""])])
        lead = ["The model adds"] if profit.differences else []
        headings = ["Scores", "List", "Net value", *lead, "Best list", "Its net value"]
        sentences = [self._money_sentence(profit), _FINDING_IS_NOT_KEEPING]
        yield self._section("Money", "money", [self._table("Money", headings, rows)], sentences)

    def curves(self) -> Iterator[ReportSection]:
        """Each arm's curves and, for a reference, what the model adds at each length."""
        for title, heading, curves, cell in (
            ("Profit curve", "Net value", self.worth.profit or Curves({}), number),
            ("Gains", "Found", self.worth.gains or Curves({}), share),
        ):
            for key, points in curves.arms.items():
                gains = {point.n_top: point for point in curves.differences.get(key, ())}
                rows: list[Row] = [
                    [
                        whole(point.n_top),
                        percent(point.share),
                        cell(point),
                        *([_gain(gains.get(point.n_top), cell)] if gains else []),
                    ]
                    for point in points
                ]
                lead = [f"{self.names.arm(MODEL_ARM)} adds"] if gains else []
                headings = ["List", "Of all", heading, *lead]
                table = self._table(f"{title} of {self.scores(key)}", headings, rows)
                yield ReportSection(tables=[table])

    def swaps(self) -> Iterator[ReportSection]:
        rows: list[Row] = [
            [
                self.scores(key),
                f"{whole(swaps.entering.n_entities)} of {whole(swaps.n_top)}",
                *map(self._rate, (swaps.entering, swaps.leaving, swaps.staying)),
                RuleOutcome.NOT_JUDGED if swaps.withheld else number(swaps.gained, signed=True),
            ]
            for key, swaps in self.worth.swap_sets.items()
        ]
        if rows:
            gained = "Total gained" if self.is_amount else "Positives gained"
            headings = ["In place of", "Swapped", "Entering", "Leaving", "Staying", gained]
            tables, sentences = [self._table("Swap sets", headings, rows)], self._against_rival()
            yield self._section("Who enters and leaves the list", "swaps", tables, sentences)

    def value_captured(self) -> Iterator[ReportSection]:
        if captured := self.worth.value_capture:
            metrics = dict.fromkeys(name for each in captured.values() for name in each)
            rows: list[Row] = [
                [self.scores(key), *(share(found.get(name)) for name in metrics)]
                for key, found in captured.items()
            ]
            yield ReportSection(tables=[self._table("Value captured", ["Scores", *metrics], rows)])

    def deciles(self) -> Iterator[ReportSection]:
        found = ["Total", "Mean"] if self.is_amount else ["Positives", "Rate"]
        headings, tables = ["Decile", "Entities", *found, "Lift", "Captured"], []
        for key, deciles in self.worth.deciles.items():
            rows: list[Row] = [
                [
                    str(each.decile),
                    whole(each.n_entities),
                    amount(each.found) if self.is_amount else f"{each.found:,.0f}",
                    self._rate(each),
                    "" if each.lift is None else f"{each.lift:.2f}",
                    "" if each.captured is None else percent(each.captured),
                ]
                for each in deciles
            ]
            scores = self.scores(key)
            tables.append(self._table(f"Deciles of {scores}", headings, rows, caption=scores))
        if tables:
            yield self._section("Deciles", "deciles", tables)

    def calibration(self) -> Iterator[ReportSection]:
        rows = [
            [self.names.arm(key), *map(percent, (each.predicted, each.observed, each.mean_gap))]
            for key, each in self.worth.calibration.items()
        ]
        if rows:
            headings = ["Scores", "Predicted", "Observed", "Mean gap"]
            tables = [self._table("Calibration", headings, rows)]
            fits: list[Row] = [
                [self.names.arm(key), number(each.slope), number(each.observed_to_expected)]
                for key, each in self.worth.calibration.items()
                if each.slope or each.observed_to_expected
            ]
            if fits:
                headings = ["Scores", "Slope", "Observed to expected"]
                tables.append(self._table("Calibration slope and ratio", headings, fits))
            yield self._section("Calibration", "calibration", tables)

    def summary(self) -> list[str]:
        """In money if there is a value model, or else in entities."""
        profit = self.worth.profit
        about = self.names.about("Money" if profit else "List", self.worth.label)
        sentences = [self._money_sentence(profit)] if profit else self._against_rival()
        return [f"{about}: {each}" for each in sentences]

    def _money_sentence(self, profit: Curves) -> str:
        """What the model's list is worth or, in a baseline, the best reference's."""
        listed = {key: list_point(points) for key, points in profit.arms.items()}
        key = MODEL_ARM if MODEL_ARM in listed else max(listed, key=lambda each: listed[each].value)
        sentence = (
            f"A list of {whole(listed[key].n_top)} by {self.scores(key)} nets {number(listed[key])}"
        )
        if self.rival and self.rival in profit.differences:
            gain = list_point(profit.differences[self.rival])
            added = "not judged" if gain.withheld else number(gain, signed=True)
            sentence += f", which is {added} against {self.scores(self.rival)}"
        if self.worth_column:
            sentence += f", with each positive worth its {self.worth_column}"
        return f"{sentence}."

    def _against_rival(self) -> list[str]:
        if not self.rival:
            return []
        swaps, against = self.worth.swap_sets[self.rival], f"Against {self.scores(self.rival)}"
        entering, leaving = swaps.entering, swaps.leaving
        if not (entering.rate and leaving.rate and swaps.gained):
            return [f"{against}, the list of {whole(swaps.n_top)} stays the same."]
        swapped = f"{whole(entering.n_entities)} of the {whole(swaps.n_top)}"
        change = f"{against}, {swapped} on the list change."
        if swaps.withheld:
            return [f"{change} The gain is not judged. {explain(swaps.withheld)}"]
        if self.is_amount:
            new, old = (figures(rate.value, rate.ci95)[0] for rate in (entering.rate, leaving.rate))
            rates, unit = f"average {new}, and those who leave {old}", "in total"
        else:
            new, old = percent(entering.rate.value), percent(leaving.rate.value)
            rates, unit = f"are {new} positive, and those who leave {old}", "positives"
        gained = with_interval(swaps.gained.value, swaps.gained.ci95, signed=True)
        return [f"{change} Those who enter {rates}: {gained} {unit}."]

    def _rate(self, group: Group) -> Cell:
        return number(group.rate) if self.is_amount else share(group.rate)

    def _table(
        self, title: str, headings: list[str], rows: Sequence[Row], caption: str = ""
    ) -> TextTable:
        title = self.names.about(title, self.worth.label, self.worth.of_class)
        return TextTable(headings, rows, title, caption)

    def _section(
        self, title: str, template: str, tables: list[TextTable], sentences: Sequence[str] = ()
    ) -> ReportSection:
        about = self.names.subject(self.worth.label, self.worth.of_class)
        template = f"evaluations/worth/{template}.html"
        return ReportSection(title, sentences, tables, about=about, template=template, block=self)


def summary(names: Names, labels: Sequence[LabelWorth]) -> Iterator[str]:
    """The few lines that follow a verdict."""
    # Where more entities would not help, the guard's own note says why.
    advised = [
        each
        for each in names.criteria
        if each.power and (each.power.entities_needed or outcome_of(each) is RuleOutcome.UNDECIDED)
    ]
    for each in advised[:_MOST_ADVICE]:
        yield f"{names.criterion(each)} against {names.arm(each.arm)}: {power_advice(each)}"
    for label in labels:
        if label.worth.of_class is None:  # A line for each class would bury the verdict.
            yield from label.summary()
    if any(label.worth.profit for label in labels):
        yield _FINDING_IS_NOT_KEEPING
    for sliced in names.slices:
        sentences = filter(None, [slices_sentence(sliced), *map(withheld_slices, sliced.columns)])
        yield f"{names.about('Slices', sliced.label)}: {' '.join(sentences)}"


def power(names: Names) -> Iterator[ReportSection]:
    rows = [
        [
            names.criterion(each),
            names.arm(each.arm),
            detectable(each),
            outcome_of(each),
            power_advice(each),
        ]
        for each in names.criteria
        if each.power
    ]
    if rows:
        headings = ["Metric", "Against", "Would pass at", "Result", "What would decide it"]
        tables = [TextTable(headings, rows, "Power", n_worded=len(headings))]
        template = "evaluations/worth/power.html"
        yield ReportSection("What this test set can show", tables=tables, template=template)


def slices(names: Names) -> Iterator[ReportSection]:
    for sliced in names.slices:
        yield ReportSection(
            "Slices",
            [slices_sentence(sliced)],
            [_slice_table(column, sliced.label, names) for column in sliced.columns],
            about=names.subject(sliced.label),
            template="evaluations/worth/slices.html",
            block=sliced,
        )


def _slice_table(column: SliceColumn, label: str, names: Names) -> TextTable:
    rows: list[Row] = [
        [
            slice_name(part.value),
            f"{part.n_entities:,}",
            " ".join(filter(None, [each.metric, each.of_class])),
            names.arm(each.arm),
            RuleOutcome.NOT_JUDGED
            if each.delta is None or each.delta_ci95 is None
            else number(Measurement(each.delta, each.delta_ci95), signed=True),
            RuleOutcome.WORSE if each.worse else "",
        ]
        for part in column.slices
        for each in part.differences
    ]
    headings = [column.column, "Entities", "Metric", "Against", "Difference", "Flag"]
    return TextTable(headings, rows, names.about(f"Exploratory slices by {column.column}", label))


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


def _gain(point: Point | None, cell: Callable[..., Cell]) -> Cell | str:
    return RuleOutcome.NOT_JUDGED if point and point.withheld else cell(point, signed=True)


def list_point(points: Sequence[Point]) -> Point:
    return next(point for point in points if point.is_list)


def power_advice(criterion: Criterion) -> str:
    """What would decide an undecided criterion. Empty for any other."""
    power = criterion.power or Power()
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


def closest_rival(names: Names, worth: Worth) -> str | None:
    """The reference whose list the model adds least to. Today's scores come before the checks."""
    declared = {each.arm for each in names.criteria}
    gains = {
        key: swaps.gained.value
        for key, swaps in worth.swap_sets.items()
        if key in declared and swaps.gained and swaps.withheld in (None, BY_ID_ORDER)
    }
    return min(gains, key=lambda key: (key in CHECKS, gains[key]), default=None)


def slices_sentence(sliced: LabelSlices) -> str:
    if sliced.reason:
        return explain(sliced.reason)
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
        f"{len(judged):,} slices judged, allowing for "
        f"{plural(sliced.allowed_for or 0, 'comparison')}."
    )


def slice_name(value: str | int | None) -> str:
    return "(empty)" if value is None else str(value)


def withheld_slices(column: SliceColumn) -> str:
    n_slices, n_targets = column.n_withheld_slices, column.n_withheld_targets
    if not n_slices:
        return ""
    slices, targets = plural(n_slices, "small slice"), plural(n_targets, "target")
    return f"Withheld from {column.column}: {slices}, with {targets}."
