"""Numbers and reasons as a reader sees them, in the report, the pages and the terminal."""

import math
from collections.abc import Mapping, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal, localcontext

from evaluations.report.schema import ComparatorBlock, Criterion, ModelReport, Report
from metrics_core.decisions import Kind
from protocols.criteria import MODEL_ARM, NOT_APPLICABLE
from protocols.rules import Slice
from tessera_core.learners import CHECKS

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
# A criterion that passed, that failed, and that has no model yet.
_OUTCOMES: dict[Kind, tuple[str, str, str]] = {
    "superiority": ("Better", "Not better", "To beat"),
    "non_inferiority": ("No worse", "Worse", "To keep up with"),
    "equivalence": ("Equivalent", "Not equivalent", "To match"),
}

_OPEN_RESULTS = {
    *("interval_overlaps_zero", "interval_overlaps_margin", "interval_overlaps_margins"),
    "depends_on_id_order",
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
    "negative_outcomes": "Some outcomes are negative, so a share of their total has no meaning.",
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
    "internal_error": "Tessera failed here. The service log has the cause.",
}


def explain(reason: str) -> str:
    return REASONS.get(reason, f"{reason.replace('_', ' ').capitalize()}.")


def title(outcome: str, claim: str) -> str:
    """For a protocol's verdict or, where there is none, the gate's status."""
    return (OVERALL | GATE | _CLAIMED.get(claim, {}))[outcome]


def title_of(report: Report) -> str:
    if report.verdict:
        return title(report.verdict.overall, report.verdict.claim)
    assert isinstance(report, ModelReport)
    return GATE[report.gates[0].status]


def rule_in_words(kind: Kind, margin: float) -> str:
    """What the model must be."""
    return {
        "superiority": f"better by more than {margin:g}" if margin else "better",
        "non_inferiority": f"no worse, within {margin:g}",
        "equivalence": f"equivalent, within {margin:g}",
    }[kind]


def slice_in_words(part: Slice) -> str:
    return f"where {part.column} is {part.value}"


def is_unjudged(criterion: Criterion) -> bool:
    """Whether something in the inputs kept it from a result. An open result is still a result."""
    if criterion.decision in ("PASS", "FAIL") or criterion.reason in (None, NOT_APPLICABLE):
        return False
    return criterion.reason not in _OPEN_RESULTS


def outcome_of(criterion: Criterion) -> str:
    passed, failed, awaited = _OUTCOMES[criterion.kind]
    if criterion.decision == "INSUFFICIENT_EVIDENCE":
        return "Not judged" if is_unjudged(criterion) else "Undecided"
    if criterion.is_loss:
        return "Worse"
    if criterion.decision:
        return passed if criterion.decision == "PASS" else failed
    if criterion.reason:
        return "Not applicable" if criterion.reason == NOT_APPLICABLE else "Not judged"
    return awaited


def check_name(check: str) -> str:
    return f"the {check} check"


def arm_names(comparators: Sequence[ComparatorBlock] | None) -> dict[str, str]:
    checks: dict[str, str] = {check: check_name(check) for check in CHECKS}
    return checks | {block.arm: block.name for block in comparators or ()}


def all_arm_names(report: Report) -> dict[str, str]:
    """Those of the references, and of the model if there is one."""
    model = {MODEL_ARM: report.model.name} if isinstance(report, ModelReport) else {}
    return arm_names(report.comparators) | model


def with_class(label: str | None, of_class: str | None) -> str:
    return ": ".join(filter(None, [label, of_class]))


def gate_sentence(report: Report) -> str:
    """Empty for a baseline, which has no gate."""
    if not isinstance(report, ModelReport):
        return ""
    [gate] = report.gates
    if gate.status == "passed":
        model, reference = report.model.name, check_name(gate.reference)
        return f"G1 passed: {model} holds its own against {reference}, and may be promoted."
    names = {label.label: label.name for label in report.evaluation_basis.labels}
    labels = [names[each.label] for each in gate.labels if each.reason == gate.reason]
    return f"{GATE[gate.status]} on {listed(labels)}. {explain(str(gate.reason))}"


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def masked_in_words(counts: Mapping[str, int]) -> str:
    why = {
        "empty_value": "with no outcome",
        "not_matured": "too recent for the outcome to be known",
        "not_active": "with no recent event",
        "outside_time_range": "outside the time range",
        "not_known_at_test_from": "whose outcome was not known when testing starts",
    }
    return listed([f"{count:,} targets {why[reason]}" for reason, count in counts.items()])


def share(part: int, whole: int) -> str:
    """Rounded down, so that a shortfall never reads as 100%."""
    return f"{1000 * part // whole / 10:g}%"


def duration(seconds: float) -> str:
    units = (("day", 86_400), ("hour", 3_600), ("minute", 60))
    unit, size = next((each for each in units if seconds >= each[1]), ("second", 1))
    return plural(round(seconds / size), unit)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def figures(value: float, ci95: Sequence[float], *, signed: bool = False) -> tuple[str, str, str]:
    """A value and its bounds, to the precision that the interval's width deserves.

    Bounds round outwards, so that an interval never looks more decisive than it is.
    """
    low, high = ci95
    half_width = high / 2 - low / 2
    places = min(max(1 - math.floor(math.log10(half_width)), 0), 12) if half_width else 3

    def rounded(number: float, rounding: str) -> str:
        with localcontext(rounding=rounding):
            style = ".3e" if abs(number) >= 1e15 else f",.{places}f"
            return format(Decimal(repr(number)), f"{'+' if signed else ''}z{style}")

    return rounded(value, ROUND_HALF_EVEN), rounded(low, ROUND_FLOOR), rounded(high, ROUND_CEILING)


def with_interval(value: float, ci95: Sequence[float], *, signed: bool = False) -> str:
    return "{} [{}, {}]".format(*figures(value, ci95, signed=signed))
