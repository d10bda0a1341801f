"""Outcomes, reasons and numbers as a reader sees them, in evaluations, backtests and suites."""

import math
from collections.abc import Mapping, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal, localcontext
from enum import StrEnum

from metrics_core.decisions import Kind

INTERNAL_ERROR = "internal_error"


class RuleOutcome(StrEnum):
    """How a rule came out."""

    BETTER = "Better"
    NO_WORSE = "No worse"
    EQUIVALENT = "Equivalent"
    NOT_BETTER = "Not better"
    WORSE = "Worse"
    NOT_EQUIVALENT = "Not equivalent"
    UNDECIDED = "Undecided"
    NOT_JUDGED = "Not judged"
    NOT_APPLICABLE = "Not applicable"
    # With no model yet.
    TO_BEAT = "To beat"
    TO_KEEP_UP_WITH = "To keep up with"
    TO_MATCH = "To match"
    # In a suite, where the rule is shown beside it.
    PASS = "Pass"
    FAIL = "Fail"


OVERALL = {
    "pass": "Proven better",
    "fail": "Not better",
    "inconclusive": "Not proven",
    "bar_only": "The bar to clear",
}
GATE = {"passed": "G1 passed", "failed": "G1 failed", "not_evaluated": "G1 was not evaluated"}

# Where a protocol's claim is not that the model is better.
_CLAIMED = {
    "non_inferiority": {"pass": "Proven no worse", "fail": "Worse"},
    "equivalence": {"pass": "Proven equivalent", "fail": "Not equivalent"},
    "mixed": {"pass": "Every rule passed", "fail": "A rule failed"},
}

_ABOVE = "The whole interval is on the better side of {}."
_BELOW = "None of the interval is on the better side of {}."
_ACROSS = "The interval reaches across {}, so the data cannot tell."
REASONS = {
    "difference_above_zero": _ABOVE.format("zero"),
    "difference_above_margin": _ABOVE.format("the margin"),
    "difference_below_zero": _BELOW.format("zero"),
    "difference_below_margin": _BELOW.format("the margin"),
    "interval_overlaps_zero": _ACROSS.format("zero"),
    "interval_overlaps_margin": _ACROSS.format("the margin"),
    "lower_bound_above_margin": "At worst, the model falls short by no more than the margin.",
    "upper_bound_below_margin": "Even at best, the model falls short by more than the margin.",
    "interval_within_margins": "The whole interval is within the margin, on both sides of zero.",
    "interval_outside_margins": "None of the interval is within the margin.",
    "interval_overlaps_margins": _ACROSS.format("a margin"),
    "slice_too_thin": (
        "Fewer than 30 test entities are in this slice. Check that the rule spells its value as "
        "the file does."
    ),
    "negative_outcomes": "Some outcomes are negative, and this metric is for amounts from 0 up.",
    "forecasts_not_positive": (
        "A forecast is below 0, or is 0 where the outcome is not, so its deviance is infinite. "
        "Raise such forecasts to the least that you would expect, or use `normalized_gini`."
    ),
    "no_value_to_capture": "Every entity's latest outcome is zero.",
    "no_list_criterion": "A multiclass label has these figures when a list metric is a criterion.",
    "slice_not_measured": "This slice was not measured.",
    "insufficient_support": "There are too few entities, or too few of one outcome, to judge.",
    "list_covers_everyone": "The list holds every entity, so no ranking can beat another.",
    "low_coverage": "The comparator covers less of the test set than the protocol requires.",
    "comparator_looks_inverted": (
        "The comparator ranks worse than chance, so its scores may run backwards."
    ),
    "comparator_looks_misscaled": (
        "The comparator's scores seem to be in other units than the outcome. Convert them."
    ),
    "late_scores": "One file's rows come just too late for their targets, so older ones stand in.",
    "score_is_confidence": "One file's scores look like the confidence in a predicted class.",
    "only_the_listed": "The comparator has the same score for every target that it covers.",
    "not_a_list": "The comparator does not say both yes and no to the entities' latest targets.",
    "no_features": (
        "There is nothing for a reference check to learn from. Add a source of events, or "
        "`feature_columns` to the label, and build again."
    ),
    "insufficient_label_support": (
        "The train split has too few targets, or too few of one outcome, to fit a reference check. "
        "Build with a larger train split."
    ),
    "openmp_missing": (
        "LightGBM needs the OpenMP library (libgomp1 or libomp). Install it on the server, and "
        "evaluate again with another seed."
    ),
    "below_reference": "The model is more than 0.01 below the reference model. Improve it.",
    "lower_bound_too_low": (
        "The model could be more than 0.03 below the reference model. A larger test split may "
        "settle it."
    ),
    "widened_by_guards": (
        "The model is level with the reference model on this data, but the guards leave too much "
        "room to prove that."
    ),
    "no_time_with_both_classes": "No prediction time has both positives and negatives.",
    "depends_on_id_order": "The result rests on how tied scores happen to be ordered by entity id.",
    "comparator_not_selected": "The protocol declares this comparator, but it was left out.",
    "point_in_time_violation": "The comparator has rows scored after the targets they would serve.",
    "not_applicable": "This metric or comparator does not apply to this kind of label.",
    "no_positive_entities": "No entity's latest target is positive.",
    "no_positive_targets": "No target is positive.",
    "no_negative_targets": "No target is negative.",
    "no_covered_targets": "The scores cover none of the test targets. Check that the ids match.",
    "constant_target": "Every target has the same value.",
    "scores_not_probabilities": "This metric needs scores from 0 to 1.",
    "too_many_prediction_times": "The targets do not share a few prediction times.",
    "not_finite": "The numbers are too large to compute with.",
    "interval_unbounded": "There are too few cases to bound this quantile on both sides.",
    "no_observations": "No case has a result in both runs.",
    "missingness_exceeds_policy": "More pairs are missing than the rule accepts.",
    "missingness_unbounded": (
        "This method cannot bound missing pairs. Resolve them, or give the rule a "
        "`max_missing_fraction` to accept them as missing at random."
    ),
    "interval_unavailable": "There is no interval: AUC needs both positive and negative labels.",
    INTERNAL_ERROR: "Tessera failed here. The service log has the cause.",
}
# Reasons that mean something narrower there.
IN_A_PERIOD = {
    "no_targets_in_period": "The label has no test target in the period.",
    "insufficient_label_support": "Too few outcomes were known at the origin to fit a check.",
    "no_covered_targets": "It has no score dated early enough for any target there.",
    "low_coverage": "The reference covers less of the targets than the protocol requires.",
}
IN_A_SUITE = {
    "lower_bound_above_margin": "Even the worse end of the interval is within the margin.",
    "upper_bound_below_margin": "Even the better end of the interval is beyond the margin.",
    "insufficient_support": (
        "The bootstrap needs at least 30 cases or groups, and for AUC 30 with each label."
    ),
}


