"""A comparison's policy: the rules, declared before any evidence is read."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, cast

import msgspec
import yaml

from metrics_core.decisions import KINDS, Kind
from metrics_core.paired import BOUNDED, RATE_METHODS
from tessera_core.documents import BadDocument, load_document
from tessera_core.errors import InvalidArgument
from tessera_core.remedies import Remedy
from tessera_core.tables.columns import column_key
from tessera_flows.suites.metrics import LONGEST_NAME

MOST_RULES = 100
LARGEST_NUMBER = 1e15
LONGEST_POLICY = 1 << 16


class PolicyRule(msgspec.Struct, frozen=True, omit_defaults=True):
    id: str
    kind: Kind
    metric: str
    margin: float | None = None
    direction: Literal["min", "max"] | None = None
    max_missing_fraction: float | None = None


class Declaration(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a metric's values cannot show."""

    range: tuple[float, float] | None = None
    better: Literal["higher", "lower"] | None = None


class Policy(msgspec.Struct, frozen=True):
    version: int
    difference_method: str
    metrics: dict[str, Declaration]
    rules: list[PolicyRule]

    def as_json(self) -> dict[str, Any]:
        fields: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self))
        return fields


def invalid_policy(
    message: str, rule_id: str | None = None, remedies: Sequence[Remedy] = ()
) -> InvalidArgument:
    """A remedy's `policy` setting has the `metrics` and, by id, the `rules` whose keys to set."""
    if rule_id is None:
        return InvalidArgument("invalid_policy", message, remedies=remedies)
    message = f"Rule `{rule_id}`: {message}"
    return InvalidArgument("invalid_policy", message, remedies=remedies, rule=rule_id)


def read_policy(given: object) -> Policy:
    """From YAML, or from what YAML or JSON parses to. Raises InvalidArgument, naming the rule."""
    if isinstance(given, str | bytes):
        given = parse_yaml(given)
    try:
        fields = _fields(given, Policy.__struct_fields__, "A policy")
        if type(fields.get("version")) is bool or fields.get("version") not in (1, "1"):
            raise ValueError("A policy starts with `version: 1`.")
        method = _choice(fields, "difference_method", RATE_METHODS) or BOUNDED
        metrics, listed = _declarations(fields.get("metrics", {})), fields.get("rules")
        if not (isinstance(listed, list) and 0 < len(listed) <= MOST_RULES):
            raise ValueError(f"A policy needs `rules`: a list of 1 to {MOST_RULES} of them.")
    except ValueError as error:
        raise invalid_policy(str(error)) from None
    rules: dict[str, PolicyRule] = {}
    for number, each in enumerate(listed, 1):
        name = f"number {number}"
        try:
            if isinstance(each, Mapping):
                name = _name(each.get("id"), "`id`")
            if name in rules:
                raise ValueError("Another rule has this id.")
            rules[name] = _rule(name, each)
        except ValueError as error:
            raise invalid_policy(str(error), name) from None
    return Policy(1, method, metrics, list(rules.values()))


def _rule(rule_id: str, given: object) -> PolicyRule:
    if isinstance(given, Mapping) and ("min" in given or "max" in given):
        raise ValueError(
            "A comparison rule takes no `min` or `max`. Give it a `kind`, and a `margin` for the "
            "difference that you accept."
        )
    fields = _fields(given, PolicyRule.__struct_fields__, "A rule")
    kind = _choice(fields, "kind", KINDS)
    if kind is None:
        raise ValueError(f"It needs a `kind`: {', '.join(KINDS)}.")
    if kind == "superiority" and "margin" in fields:
        raise ValueError(
            "Superiority takes no `margin`: it asks whether the difference is above 0."
        )
    if kind != "non_inferiority" and "direction" in fields:
        raise ValueError(f"Only non_inferiority takes a `direction`, and this rule is {kind}.")
    margin, share = (
        _number(fields[key], f"`{key}`") if key in fields else None
        for key in ("margin", "max_missing_fraction")
    )
    if kind != "superiority" and (margin is None or margin <= 0):
        raise ValueError("It needs a `margin` above 0, in the metric's own units.")
    if share is not None and not 0 <= share <= 1:
        raise ValueError("`max_missing_fraction` is a share from 0 to 1.")
    metric = _name(fields.get("metric"), "`metric`")
    direction = _choice(fields, "direction", ("min", "max"))
    return PolicyRule(rule_id, kind, metric, margin, direction, share)


