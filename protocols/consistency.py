"""Whether a protocol's terms make sense together, and for its labels."""

from collections import Counter
from collections.abc import Sequence

from metrics_core.registry import NET_VALUE, find_metric
from protocols.criteria import MODEL_ARM, comparators_apply, criterion_applies
from protocols.models import Protocol
from protocols.rules import Requirement, Rule, Slice
from protocols.terms import MOST_COMPARATORS
from tessera_core.datasets.models import Label
from tessera_core.errors import InvalidArgument
from tessera_core.learners import CHECKS
from tessera_core.tables.columns import column_key


def check_terms(protocol: Protocol, labels: Sequence[Label]) -> None:
    if len(protocol.comparator_ids) + len(protocol.terms["comparator_slots"]) > MOST_COMPARATORS:
        raise InvalidArgument(
            "too_many_comparators",
            f"A protocol names at most {MOST_COMPARATORS} comparators, its slots included.",
        )
    for slot in protocol.terms["comparator_slots"]:
        if slot in (MODEL_ARM, "dataset", *CHECKS) or slot.startswith("cmp_"):
            raise InvalidArgument(
                "slot_name_reserved", f"{slot!r} could be taken for another arm. Rename the slot."
            )
    if NET_VALUE in protocol.named_metrics and not protocol.terms.get("value_model"):
        raise InvalidArgument(
            "value_model_required",
            f"{NET_VALUE} needs a `value_model`: the value of a positive, and a contact's cost.",
        )
    for label in labels:
        _require_a_criterion(label, protocol.terms["metrics"], protocol.references)
    for column in protocol.terms["slices"]:
        if not any(label.has_slice_column(column) for label in labels):
            raise InvalidArgument(
                "slice_not_in_label",
                f"No label has {column!r} among its `slice_columns`. Define one that has.",
            )
    for column in protocol.terms["reference_groups"]:
        if column not in protocol.terms["slices"]:
            raise InvalidArgument(
                "slice_not_declared",
                f"A reference group is given for {column!r}, which is not among `slices`.",
            )
    if protocol.worth_column:
        _require_worth(protocol.worth_column, labels)
    _check_rules(protocol, labels)


def _require_worth(column: str, labels: Sequence[Label]) -> None:
    for label in labels:
        if label.task == Label.Task.BINARY and column_key(label.worth_column) != column_key(column):
            raise InvalidArgument(
                "value_column_not_in_label",
                f"`value_per_positive` names the column {column!r}, which is not the "
                f"`worth_column` of the label {label.name!r}. Define one that has it.",
                label=label.id,
            )


def _require_a_criterion(label: Label, metrics: list[str], references: list[str]) -> None:
    """A label with nothing to pass would pass by default."""
    if any(criterion_applies(label.task, metric, arm) for metric in metrics for arm in references):
        return
    if not references:
        why = "the protocol names no comparator and no reference check"
    elif not comparators_apply(label.task) and not set(references) & set(CHECKS):
        why = f"comparators are not graded on {label.task} labels, so it needs a reference check"
    else:
        why = f"none of the metrics applies to a {label.task} label"
    raise InvalidArgument(
        "no_applicable_criterion",
        f"Nothing would be tested on the label {label.name!r}: {why}.",
        label=label.id,
    )


def _check_rules(protocol: Protocol, labels: Sequence[Label]) -> None:
    applicable = [
        (label, each)
        for label in labels
        for each in protocol.requirements(label.id)
        if criterion_applies(label.task, each.metric, each.arm)
    ]
    ids = Counter(rule.id for rule in protocol.declared_rules)
    for rule in protocol.declared_rules:
        if ids[rule.id] > 1:
            raise _refusal("duplicate_rule_id", rule, "shares its id with another.")
        _check_margin(rule)
        matched = [label for label, each in applicable if each.rule == rule]
        if not matched:
            raise _refusal("rule_matches_nothing", rule, _why_unmatched(protocol, rule))
        if rule.slice:
            _check_slice(protocol, rule, rule.slice, matched)
    _require_one_rule_each([each for _, each in applicable])


def _check_margin(rule: Rule) -> None:
    if rule.kind != "superiority" and not rule.margin:
        raise _refusal("invalid_margin", rule, "needs a `margin` above 0, in the metric's units.")
    # A margin of 1 on a share was surely meant as a point, and would pass anything.
    if rule.margin >= 1 and find_metric(rule.metric).is_share:
        raise _refusal(
            "invalid_margin",
            rule,
            f"has a margin of {rule.margin:g}, but {rule.metric} runs from 0 to 1. "
            "One point is 0.01.",
        )


def _why_unmatched(protocol: Protocol, rule: Rule) -> str:
    if rule.metric not in protocol.terms["metrics"]:
        return f"is about {rule.metric}, which is not among `metrics`."
    if rule.label and rule.label not in protocol.label_ids:
        return f"is about the label {rule.label!r}, which is not among `labels`."
    if rule.arm and rule.arm not in protocol.references:
        return f"is about the arm {rule.arm!r}. The arms are: {', '.join(protocol.references)}."
    return f"matches no criterion: {rule.metric} does not apply to its label and arm."


def _check_slice(protocol: Protocol, rule: Rule, part: Slice, labels: Sequence[Label]) -> None:
    if part.column not in protocol.terms["slices"]:
        raise _refusal(
            "slice_not_declared", rule, f"is about {part.column!r}, which is not among `slices`."
        )
    for label in labels:
        if not label.has_slice_column(part.column):
            raise _refusal(
                "slice_not_in_label",
                rule,
                f"also matches the label {label.name!r}, which has no slice column "
                f"{part.column!r}. Give the rule a `label`.",
            )


def _require_one_rule_each(requirements: Sequence[Requirement]) -> None:
    ruling: dict[tuple[str, str, str, Slice | None], Rule] = {}
    for each in requirements:
        first = ruling.setdefault((each.label, each.metric, each.arm, each.rule.slice), each.rule)
        if first != each.rule:
            raise _refusal(
                "ambiguous_rules",
                each.rule,
                f"and the rule {first.id!r} both match {each.metric} against {each.arm}. "
                "Keep them apart with `label` or `arm`.",
            )


def _refusal(reason: str, rule: Rule, words: str) -> InvalidArgument:
    return InvalidArgument(reason, f"The rule {rule.id!r} {words}", rule=rule.id)
