"""What can go wrong beyond a refusal."""

from typing import Any

Json = dict[str, Any]


class JobFailed(Exception):
    """Background work ended in failure. `record` is its record, as the API gives it."""

    def __init__(self, record: Json) -> None:
        super().__init__(record["message"])
        self.record = record
        self.reason: str = record["reason"]
        self.violations: list[Json] = record.get("violations", [])
        self.details: Json = record.get("details", {})


class Unreachable(Exception):
    """No Tessera answered at that address."""


def succeeded(record: Json) -> Json:
    if record["status"] == "failed":
        raise JobFailed(record)
    return record
