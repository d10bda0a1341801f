"""A bake-off's criteria. It names labels and comparators, which have no ids until it runs."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from metrics_core.registry import Task, find_metric, primary_metric
from protocols.rules import SAFEGUARDS
from tessera_core.datasets.models import Label
from tessera_core.errors import InvalidArgument
from tessera_core.tables.columns import column_key


class Terms:
    def __init__(
        self,
        request: dict[str, Any],
        labels: Sequence[Label],
        comparator_ids: Mapping[str, str],
        checks: Sequence[str],
    ) -> None:
        self._request = request
        self._labels = labels
        self._comparator_ids = comparator_ids
        self._checks = checks
        self._slots = request.get("comparator_slots", ())

    def fields(self) -> dict[str, Any]:
        for slot in self._slots:
            _find(slot, self._comparator_ids, "slot_not_bound", f"The slot {slot!r}", "comparator")
        rules = [self._with_ids(rule) for rule in self._request.get("rules", ())]
        of_everyone = [rule for rule in rules if "slice" not in rule]
        metrics = self._metrics(of_everyone)
        self._require_margins_to_count(metrics, of_everyone)
        has_own_criteria = bool(self._request.get("metrics") or of_everyone)
        return {
            "safeguards": ["their_list"] if has_own_criteria else list(SAFEGUARDS),
            "label_ids": [label.id for label in self._labels],
            "reference_checks": self._checks,
            "metrics": metrics,
            "comparator_ids": [
                each for name, each in self._comparator_ids.items() if name not in self._slots
            ],
            **({"rules": rules} if rules else {}),
        }

    def _with_ids(self, rule: dict[str, Any]) -> dict[str, Any]:
        rule, subject = dict(rule), f"The rule {rule['id']!r}"
        if "label" in rule:
            labels = {column_key(label.name): label.id for label in self._labels}
            name = column_key(rule["label"])
            rule["label"] = _find(name, labels, "rule_matches_nothing", subject, "label")
        if "arm" in rule:
            if rule["arm"] in self._checks and rule["arm"] in self._comparator_ids:
                raise InvalidArgument(
                    "ambiguous_rules",
                    f"{subject} names {rule['arm']!r}, which is both a comparator and a reference "
                    "check. Give the comparator another name.",
                )
            arms = {
                **self._comparator_ids,
                **{name: name for name in [*self._slots, *self._checks]},
            }
            rule["arm"] = _find(rule["arm"], arms, "rule_matches_nothing", subject, "arm")
        return rule

    def _metrics(self, rules: Sequence[dict[str, Any]]) -> list[str]:
        """A label that has a rule is asked for no win besides, unless `metrics` does so."""
        unruled = [
            primary_metric(cast(Task, label.task))
            for label in self._labels
            if not any(
                rule.get("label", label.id) == label.id
                and label.task in find_metric(rule["metric"]).tasks
                for rule in rules
            )
        ]
        named = self._request.get("metrics") or unruled
        return list(dict.fromkeys([*named, *(rule["metric"] for rule in rules)]))

    def _require_margins_to_count(self, metrics: list[str], rules: list[dict[str, Any]]) -> None:
        replaced = {rule["metric"] for rule in rules if not {"label", "arm"} & set(rule)}
        for metric in sorted(self._request.get("margins", ())):
            if metric not in metrics:
                why = "is not a criterion. Make it a metric too"
            elif metric in replaced:
                why = "a rule replaces it. Give one or the other"
            else:
                continue
            raise InvalidArgument("margin_without_criterion", f"{metric} has a margin, but {why}.")


def can_learn(request: dict[str, Any]) -> bool:
    """Whether reference checks would have anything to go on."""
    features = request.get("labels", {}).get("column_mapping", {}).get("features")
    return bool(features or request.get("events") or request.get("event_source_ids"))


def _find(name: str, ids: Mapping[str, str], reason: str, subject: str, noun: str) -> str:
    if name not in ids:
        known = ", ".join(map(repr, ids)) or "none"
        raise InvalidArgument(reason, f"{subject} names no {noun}. The {noun}s are: {known}.")
    return ids[name]
