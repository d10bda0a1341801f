"""A policy file's YAML. Plain values stay text, so that `id: no` and `margin: 010` mean no more."""

from collections.abc import Hashable
from typing import Any

import yaml

from foundation.tables.csv_text import detect_encoding
from foundation.tables.violations import UnusableFile
from suites.policy import invalid_policy, read_policy

LONGEST_POLICY = 1 << 16


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers = {
        start: [each for each in resolvers if each[0].endswith((":null", ":merge"))]
        for start, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """YAML parsers let a repeated key replace the first, which could drop a rule unseen."""
        node = super().compose_mapping_node(anchor)
        seen: set[Hashable] = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"the key {key.value[:80]!a} is repeated"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return node


def parse_yaml(text: str | bytes) -> object:
    if len(text) > LONGEST_POLICY:
        raise invalid_policy(f"A policy may be up to {LONGEST_POLICY >> 10} KiB long.")
    try:
        return yaml.load(
            text if isinstance(text, str) else text.decode(detect_encoding(text)), _Loader
        )
    except yaml.MarkedYAMLError as error:
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise invalid_policy(f"The policy is not valid YAML{line}: {error.problem}.") from None
    except (yaml.YAMLError, RecursionError, ValueError, LookupError, AttributeError, UnusableFile):
        # A value with an explicit tag that does not fit it raises whatever its constructor does.
        raise invalid_policy("The policy is not YAML text.") from None


def as_yaml(policy: dict[str, Any]) -> str:
    """A stored policy in the order that people write one, which a database may not have kept."""
    fields = {key: value for key, value in read_policy(policy).as_json().items() if value}
    return yaml.safe_dump(fields, sort_keys=False, allow_unicode=True, default_flow_style=None)
