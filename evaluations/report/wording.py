"""A report's arms, criteria and gate as a reader sees them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from evaluations.report.schema import (
    ComparatorBlock,
    Criterion,
    LabelBasis,
    ModelBlock,
    ModelReport,
    Report,
    Standing,
    Weighting,
)
from metrics_core.blocks import Measurement
from metrics_core.decisions import BY_ID_ORDER, Kind
from protocols.criteria import MODEL_ARM, NOT_APPLICABLE
from protocols.rules import Slice
from tessera_core.learners import CHECKS
from tessera_core.wording import GATE, RuleOutcome, explain, listed, title

ScoreBlock = ModelBlock | ComparatorBlock
Judged = TypeVar("Judged", bound=Criterion)

# A criterion that passed, that failed, and that has no model yet.
_OUTCOMES: dict[Kind, tuple[RuleOutcome, ...]] = {
    "superiority": (RuleOutcome.BETTER, RuleOutcome.NOT_BETTER, RuleOutcome.TO_BEAT),
    "non_inferiority": (RuleOutcome.NO_WORSE, RuleOutcome.WORSE, RuleOutcome.TO_KEEP_UP_WITH),
    "equivalence": (RuleOutcome.EQUIVALENT, RuleOutcome.NOT_EQUIVALENT, RuleOutcome.TO_MATCH),
}

_OPEN_RESULTS = {
    *("interval_overlaps_zero", "interval_overlaps_margin", "interval_overlaps_margins"),
    BY_ID_ORDER,
}


def title_of(report: Report) -> str:
    if report.verdict:
        return title(report.verdict.overall, report.verdict.claim)
    assert isinstance(report, ModelReport)
    return GATE[report.gates[0].status]


def slice_in_words(part: Slice) -> str:
    return f"where {part.column} is {part.value}"


def with_slice(words: str, part: Slice | None) -> str:
    return f"{words} {slice_in_words(part)}" if part else words


def is_unjudged(criterion: Criterion) -> bool:
    """Whether something in the inputs kept it from a result. An open result is still a result."""
    if criterion.decision in ("PASS", "FAIL") or criterion.reason in (None, NOT_APPLICABLE):
        return False
    return criterion.reason not in _OPEN_RESULTS


def outcome_of(criterion: Criterion) -> RuleOutcome:
    if criterion.reason == NOT_APPLICABLE:
        return RuleOutcome.NOT_APPLICABLE
    if is_unjudged(criterion):
        return RuleOutcome.NOT_JUDGED
    if criterion.decision == "INSUFFICIENT_EVIDENCE":
        return RuleOutcome.UNDECIDED
    passed, failed, awaited = _OUTCOMES[criterion.kind]
    outcome = {"PASS": passed, "FAIL": failed, None: awaited}[criterion.decision]
    return RuleOutcome.WORSE if criterion.is_loss else outcome


def counted(criteria: Iterable[Judged]) -> list[Judged]:
    return [criterion for criterion in criteria if criterion.reason != NOT_APPLICABLE]


def is_tied(standing: Standing) -> bool:
    """Whether it cannot be told from the first, though it could be judged."""
    return not (standing.is_behind or any(map(is_unjudged, standing.criteria)))


def unjudged_in_words(report: Report) -> list[str]:
    """Why criteria have no result, unless a warning with the same reason says it in more detail."""
    warned = {each.reason for each in report.warnings}
    criteria = report.verdict.criteria if report.verdict else []
    reasons = dict.fromkeys(each.reason for each in criteria if is_unjudged(each))
    return [explain(str(reason)) for reason in reasons if reason not in warned]


def check_name(check: str) -> str:
    return f"the {check} check"


def arm_names(comparators: Sequence[ComparatorBlock] | None) -> dict[str, str]:
    checks: dict[str, str] = {check: check_name(check) for check in CHECKS}
    return checks | {block.arm: block.name for block in comparators or ()}


def with_class(label: str | None, of_class: str | None) -> str:
    return ": ".join(filter(None, [label, of_class]))


def gate_sentence(report: Report) -> str:
    """Empty for a baseline, which has no gate."""
    if not isinstance(report, ModelReport):
        return ""
    [gate] = report.gates
    if gate.status == "passed":
        model, reference = report.model.name, check_name(gate.reference)
        return f"G1 passed: {model} holds its own against {reference}."
    names = {label.label: label.name for label in report.evaluation_basis.labels}
    labels = [names[each.label] for each in gate.labels if each.reason == gate.reason]
    return f"{GATE[gate.status]} on {listed(labels)}. {explain(str(gate.reason))}"


def whole(count: float) -> str:
    """Weights can make a count of entities a fraction."""
    return f"{count:,.0f}"


def weights_in_words(labels: Sequence[LabelBasis]) -> list[str]:
    return [
        f"{label.name} is {weighting_in_words(label.weights, label.n_entities)}"
        for label in labels
        if label.weights
    ]


def weighting_in_words(weights: Weighting, n_entities: int) -> str:
    return (
        f"weighted by {weights.column}: {n_entities:,} test entities stand for "
        f"{whole(weights.weighted_entities)}, and tell as much as "
        f"{whole(weights.effective_entities)} of equal weight. Metrics, lists and figures are "
        "about those they stand for."
    )


def masked_in_words(counts: Mapping[str, int]) -> str:
    why = {
        "empty_value": "with no outcome",
        "zero_weight": "with a weight of 0",
        "not_matured": "too recent for the outcome to be known",
        "not_active": "with no recent event",
        "outside_time_range": "outside the time range",
        "not_known_at_test_from": "whose outcome was not known when testing starts",
    }
    return listed([f"{count:,} targets {why[reason]}" for reason, count in counts.items()])


class Names:
    """A report, with what a reader calls its arms and labels."""

    def __init__(self, report: Report) -> None:
        self.report = report
        self.criteria = report.verdict.criteria if report.verdict else []
        self.lists = report.decision_metrics.labels if report.decision_metrics else []
        graded = report if isinstance(report, ModelReport) else None
        self.compared = graded.beats_baseline_at_margin if graded else []
        self.slices = graded.slices if graded else []
        self.leaderboard = graded.leaderboard if graded else None
        self.files: dict[str, ScoreBlock] = {MODEL_ARM: graded.model} if graded else {}
        self.files |= {block.arm: block for block in report.comparators or ()}
        self.arms = arm_names([]) | {key: block.name for key, block in self.files.items()}
        self.labels = {each.label: each.name for each in report.evaluation_basis.labels}

    def measurements(self) -> dict[tuple[str, str | None], dict[str, dict[str, Measurement | str]]]:
        """By label and class, arm, and metric: its value, or the reason why it has none."""
        found: dict[tuple[str, str | None], dict[str, dict[str, Measurement | str]]]
        found = defaultdict(lambda: defaultdict(dict))
        for arm, file in self.files.items():
            for entry in file.labels:
                found[entry.label, None][arm] |= {
                    **(entry.metrics or {}),
                    **entry.undefined_metrics,
                }
        for block in self.report.baselines:
            for check in block.labels:
                found[check.label, None][block.arm] |= check.metrics or {}
        for ranked in self.lists:
            for arm, estimates in (ranked.arms or {}).items():
                undefined = ranked.undefined_metrics.get(arm, {})
                found[ranked.label, ranked.of_class][arm] |= {**estimates, **undefined}
        return found

    def scores(self, key: str, label: str) -> str:
        """An arm whose figures are not about everyone says so."""
        entries = self.files[key].labels if key in self.files else ()
        partial = any(each.n_covered != each.n_targets for each in entries if each.label == label)
        return f"{self.arm(key)} (on the entities it covers)" if partial else self.arm(key)

    def arm(self, key: str) -> str:
        return self.arms.get(key, key)

    def subject(self, label: str, of_class: str | None = None) -> str:
        return with_class(self.labels[label], of_class)

    def about(self, words: str, label: str, of_class: str | None = None) -> str:
        """With the label and the class, where the report has several."""
        about = self.subject(label, of_class) if len(self.labels) > 1 else of_class
        return f"{words} ({about})" if about else words

    def criterion(self, criterion: Criterion) -> str:
        """Its metric, and whatever else tells it from others against the same reference."""
        metric = self.about(criterion.metric, criterion.label, criterion.of_class)
        return with_slice(metric, criterion.slice)
