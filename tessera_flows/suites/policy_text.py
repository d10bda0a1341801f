"""A policy as YAML, read and written."""

from typing import Any

import yaml

from tessera_core.documents import BadDocument, load_document
from tessera_flows.suites.policy import invalid_policy, read_policy

LONGEST_POLICY = 1 << 16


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
