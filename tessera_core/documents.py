"""YAML and JSON that people write. Parsers let a repeated key replace the first; this refuses."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import yaml

from tessera_core.tables.csv_text import detect_encoding
from tessera_core.tables.violations import UnusableFile

_MERGE = "tag:yaml.org,2002:merge"
_Entry = tuple[yaml.Node, yaml.Node]


class BadDocument(Exception):
    """Its text continues the sentence 'The policy ...'."""


def load_document(given: str | bytes, *, as_text: bool = False) -> Any:
    """With `as_text`, plain values stay text, so that `id: no` and `margin: 010` mean no more."""
    try:
        text = given if isinstance(given, str) else given.decode(detect_encoding(given))
        text = text.removeprefix("\ufeff")
        number = str if as_text else None
        # YAML would refuse JSON's tabs, and take its 1e-3 for text.
        with suppress(json.JSONDecodeError):
            return json.loads(text, object_pairs_hook=_object, parse_int=number, parse_float=number)
        return yaml.load(text, _TextLoader if as_text else _Loader)
    except yaml.MarkedYAMLError as error:
        line = f" on line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise BadDocument(f"is not valid YAML{line}: {error.problem}.") from None
    except (yaml.YAMLError, RecursionError, ValueError, LookupError, AttributeError, UnusableFile):
        # A value with an explicit tag that does not fit it raises whatever its constructor does.
        raise BadDocument("is not YAML text.") from None


def _object(entries: list[tuple[str, Any]]) -> dict[str, Any]:
    found = {}
    for key, value in entries:
        if key in found:
            raise BadDocument(f"is not valid JSON: the key {key[:80]!a} is repeated.")
        found[key] = value
    return found


class _Loader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """A key may override one merged from an alias, which still stands where it was written."""
        node = super().compose_mapping_node(anchor)
        seen: dict[object, yaml.Node] = {}
        for key, value in node.value:
            self._note(key, value, seen)
        own, entries = set(seen), [entry for entry in node.value if entry[0].tag != _MERGE]
        for key, value in _merged_into(node):
            names = self._names(key)
            is_from_alias = key.start_mark.index < node.start_mark.index
            if not ((is_from_alias and names & own) or value in map(seen.get, names)):
                self._note(key, value, seen)
                entries.append((key, value))
        node.value = entries
        return node

    def _note(self, key: yaml.Node, value: yaml.Node, seen: dict[object, yaml.Node]) -> None:
        names = self._names(key)
        if not names.isdisjoint(seen):
            raise _fault(f"the key {key.value[:80]!a} is repeated", key)
        seen |= dict.fromkeys(names, value)

    def _names(self, key: yaml.Node) -> set[object]:
        """As written and as parsed: `1` repeats both `"1"` and `01`."""
        if not isinstance(key, yaml.ScalarNode):
            raise _fault("a key must be plain text", key)
        return {key.value} if key.tag == _MERGE else {key.value, self.construct_object(key)}


class _TextLoader(_Loader):
    yaml_implicit_resolvers = {
        start: [each for each in resolvers if each[0].endswith((":null", ":merge"))]
        for start, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def _merged_into(node: yaml.MappingNode) -> Iterator[_Entry]:
    for key, value in node.value:
        if key.tag == _MERGE:
            for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                is_finished = source is not node and source.end_mark
                if not (isinstance(source, yaml.MappingNode) and is_finished):
                    raise _fault("`<<` takes another mapping, or a list of them", key)
                yield from source.value


def _fault(problem: str, node: yaml.Node) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