def _declarations(given: object) -> dict[str, Declaration]:
    if not (isinstance(given, Mapping) and len(given) <= MOST_RULES):
        raise ValueError(f"`metrics` maps up to {MOST_RULES} names to a `range` or `better`.")
    declared: dict[str, Declaration] = {}
    for key, each in given.items():
        name = _name(key, "A name in `metrics`")
        try:
            if column_key(name) in map(column_key, declared):
                raise ValueError("It is declared twice.")
            fields = _fields(each or {}, Declaration.__struct_fields__, "A metric")
            better = _choice(fields, "better", ("higher", "lower"))
            declared[name] = Declaration(
                _range(fields["range"]) if "range" in fields else None, better
            )
        except ValueError as error:
            raise ValueError(f"Metric `{name}`: {error}") from None
    return dict(sorted(declared.items()))


def _range(given: object) -> tuple[float, float]:
    if isinstance(given, list | tuple) and len(given) == 2:
        low, high = (_number(end, "Each end of `range`") for end in given)
        if low < high:
            return low, high
    raise ValueError("`range` is the lowest and the highest possible score, such as [1, 5].")


def _fields(given: object, known: Collection[str], noun: str) -> dict[str, object]:
    """A key with no value counts as left out."""
    if not isinstance(given, Mapping):
        raise ValueError(f"{noun} is a mapping, with the keys {', '.join(known)}.")
    for key in given:
        if key not in known:
            raise ValueError(f"Unknown key {str(key)[:80]!a}. {noun} takes: {', '.join(known)}.")
    return {key: value for key, value in given.items() if value is not None}


def _choice(fields: Mapping[str, object], key: str, choices: tuple[str, ...]) -> Any:
    if key in fields and fields[key] not in choices:
        raise ValueError(f"`{key}` must be one of: {', '.join(choices)}.")
    return fields.get(key)


def _name(given: object, what: str) -> str:
    text = str(given) if type(given) is int else given
    if not (isinstance(text, str) and text.isprintable() and 0 < len(text.strip()) <= LONGEST_NAME):
        raise ValueError(f"{what} must be given, as text of up to {LONGEST_NAME} characters.")
    return text.strip()


def _number(given: object, what: str) -> float:
    if type(given) in (int, float, str):
        with suppress(ValueError, OverflowError):
            if abs(number := float(cast(str, given))) <= LARGEST_NUMBER:
                return number
    raise ValueError(f"{what} must be a plain number, such as 0.05, with no unit or percent sign.")


def parse_yaml(text: str | bytes) -> object:
    if len(text) > LONGEST_POLICY:
        raise invalid_policy(f"A policy may be up to {LONGEST_POLICY >> 10} KiB long.")
    try:
        return load_document(text, as_text=True)
    except BadDocument as fault:
        raise invalid_policy(f"The policy {fault}") from None


def as_yaml(policy: dict[str, Any]) -> str:
    """A stored policy in the order that people write one, which a database may not have kept."""
    fields = {key: value for key, value in read_policy(policy).as_json().items() if value}
    return yaml.safe_dump(fields, sort_keys=False, allow_unicode=True, default_flow_style=None)


def spell_change(change: dict[str, Any]) -> str:
    """A remedy's change to a policy, as the lines to write and where they go."""
    places = {"under `metrics:`": change["metrics"]} if "metrics" in change else {}
    for rule in change.get("rules", ()):
        places[f"in the rule `{rule['id']}`"] = {key: rule[key] for key in rule if key != "id"}
    return "; ".join(f"put `{_entry(entry)}` {place}" for place, entry in places.items())


def _entry(entry: dict[str, Any]) -> str:
    text = yaml.safe_dump(entry, default_flow_style=True, allow_unicode=True, width=LONGEST_POLICY)
    return text.strip()[1:-1]
