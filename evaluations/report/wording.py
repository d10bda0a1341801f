"""A report's arms, criteria and gate as a reader sees them."""

from collections.abc import Mapping, Sequence

from evaluations.report.schema import ComparatorBlock, Criterion, ModelReport, Report
from metrics_core.decisions import BY_ID_ORDER, Kind
from protocols.criteria import MODEL_ARM, NOT_APPLICABLE
from protocols.rules import Slice
from tessera_core.learners import CHECKS
from tessera_core.wording import GATE, RuleOutcome, explain, listed, title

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


def is_unjudged(criterion: Criterion) -> bool:
    """Whether something in the inputs kept it from a result. An open result is still a result."""
    if criterion.decision in ("PASS", "FAIL") or criterion.reason in (None, NOT_APPLICABLE):
        return False
    return criterion.reason not in _OPEN_RESULTS


def outcome_of(criterion: Criterion) -> RuleOutcome:
    passed, failed, awaited = _OUTCOMES[criterion.kind]
    if criterion.decision == "INSUFFICIENT_EVIDENCE":
        return RuleOutcome.NOT_JUDGED if is_unjudged(criterion) else RuleOutcome.UNDECIDED
    if criterion.is_loss:
        return RuleOutcome.WORSE
    if criterion.decision:
        return passed if criterion.decision == "PASS" else failed
    if criterion.reason:
        return (
            RuleOutcome.NOT_APPLICABLE
            if criterion.reason == NOT_APPLICABLE
            else RuleOutcome.NOT_JUDGED
        )
    return awaited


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
        return f"G1 passed: {model} holds its own against {reference}, and may be promoted."
    names = {label.label: label.name for label in report.evaluation_basis.labels}
    labels = [names[each.label] for each in gate.labels if each.reason == gate.reason]
    return f"{GATE[gate.status]} on {listed(labels)}. {explain(str(gate.reason))}"


def masked_in_words(counts: Mapping[str, int]) -> str:
    why = {
        "empty_value": "with no outcome",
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
        self.slices = report.slices if isinstance(report, ModelReport) else []
        model = {MODEL_ARM: report.model.name} if isinstance(report, ModelReport) else {}
        self.arms = arm_names(report.comparators) | model
        self.labels = {each.label: each.name for each in report.evaluation_basis.labels}
        self._tasks = {each.label: each.task for each in report.evaluation_basis.labels}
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
        return f"{metric} {slice_in_words(criterion.slice)}" if criterion.slice else metric

    def is_amount(self, label: str) -> bool:
        return self._tasks[label] == "regression"
