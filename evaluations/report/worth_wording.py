"""The figures of a verdict's worth in words, for the page and the terminal alike."""

import math

from evaluations.report.schema import Criterion, Report
from evaluations.report.wording import explain, figures, with_interval
from evaluations.report.worth_schema import (
    BY_ID_ORDER,
    LabelSlices,
    SliceColumn,
    SwapSet,
    Worth,
)
from metrics_core.registry import find_metric
from tessera_core.learners import CHECKS

FINDING_IS_NOT_KEEPING = (
    "Finding a churner is not the same as keeping one: the value per positive must allow for how "
    "often a contact changes anything."
)
_NEVER = {
    "difference_at_bar": "The difference sits on the rule's bar, so no test set would decide it.",
    "insufficient_support": "One outcome never occurs here, so no size can be worked out.",
}


def amount(value: float, *, signed: bool = False) -> str:
    """To about two significant figures, or to the unit."""
    places = max(1 - math.floor(math.log10(abs(value))), 0) if value else 0
    return f"{value:{'+' if signed else ''}z,.{min(places, 12)}f}"


def percent(share: float) -> str:
    return f"{share:.1%}"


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
