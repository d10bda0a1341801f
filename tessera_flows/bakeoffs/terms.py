"""A bake-off's protocol. Its request names labels and comparators, which have no ids until now."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

from metrics_core.registry import Task, find_metric, primary_metric
from protocols.rules import SAFEGUARDS, Safeguard
from protocols.terms import NewProtocol, ProtocolRule
from tessera_core.datasets.models import Label
from tessera_core.declarations import fields_of
from tessera_core.errors import InvalidArgument
from tessera_core.learners import CHECKS, Check
from tessera_core.tables.columns import column_key
from tessera_flows.bakeoffs.declarations import BakeoffTerms, NewBakeoff


def protocol_of(
    request: NewBakeoff, labels: Sequence[Label], comparator_ids: Mapping[str, str]
) -> NewProtocol:
    """`comparator_ids` are by name."""
    slots, checks = request.get("comparator_slots", []), checks_of(request)
    for slot in slots:
        _find(slot, comparator_ids, "slot_not_bound", f"The slot {slot!r}", "comparator")
    arms = {**comparator_ids, **{name: name for name in [*slots, *checks]}}
    in_doubt = set(checks) & set(comparator_ids)
    rules = [_with_ids(rule, labels, arms, in_doubt) for rule in request.get("rules", ())]
    of_everyone = [rule for rule in rules if "slice" not in rule]
    named = request.get("metrics") or _primary_metrics(labels, of_everyone)
    metrics = list(dict.fromkeys([*named, *(rule["metric"] for rule in of_everyone)]))
    _require_margins_to_count(request.get("margins", ()), metrics, of_everyone)
    is_declared = "metrics" in request or of_everyone
    by_default: list[Safeguard] = ["their_list"] if is_declared else list(SAFEGUARDS)
    given = {name: each for name, each in request.items() if name in fields_of(BakeoffTerms)}
    protocol = cast(NewProtocol, given | ({"rules": rules} if rules else {}))
    return protocol | {
        "provenance": "exploratory",
        "label_ids": [label.id for label in labels],
        "comparator_ids": [each for name, each in comparator_ids.items() if name not in slots],
        "reference_checks": checks,
        "metrics": metrics,
        "safeguards": request.get("safeguards", by_default),
    }


def checks_of(request: NewBakeoff) -> list[Check]:
    """By default all of them, once there is something to learn from."""
    return request.get("reference_checks", list(CHECKS) if can_learn(request) else [])


def can_learn(request: Mapping[str, Any]) -> bool:
    features = request.get("labels", {}).get("column_mapping", {}).get("features")
    return bool(features or request.get("events") or request.get("event_source_ids"))


def _with_ids(
    rule: ProtocolRule, labels: Sequence[Label], arms: Mapping[str, str], in_doubt: set[Check]
) -> ProtocolRule:
    rule, subject = rule.copy(), f"The rule {rule['id']!r}"
    if "label" in rule:
        ids = {column_key(label.name): label.id for label in labels}
        name = column_key(rule["label"])
        rule["label"] = _find(name, ids, "rule_matches_nothing", subject, "label")
    if rule.get("arm") in in_doubt:
        raise InvalidArgument(
            "ambiguous_rules",
            f"{subject} names {rule['arm']!r}, which is both a comparator and a reference "
            "check. Give the comparator another name.",
        )
    if "arm" in rule:
        rule["arm"] = _find(rule["arm"], arms, "rule_matches_nothing", subject, "arm")
    return rule


def _primary_metrics(labels: Sequence[Label], rules: Sequence[ProtocolRule]) -> list[str]:
    """A label that has a rule is asked for no win besides."""
    return [
        primary_metric(cast(Task, label.task))
        for label in labels
        if not any(
            rule.get("label", label.id) == label.id
            and label.task in find_metric(rule["metric"]).tasks
            for rule in rules
        )
    ]


def _require_margins_to_count(
    margins: Iterable[str], metrics: list[str], rules: list[ProtocolRule]
) -> None:
    replaced = {rule["metric"] for rule in rules if not {"label", "arm"} & set(rule)}
    for metric in sorted(margins):
        if metric not in metrics:
            why = "is not a criterion. Make it a metric too"
        elif metric in replaced:
            why = "a rule replaces it. Give one or the other"
        else:
            continue
        raise InvalidArgument("margin_without_criterion", f"{metric} has a margin, but {why}.")


def _find(name: str, ids: Mapping[str, str], reason: str, subject: str, noun: str) -> str:
    if name not in ids:
        known = ", ".join(map(repr, ids)) or "none"
        raise InvalidArgument(reason, f"{subject} names no {noun}. The {noun}s are: {known}.")
    return ids[name]
