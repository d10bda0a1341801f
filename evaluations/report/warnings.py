"""What a careful reader should know before trusting one label's numbers."""

from collections.abc import Iterator

from evaluations.grading import GradedLabel
from evaluations.inputs import Inputs
from evaluations.report.cautions import SQUARED_ERRORS, cautions, heavy_tail_in_words
from evaluations.report.schema import LabelSlices, SliceDifference, Warning
from evaluations.report.worth import slice_name
from evaluations.score_doubts import turned_round
from metrics_core.blocks import Measurement
from metrics_core.registry import primary_metric
from metrics_core.results import Difference
from protocols.criteria import GATE_REFERENCE, MODEL_ARM
from protocols.rules import Rule
from tessera_core.remedies import Remedy
from tessera_core.wording import listed, with_interval

NEAR_PERFECT = 0.99
_MOST_NAMED = 3
_RANKS_AMOUNTS = "normalized_gini"


def label_warnings(inputs: Inputs, graded: GradedLabel) -> list[Warning]:
    of_the_inputs = cautions(inputs.dataset, graded.hold_out, graded.arms)
    found = [
        *((each.reason, each.message) for each in of_the_inputs),
        *_pooling_disagrees(inputs, graded),
        *_backwards(graded),
        *_near_perfect(graded),
        *_id_order_matters(graded),
        *_heavy_tail(inputs, graded),
    ]
    name = graded.hold_out.label.name
    return [Warning(reason, f"On {name}, {words}") for reason, words in found]


def model_remedies(graded: GradedLabel) -> list[Remedy]:
    return [turned_round(graded.arms[MODEL_ARM])] if graded.model_looks_inverted else []


def _backwards(graded: GradedLabel) -> Iterator[tuple[str, str]]:
    if graded.model_looks_inverted:
        yield (
            "model_looks_inverted",
            f"{graded.arms[MODEL_ARM].name} ranks worse than chance, so its scores may run "
            "backwards. It is judged as it is.",
        )


def slice_warnings(graded: GradedLabel, sliced: LabelSlices) -> list[Warning]:
    """For a loss that the whole test set hides."""

    def is_news(found: SliceDifference) -> bool:
        compared = MODEL_ARM, found.arm, found.metric
        whole = graded.grading.difference(*compared, of_class=found.of_class)
        return found.worse and not whole.is_worse()

    places = []
    for column in sliced.columns:
        for part in column.slices:
            if arms := dict.fromkeys(each.arm for each in part.differences if is_news(each)):
                references = listed([graded.arms[arm].name for arm in arms])
                places.append(
                    f"than {references} where {column.column} is {slice_name(part.value)}"
                )
    if not places:
        return []
    if len(places) > _MOST_NAMED:
        places[_MOST_NAMED - 1 :] = [f"in {len(places) - _MOST_NAMED + 1:,} more slices"]
    message = (
        f"On {graded.hold_out.label.name}, {graded.arms[MODEL_ARM].name} is worse "
        f"{listed(places)}, even allowing for the number of comparisons. Slices are exploratory, "
        "and only a rule on one counts in the verdict."
    )
    return [Warning("worse_in_slice", message)]


def _pooling_disagrees(inputs: Inputs, graded: GradedLabel) -> Iterator[tuple[str, str]]:
    if not (graded.candidate and graded.has("auc_within_time")):
        return
    rules = {
        each.arm: each.rule
        for each in inputs.requirements(graded.label_id)
        if each.metric == "auc" and not each.rule.slice
    }
    for key, arm in graded.arms.items():
        if key == MODEL_ARM:
            continue
        pooled = graded.grading.difference(MODEL_ARM, key, "auc")
        within = graded.grading.difference(MODEL_ARM, key, "auc_within_time")
        if pooled.withheld or within.withheld:
            continue
        rule = rules.get(key) or inputs.default_rule("auc")
        if len({each.decide(rule.margin, rule.kind).outcome for each in (pooled, within)}) > 1:
            yield (
                "pooled_and_within_time_disagree",
                f"the AUC of {graded.arms[MODEL_ARM].name} against {arm.name} is "
                f"{_standing(pooled, rule)} with all prediction times pooled, but "
                f"{_standing(within, rule)} within each time. Pooling rewards tracking the "
                "base rate, which no single list uses.",
            )


def _standing(difference: Difference, rule: Rule) -> str:
    passed, failed = {
        "superiority": ("better", "not better by the margin" if rule.margin else "no better"),
        "non_inferiority": ("no worse within the margin", "worse by more than the margin"),
        "equivalence": ("equivalent", "not equivalent"),
    }[rule.kind]
    outcome = difference.decide(rule.margin, rule.kind).outcome
    words = {"PASS": passed, "FAIL": failed}.get(outcome, "undecided")
    delta = Measurement.of(difference)
    return f"{words} ({with_interval(delta.value, delta.ci95, signed=True)})" if delta else words


def _near_perfect(graded: GradedLabel) -> Iterator[tuple[str, str]]:
    metric = primary_metric(graded.hold_out.task)
    values = {key: graded.grading.metric(key, metric).value for key in graded.arms}
    reference = values.get(GATE_REFERENCE)
    for key, value in values.items():
        if value is None:
            continue
        # Halving a well-fitted model's shortfall seldom comes from a better method alone.
        far_ahead = reference is not None and 1 - value < (1 - reference) / 2
        if value >= NEAR_PERFECT or far_ahead:
            how = "is almost perfect" if value >= NEAR_PERFECT else "is far ahead of the gbdt check"
            yield _leak(graded.arms[key].name, how, metric, value)
        # A leaked amount in other units has a poor R², and still ranks perfectly.
        elif graded.has(_RANKS_AMOUNTS) and (
            (ranks := graded.grading.metric(key, _RANKS_AMOUNTS).value or 0) >= NEAR_PERFECT
        ):
            yield _leak(graded.arms[key].name, "is almost perfect", _RANKS_AMOUNTS, ranks)


def _leak(name: str, how: str, metric: str, value: float) -> tuple[str, str]:
    advice = "Check that its scores were computed without the outcome."
    return "suspected_label_leak", f"{name} {how} ({metric} {value:.3f}). {advice}"


def _heavy_tail(inputs: Inputs, graded: GradedLabel) -> Iterator[tuple[str, str]]:
    required = inputs.requirements(graded.label_id) if graded.candidate else []
    undecided = (
        each
        for each in required
        if each.metric in SQUARED_ERRORS and graded.has(each.metric) and each.arm in graded.arms
        if graded.grading.difference(MODEL_ARM, each.arm, each.metric)
        .decide(each.rule.margin, each.rule.kind)
        .reason.startswith("interval_overlaps")
    )
    if any(undecided) and (metrics := graded.hold_out.metrics_for_its_tail):
        yield "heavy_tail", heavy_tail_in_words(metrics)


def _id_order_matters(graded: GradedLabel) -> Iterator[tuple[str, str]]:
    for key, arm in graded.arms.items():
        moved = {
            metric.name: None
            for metric in graded.decision_metrics
            for of_class in graded.ranked_classes
            if (cut := graded.grading.cut(key, metric.name, of_class=of_class))
            and cut.id_order_matters
        }
        if moved:
            yield (
                "id_order_matters",
                f"{arm.name} ties many entities where the list ends, and breaking the tie by id "
                f"moved {listed(list(moved))} by more than chance would. The report also gives "
                "each with the tie shared evenly.",
            )
