"""What is measured beside a protocol's criteria, because a pass on those alone can mislead."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from metrics_core.registry import NET_VALUE, THEIR_LIST, find_metric
from protocols.criteria import criterion_applies
from protocols.models import Protocol
from protocols.rules import Requirement, Rule, Safeguard
from tessera_core.learners import CHECKS


def safeguard_requirements(
    protocol: Protocol, task: str, declared: Sequence[Requirement]
) -> Iterator[Requirement]:
    """Against each reference of one label's `declared` requirements."""
    by_arm: dict[str, list[Requirement]] = {}
    for each in declared:
        if not each.rule.slice and criterion_applies(task, each.metric, each.arm):
            by_arm.setdefault(each.arm, []).append(each)
    for arm, own in by_arm.items():
        added: dict[str, Safeguard] = dict.fromkeys(_acted_on(protocol, task), "no_loss")
        if task == "binary" and arm not in CHECKS:
            # Any smooth score beats a yes/no one over all targets, however poor its own list.
            asks = "their_list" in protocol.terms["safeguards"] and any(map(_is_a_win_on_all, own))
            added[THEIR_LIST] = "their_list" if asks else "no_loss"
        for metric, safeguard in added.items():
            if all(each.metric != metric for each in own):
                yield replace(own[0], rule=Rule(metric, "superiority", 0.0, safeguard=safeguard))


def _acted_on(protocol: Protocol, task: str) -> Iterator[str]:
    """The list, and the money."""
    if task == "regression":
        yield "value_capture@10pct"
    elif task == "binary":
        yield "precision@list"
        if "alert_budget" in protocol.terms["banding_policy"]:
            yield "alert_precision@budget"
        if protocol.terms.get("value_model"):
            yield NET_VALUE


def _is_a_win_on_all(requirement: Requirement) -> bool:
    rule = requirement.rule
    return rule.kind == "superiority" and not find_metric(rule.metric).is_decision
