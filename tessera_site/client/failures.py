"""What can go wrong beyond a refusal, and the remedies for either in Python's terms."""

from collections.abc import Iterable, Iterator
from typing import Any

from tessera_core.errors import Refusal, Unavailable
from tessera_core.remedies import Remedy, remedy_lines
from tessera_core.uploads.unpacking import with_part
from tessera_flows.bakeoffs.declarations import COLUMN_ROLES

Json = dict[str, Any]

# Settings that are arguments of `bakeoff` or `compare`, though they may come with a file's name.
_ARGUMENTS = {
    "labels": "label",
    "test_from": "test_from",
    "id_column": "id",
    "ignore_times": "ignore_times",
}


class JobFailed(Exception):
    """Background work ended in failure. `record` is its record, as the API gives it."""

    def __init__(self, record: Json) -> None:
        self.record = record
        self.message: str = record["message"]  # The cause alone, without the remedies.
        self.remedies = [Remedy(**each) for each in record.get("remedies", ())]
        self.reason: str = record["reason"]
        self.violations: list[Json] = record.get("violations", [])
        self.details: Json = record.get("details", {})

    def __str__(self) -> str:
        return with_remedies(self.message, self.remedies, side=self.record.get("side"))


class Unreachable(Exception):
    """No Tessera answered at that address."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.facts: Json = {}


class WrongAddress(Unreachable):
    """Nor will one later: the address is malformed, or something else has it."""


def is_outage(error: Exception) -> bool:
    """Whether the same request can succeed later."""
    if isinstance(error, Refusal):
        return isinstance(error, Unavailable) or error.reason == "rate_limited"
    return isinstance(error, Unreachable) and not isinstance(error, WrongAddress)


def succeeded(record: Json) -> Json:
    if record["status"] == "failed":
        raise JobFailed(record)
    return record


def with_remedies(message: str, remedies: Iterable[Remedy], side: str | None = None) -> str:
    """`side` is the run of a comparison whose file was refused."""
    lines = [message]
    for words, arguments in remedy_lines(remedies, lambda remedy: _as_python(remedy, side)):
        lines += [words, *arguments]
    return "\n".join(lines)


def _as_python(remedy: Remedy, side: str | None) -> Iterator[str]:
    parts: dict[str, Json] = {}
    for key, value in remedy.settings.items():
        if key == "policy":
            from tessera_flows.suites.policy import spell_change

            yield f"# in the policy, {spell_change(value)}"
        elif key == "part":
            yield f"{with_part(str(remedy.file), value)!r}  # in place of its path"
        elif key == "test_ids":
            yield f"test_ids=File(..., columns={value['column_mapping']!r})  # the model's table"
        elif key == "where" and side:
            yield f"{side}_where={value!r}"
        elif (key, remedy.file) == ("entity_id", "table"):
            yield f"id={value!r}"
        elif key in _ARGUMENTS or remedy.file is None:
            yield f"{_ARGUMENTS.get(key, key)}={value!r}"
        elif value is None:
            yield f"# for {remedy.file}, leave out {key!r}"
        else:
            parts.setdefault("columns" if key in COLUMN_ROLES else "options", {})[key] = value
    if parts:
        given = ", ".join(f"{part}={settings!r}" for part, settings in parts.items())
        yield f"File(..., {given})  # for {remedy.file}"