def explain(reason: str, narrower: Mapping[str, str] | None = None) -> str:
    known = (narrower or {}).get(reason) or REASONS.get(reason)
    return known or f"{reason.replace('_', ' ').capitalize()}."


def title(outcome: str, claim: str) -> str:
    """For a protocol's verdict or, where there is none, the gate's status."""
    return (OVERALL | GATE | _CLAIMED.get(claim, {}))[outcome]


def rule_in_words(kind: Kind, margin: float) -> str:
    """What the model must be."""
    return {
        "superiority": f"better by more than {margin:g}" if margin else "better",
        "non_inferiority": f"no worse, within {margin:g}",
        "equivalence": f"equivalent, within {margin:g}",
    }[kind]


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def share(part: int, whole: int) -> str:
    """Rounded down, so that a shortfall never reads as 100%."""
    return f"{1000 * part // whole / 10:g}%"


def duration(seconds: float) -> str:
    units = (("day", 86_400), ("hour", 3_600), ("minute", 60))
    unit, size = next((each for each in units if seconds >= each[1]), ("second", 1))
    return plural(round(seconds / size), unit)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def amount(value: float, *, signed: bool = False) -> str:
    """To about two significant figures, or to the unit."""
    places = max(1 - math.floor(math.log10(abs(value))), 0) if value else 0
    return f"{value:{'+' if signed else ''}z,.{min(places, 12)}f}"


def percent(share: float) -> str:
    return f"{share:.1%}"


def rounded(
    number: Decimal,
    places: int,
    rounding: str = ROUND_HALF_EVEN,
    *,
    signed: bool,
    grouped: bool = True,
) -> str:
    with localcontext(rounding=rounding):
        style = ".3e" if abs(number) >= 10**15 else f"{',' if grouped else ''}.{places}f"
        return format(number, f"{'+' if signed else ''}z{style}")


def figures(value: float, ci95: Sequence[float], *, signed: bool = False) -> tuple[str, str, str]:
    """A value and its bounds, to the precision that the interval's width deserves.

    Bounds round outwards, so that an interval never looks more decisive than it is.
    """
    low, high = ci95
    half_width = high / 2 - low / 2
    places = min(max(1 - math.floor(math.log10(half_width)), 0), 12) if half_width else 3

    def shown(number: float, rounding: str) -> str:
        return rounded(Decimal(repr(number)), places, rounding, signed=signed)

    return shown(value, ROUND_HALF_EVEN), shown(low, ROUND_FLOOR), shown(high, ROUND_CEILING)


def with_interval(value: float, ci95: Sequence[float], *, signed: bool = False) -> str:
    return "{} [{}, {}]".format(*figures(value, ci95, signed=signed))


def margin_lines(kind: Kind, margin: float | None, *, higher_is_better: bool) -> list[float]:
    """Where a plot of the difference draws a rule's margin."""
    if not margin:
        return []
    better = margin if higher_is_better else -margin
    return {
        "superiority": [better],
        "non_inferiority": [-better],
        "equivalence": [-better, better],
    }[kind]
