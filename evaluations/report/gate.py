"""G1: a model cannot be promoted if it falls short of the reference model.

It reads nothing but the primary metric of the model and of that check, so no comparator, margin or
band can move it.
"""

from evaluations.arms import HoldOut
from evaluations.grading import GradedLabel
from evaluations.report.schema import Gate, GateLabel, GateStatus
from metrics_core.blocks import Measurement
from metrics_core.registry import primary_metric
from metrics_core.results import Difference
from protocols.criteria import GATE_REFERENCE, MODEL_ARM

MIN_DELTA = -0.01
MIN_LOWER_BOUND = -0.03

_ONLY_THE_GUARDS = "widened_by_guards"
_FIRST_TO_EXCUSE = 4  # The engine. Reports of earlier ones must come out as they did.


def not_evaluated(hold_out: HoldOut, reason: str) -> GateLabel:
    metric = primary_metric(hold_out.task)
    return GateLabel(label=hold_out.label.id, metric=metric, status="not_evaluated", reason=reason)


def gate_label(graded: GradedLabel, engine: str) -> GateLabel:
    metric = primary_metric(graded.hold_out.task)
    difference = graded.grading.difference(MODEL_ARM, GATE_REFERENCE, metric)
    status, reason = judge(difference)
    if reason == _ONLY_THE_GUARDS and int(engine) < _FIRST_TO_EXCUSE:
        status, reason = "failed", "lower_bound_too_low"
    entry = GateLabel(label=graded.label_id, metric=metric, status=status, reason=reason)
    if delta := Measurement.of(difference):
        entry.model = Measurement.of(difference.first)
        entry.reference = Measurement.of(difference.second)
        entry.delta, entry.delta_ci95 = delta.value, delta.ci95
    return entry


def judge(difference: Difference) -> tuple[GateStatus, str | None]:
    if difference.withheld or difference.value is None:
        return "not_evaluated", difference.withheld
    if difference.value < MIN_DELTA:
        return "failed", "below_reference"
    if difference.decide(-MIN_LOWER_BOUND, "non_inferiority").outcome != "PASS":
        plain = difference.unguarded.lower if difference.unguarded else None
        if plain is not None and plain >= MIN_LOWER_BOUND:
            return "not_evaluated", _ONLY_THE_GUARDS
        return "failed", "lower_bound_too_low"
    return "passed", None


def g1(labels: list[GateLabel]) -> Gate:
    """The worst of its labels."""
    worst = min(labels, key=lambda each: ("failed", "not_evaluated", "passed").index(each.status))
    return Gate(
        gate="G1",
        status=worst.status,
        reason=worst.reason,
        reference=GATE_REFERENCE,
        min_delta=MIN_DELTA,
        min_lower_bound=MIN_LOWER_BOUND,
        labels=labels,
    )
